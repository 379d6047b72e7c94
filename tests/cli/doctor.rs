//! `doctor` must agree with what the other commands can really do.

use serde_json::Value;
use stallscope_testkit::{Ability, may_use};

use crate::support::Scratch;

fn check<'a>(checkup: &'a Value, name: &str) -> &'a Value {
    checkup["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()
}

#[test]
fn what_it_finds_is_what_stat_can_count() {
    let scratch = Scratch::with(&[]);
    scratch.run("stallscope doctor -o out.json").expect(0, "");
    let checkup = scratch.json("out.json");
    for (name, flags) in [
        ("perf events", "-e page-faults:u"),
        ("kernel events", "-e cs:k"),
        ("hardware counters", "-e instructions:u"),
        ("tracepoints", "-e sched:sched_switch"),
    ] {
        let counts = scratch.run(&format!("stallscope stat --strict {flags} -- true")).status == 0;
        assert_eq!(check(&checkup, name)["status"] != "missing", counts, "{name}: {checkup:#}");
    }
}

#[test]
fn without_perf_events_ptrace_is_found_to_work() {
    let scratch = Scratch::with(&["refuse"]);
    if may_use(Ability::Ptrace) {
        scratch.run("./refuse perf stallscope doctor -o out.json").expect(0, "");
        assert_eq!(check(&scratch.json("out.json"), "ptrace")["status"], "works");
    }
}

#[test]
fn a_report_has_the_checks_and_nothing_that_names_the_machine() {
    let scratch = Scratch::with(&[]);
    scratch.run("stallscope doctor --report /missing/report.json").expect(1, "its folder does not exist");
    scratch.run("stallscope doctor --report report.json").expect(0, "");
    let report = scratch.json("report.json");
    assert!(check(&report, "perf events").is_object() && report["files"]["proc/cpuinfo"].is_string());
    let (text, host) = (report.to_string(), stallscope_machine::host_name());
    let mut words = text.split(|it: char| !it.is_alphanumeric() && it != '-');
    assert!(!words.any(|word| word == host && host.len() > 6 || word.eq_ignore_ascii_case("serial")), "{text}");
}

#[test]
fn a_seccomp_filter_is_named_with_its_fix() {
    let scratch = Scratch::with(&["refuse"]);
    scratch.run("./refuse all stallscope doctor -o out.json").expect(0, "");
    let checkup = scratch.json("out.json");
    for (name, fix) in [("perf events", "--cap-add PERFMON"), ("ptrace", "--cap-add SYS_PTRACE")] {
        assert!(check(&checkup, name)["fix"].as_str().unwrap().contains(fix), "{checkup:#}");
    }
    assert_eq!(check(&checkup, "sample skid")["status"], "missing");
}
