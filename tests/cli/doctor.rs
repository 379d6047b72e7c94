//! `doctor` must agree with what the other commands can really do.

use serde_json::Value;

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
fn a_seccomp_filter_is_named_with_its_fix() {
    let scratch = Scratch::with(&["refuse"]);
    scratch.run("./refuse all stallscope doctor -o out.json").expect(0, "");
    let checkup = scratch.json("out.json");
    for (name, fix) in [("perf events", "--cap-add PERFMON"), ("ptrace", "--cap-add SYS_PTRACE")] {
        assert!(check(&checkup, name)["fix"].as_str().unwrap().contains(fix), "{checkup:#}");
    }
    assert_eq!(check(&checkup, "sample skid")["status"], "missing");
}
