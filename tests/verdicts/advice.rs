//! What is advised for recordings whose cures are known, and in which names.

use stallscope_verdict::diagnose;
use stallscope_views::Report;

use crate::replay::recording;

#[test]
fn the_advice_is_the_cure_in_the_programs_names() {
    let cures = [
        ("layouts-slow-fields", Some("orders"), "keep `price` in an array of its own"),
        ("layouts-slow-columns", Some("plate"), "swap this loop with the one around it"),
        ("layouts-slow-strides", Some("cells"), "pad each row of `cells` from 512 to 520 elements"),
        ("layouts-slow-arrays", Some("lanes"), "pad the arrays of this loop"),
        ("layouts-slow-halves", None, "store them at once"),
        ("layouts-slow-scalars", None, "vectorized"),
    ];
    for (case, name, advice) in cures {
        for source in ["timer", "ptrace"] {
            let report = serde_json::to_value(Report::from(diagnose(&recording(&format!("{case}.{source}"))))).unwrap();
            let finding = &report["findings"][0];
            assert!(finding["advice"].as_str().unwrap().contains(advice), "{case} by {source}: {finding:#}");
            assert!(name.is_none_or(|name| finding["data"][0]["name"] == name), "{case} by {source}: {finding:#}");
        }
    }
}

#[test]
fn a_small_finding_is_not_credited_with_a_larger_one_in_its_function() {
    let is_small = |it: &&stallscope_verdict::Finding| it.share < 0.05;
    let small = crate::replay::diagnoses().flat_map(|it| &it.findings).filter(is_small);
    let most = small.filter_map(|it| Some(it.saving?.high)).fold(0.0, f64::max);
    assert!((0.01..0.25).contains(&most), "{most}");
}

#[test]
fn savings_are_narrow_ranges_within_the_run() {
    let all = Vec::from_iter(crate::replay::diagnoses().flat_map(|it| &it.findings).filter_map(|it| it.saving));
    assert!(all.len() > 100);
    for saving in all {
        assert!(0.0 <= saving.low && saving.low <= saving.high && saving.high < 1.0, "{saving:?}");
        assert!(saving.high - saving.low <= 0.3, "{saving:?}");
    }
}
