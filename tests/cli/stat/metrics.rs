//! Metrics over software events.

use super::number;
use crate::support::Scratch;

const OWN: &str = "--metric 'twice = 2 * page-faults' --metric 'seconds = duration_time'";

#[test]
fn a_metric_follows_its_counts_in_perfs_columns() {
    let scratch = Scratch::with(&[]);
    scratch.run(&format!("stallscope stat -x, -o out {OWN} -- sleep 0.1")).expect(0, "");
    let rows = scratch.rows("out");
    assert!(rows.iter().all(|row| row.len() == 7) && rows[2][6] == "twice", "{rows:?}");
    assert!(number(&rows[2][5]) == 2.0 * number(&rows[0][0]) && (0.1..30.0).contains(&number(&rows[3][5])), "{rows:?}");
}

#[test]
fn metric_only_has_one_header_and_a_line_for_each_interval() {
    let scratch = Scratch::with(&["busy"]);
    scratch
        .run(&format!("stallscope stat -x, -o out --metric-only -I 20 --interval-count 3 {OWN} -- ./busy 0.3"))
        .expect(0, "");
    let rows = scratch.rows("out");
    assert!(
        rows[0] == ["", "twice", "seconds"] && rows.len() == 4 && rows.iter().all(|row| row.len() == 3),
        "{rows:?}"
    );
    let ran = scratch.run(&format!("stallscope stat -j --metric-only {OWN} true"));
    assert!(serde_json::from_str::<serde_json::Value>(&ran.stderr).unwrap()["twice"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_file_is_a_library_and_strict_wants_every_metric() {
    let scratch = Scratch::with(&[]);
    scratch.run("printf '# Mine\\nnone = 1 / zero\\nzero = 0 * task-clock\\n' >own");
    let chosen = scratch.run("stallscope stat --strict --metric-file own -M zero true");
    assert!(!chosen.expect(0, "0.000 zero").stderr.contains("none"));
    scratch.run("stallscope stat --strict --metric-file own true").expect(125, "no value for none (undefined");
}
