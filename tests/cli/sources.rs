//! Each source of evidence, and the fall from one to the next.

use stallscope_testkit::{Ability, may_use};

use crate::support::{Scratch, all_sources, functions};

#[test]
fn each_refusal_leads_to_the_next_source_and_is_named() {
    let scratch = Scratch::with(&["refuse", "busy"]);
    if may_use(Ability::Ptrace) {
        scratch.run("./refuse perf stallscope diagnose -o out.json -- ./busy 0.6").expect(0, "");
        let diagnosis = scratch.json("out.json");
        assert_eq!(diagnosis["run"]["basis"], "ptrace-samples");
        assert!(diagnosis["run"]["method"].as_str().unwrap().contains("seccomp blocks perf_event_open"));
        assert!(functions(&diagnosis).contains(&"divide_a_lot"), "{diagnosis:#}");
    }
    let ran = scratch.run("./refuse all stallscope diagnose -- sleep 0.5");
    ran.expect(0, "/proc and rusage alone").expect(0, "seccomp blocks ptrace").expect(0, "waiting");
    scratch.run("./refuse perf stallscope diagnose --source perf -- touch ran").expect(125, "CAP_PERFMON");
    assert!(!scratch.path("ran").exists());
}

#[test]
fn without_samples_busy_code_gets_no_confident_verdict() {
    let scratch = Scratch::with(&["busy"]);
    scratch.run("stallscope diagnose --source os -o out.json -- ./busy 0.5").expect(0, "");
    let diagnosis = scratch.json("out.json");
    let cause = diagnosis["verdict"]["cause"].as_str().unwrap();
    assert!(["inconclusive", "cpu-starved"].contains(&cause), "{diagnosis:#}");
}

#[test]
fn sleep_is_found_by_every_source() {
    let scratch = Scratch::with(&[]);
    for source in all_sources() {
        scratch.run(&format!("stallscope diagnose --source {source} -o out.json -- sleep 1")).expect(0, "");
        let diagnosis = scratch.json("out.json");
        assert_eq!([&diagnosis["verdict"]["cause"], &diagnosis["verdict"]["detail"]], ["waiting", "sleep"]);
        assert_eq!(diagnosis["memory"]["is_limit"], false);
    }
}
