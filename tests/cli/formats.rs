//! Files that a release wrote, which every later one must open. Never make one again in place.
//! Recordings, catalogs and databases have folders and tests of their own.

use std::fs;

use stallscope_machine::{Measured, Tier};
use stallscope_testkit::in_project;

use crate::support::Scratch;

pub fn unpack_into(scratch: &Scratch) {
    scratch.run(&format!("cp -r '{}' .", in_project("tests/formats").display())).expect(0, "");
    for name in ["record.data", "rank-0.json", "rank-1.json"] {
        let packed = fs::File::open(scratch.path(format!("formats/{name}.zst"))).unwrap();
        fs::write(scratch.path("formats").join(name), zstd::decode_all(packed).unwrap()).unwrap();
    }
}

fn unpacked() -> Scratch {
    let scratch = Scratch::with(&[]);
    unpack_into(&scratch);
    scratch
}

#[test]
fn a_file_of_record_keeps_its_samples_metric_and_wakers() {
    let scratch = unpacked();
    let report = scratch.answer("stallscope report -i formats/record.data --format json");
    assert!(report["samples"] == 60 && report["columns"].to_string().contains("faults_per_ms"), "{report:#}");
    let waits = scratch.answer("stallscope report -i formats/record.data --off-cpu --format json");
    assert_eq!(waits["off_cpu"]["threads"][0]["wakers"][1]["name"], "replier");
}

#[test]
fn the_reports_of_ranks_still_give_one_verdict() {
    let report = unpacked().answer("stallscope diagnose -i formats/rank-?.json --format json");
    assert!(report["verdict"]["cause"] == "imbalance" && report["ranks"]["outliers"][0] == 1, "{report:#}");
}

#[test]
fn the_layers_spans_keep_their_counters() {
    let rows = unpacked().answer("stallscope query -i formats/spans.jsonl --format json 'SELECT * FROM requests'");
    let request = &rows["rows"][0];
    assert!(request["spans"] == 6 && request["cpu_ns"].as_u64().unwrap().abs_diff(449_000) < 1000, "{request:#}");
}

#[test]
fn a_measured_machine_keeps_its_figures() {
    let measured: Measured = serde_json::from_str(&unpacked().read("formats/measured.json")).unwrap();
    assert_eq!(measured.bandwidth_of(Tier::Memory, 1, false).map(f64::round), Some(26.0));
    assert_eq!((measured.caches.level2, measured.peak[1].gflops.round()), (Some(768 << 10), 216.0));
}
