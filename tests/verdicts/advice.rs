//! What is advised for recordings whose cures are known, and in which names.

use serde_json::{Value, json};
use stallscope_evidence::{Recording, SourceFrame};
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

fn leading(recording: &Recording) -> Value {
    serde_json::to_value(Report::from(diagnose(recording))).unwrap()["findings"][0].take()
}

#[test]
fn calls_that_are_large_already_are_not_to_be_made_larger() {
    for (case, advice) in [("reload-cured.kernel", "goes to the data"), ("unbuffered-slow.ptrace", "larger calls")] {
        let finding = leading(&recording(case));
        assert!(finding["advice"].as_str().unwrap().contains(advice), "{case}: {finding:#}");
    }
}

#[test]
fn unnamed_code_goes_by_its_exported_caller_only_where_it_came_installed() {
    let place = |path: &str| {
        let mut recording = recording("relay-slow.kernel");
        let program = recording.modules.iter_mut().find(|it| it.file_name() == "relay").unwrap();
        program.path = path.into();
        let is_in = |source: &[SourceFrame], name| source.last().unwrap().function.as_deref() == Some(name);
        program.source.retain(|_, source| !is_in(source, "send_all"));
        for source in program.source.values_mut().filter(|source| is_in(source, "main")) {
            *source = [SourceFrame { function: Some("relay_run".into()), ..Default::default() }].into();
        }
        leading(&recording)["location"]["function"].take()
    };
    assert_eq!(["/usr/lib/librelay.so", "/opt/librelay.so"].map(place), [json!("relay_run"), json!(null)]);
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
