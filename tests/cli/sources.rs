//! Each source of evidence, and the fall from one to the next.

use nix::sys::signal::Signal;

use crate::support::{Scratch, await_that, functions, status_field};

#[test]
fn each_refusal_leads_to_the_next_source_and_is_named() {
    let scratch = Scratch::with(&["refuse", "busy"]);
    if scratch.sampling_sources().contains(&"ptrace") {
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
    for source in scratch.sampling_sources().into_iter().chain(["os"]) {
        scratch.run(&format!("stallscope diagnose --source {source} -o out.json -- sleep 1")).expect(0, "");
        let diagnosis = scratch.json("out.json");
        assert_eq!([&diagnosis["verdict"]["cause"], &diagnosis["verdict"]["detail"]], ["waiting", "sleep"]);
        assert_eq!(diagnosis["memory"]["is_limit"], false);
    }
}

#[test]
fn interrupts_break_no_system_call_and_lose_no_signal() {
    let scratch = Scratch::with(&["fragile"]);
    for source in scratch.sampling_sources() {
        let ran = scratch.run(&format!("stallscope diagnose --source {source} -o out.json -- ./fragile"));
        assert_eq!(ran.expect(0, "").stdout, "");
        assert!(scratch.json("out.json")["run"]["samples"].as_u64().unwrap() > 10);
    }
}

#[test]
fn a_process_runs_on_untraced_however_we_end() {
    let scratch = Scratch::with(&["busy"]);
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        // Starting it ourselves keeps Yama content.
        let watcher = scratch
            .start("stallscope diagnose --source ptrace -- sh -c 'trap \"\" INT; echo $$ >pid; exec ./busy 2 >out'");
        await_that(|| scratch.path("out").exists());
        std::thread::sleep(std::time::Duration::from_millis(300));
        let pid = scratch.read("pid").trim().parse().unwrap();
        assert!(!status_field(pid, "State").starts_with('T'));
        watcher.signal(signal);
        await_that(|| scratch.read("out") == "done\n");
        scratch.run("rm out");
    }
}
