//! Sampling by ptrace: what it follows, and that the program cannot tell.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;
use stallscope_testkit::{Ability, FRAGILE_CALLS, build, is_met, may_use};

use crate::support::{Scratch, await_that, functions, status_field};

fn scratch(programs: &[&str]) -> Option<Scratch> {
    may_use(Ability::Ptrace).then(|| Scratch::with(&[programs, &["refuse"]].concat()))
}

/// Runs it as a container would, and checks its status and output.
#[track_caller]
fn diagnosis(scratch: &Scratch, command: &str, output: &str) -> Value {
    let ran = scratch.run(&format!("./refuse perf stallscope diagnose -o out.json {command}"));
    assert_eq!(ran.expect(0, "").stdout, output, "{command}");
    scratch.json("out.json")
}

#[track_caller]
fn expect_no_samples(diagnosis: &Value, reason: &str) {
    let run = &diagnosis["run"];
    assert!(run["basis"] == "os" && run["method"].as_str().unwrap().contains(reason), "{run}");
}

#[test]
fn samples_break_no_system_call() {
    let Some(scratch) = scratch(&["fragile"]) else { return };
    let mut samples = [0; 3];
    for call in FRAGILE_CALLS {
        for (pace, samples) in ["nothing", "work", "calls"].into_iter().zip(&mut samples) {
            *samples +=
                diagnosis(&scratch, &format!("./fragile {call} {pace} 0.25"), "")["run"]["samples"].as_u64().unwrap();
        }
    }
    assert!(samples[1] > 100 && samples[2] > 30, "{samples:?}");
}

#[test]
fn signals_that_the_program_ignores_wake_no_call() {
    let Some(scratch) = scratch(&["fragile"]) else { return };
    for call in ["epoll", "epoll-masked", "write", "waitall", "random"] {
        for signals in ["winch", "usr1", "urg", "chld", "worker", "sibling", "alrm"] {
            for pace in ["nothing", "work", "calls"] {
                diagnosis(&scratch, &format!("./fragile {call} {pace} 0.15 {signals}"), "");
            }
        }
    }
}

#[test]
fn a_first_thread_that_only_waits_is_let_go_with_its_worker() {
    let Some(scratch) = scratch(&["fragile"]) else { return };
    diagnosis(&scratch, "./fragile epoll-masked work 0.5 late", "");
}

#[test]
fn a_program_keeps_its_own_timers_and_signals_and_sees_none_of_ours() {
    let Some(scratch) = scratch(&["wary"]) else { return };
    for mode in ["timers", "handlers"] {
        let diagnosis = diagnosis(&scratch, &format!("./wary {mode} 1"), "done\n");
        assert_eq!(diagnosis["run"]["basis"], "ptrace-samples", "{mode}");
    }
    diagnosis(&scratch, "./wary late-handler 0", "done\n");
    diagnosis(&scratch, "./wary blocked 0.5", "done\n");
}

#[test]
fn threads_forks_and_execs_are_followed() {
    let Some(scratch) = scratch(&["wary", "busy"]) else { return };
    for (command, output, function) in [
        ("./wary thread 1", "done\n", "work_and_call"),
        ("./wary deaf-thread 1", "done\n", "work_and_call"),
        ("./wary fork 1", "done\n", "work_and_call"),
        ("./wary exec 0.1 ./busy 0.6", "done\n", "divide_a_lot"),
        ("./wary spawn 0.1 ./busy 0.6", "done\ndone\n", "divide_a_lot"),
        ("--delay 200ms -- sh -c 'sleep 0.3; ./busy 0.6; true'", "done\n", "divide_a_lot"),
    ] {
        let diagnosis = diagnosis(&scratch, command, output);
        assert!(functions(&diagnosis).contains(&function), "{command}: {diagnosis:#}");
    }
}

#[test]
fn few_system_calls_do_not_pass_for_many() {
    let Some(scratch) = scratch(&["wary"]) else { return };
    let diagnosis = diagnosis(&scratch, "./wary thread 1.5", "done\n");
    let share = |cause: &str| {
        let findings = diagnosis["findings"].as_array().unwrap().iter();
        findings.filter(|it| it["cause"] == cause).map(|it| it["share"].as_f64().unwrap()).sum::<f64>()
    };
    assert!(share("compute") > share("syscalls"), "{diagnosis:#}");
}

#[test]
fn what_cannot_be_traced_safely_is_judged_from_proc_and_told_why() {
    let Some(scratch) = scratch(&["wary", "fragile", "allowed"]) else { return };
    expect_no_samples(&diagnosis(&scratch, "./wary filter 0.5", "done\n"), "a seccomp filter of its own");
    for (debugger, output) in [("./wary tracer 0", "done\n"), ("./allowed ptrace", "")] {
        assert!(diagnosis(&scratch, debugger, output).to_string().contains("uses ptrace itself"), "{debugger}");
    }
    expect_no_samples(&diagnosis(&scratch, "./fragile epoll-masked work 0.5", ""), "such as epoll_wait");
    assert!(
        diagnosis(&scratch, "./wary late-filter 0.4", "done\n").to_string().contains("a seccomp filter of its own")
    );
}

#[test]
fn a_program_of_32_bits_runs_untraced() {
    let Some(scratch) = scratch(&[]).filter(|_| cfg!(target_arch = "x86_64")) else { return };
    build("tests/programs/bare/narrow.c", "-m32 -O1 -static -nostdlib -fno-pic -nodefaultlibs", &scratch.path(""));
    if is_met(scratch.run("./narrow >/dev/null").status == 0, "this kernel runs no 32-bit programs") {
        let ran = scratch.run("stallscope diagnose --source ptrace -o out.json ./narrow | wc -c");
        assert_eq!(ran.expect(0, "").stdout.trim(), "30000000");
        expect_no_samples(&scratch.json("out.json"), "32-bit");
    }
}

#[test]
fn attaching_takes_its_risk_only_when_asked_and_names_it() {
    let Some(scratch) = scratch(&["busy"]).filter(|_| may_use(Ability::Attach)) else { return };
    let busy = scratch.start("./refuse perf ./busy 60");
    await_that(|| status_field(busy.pid(), "Name") == "busy");
    let attach = format!("--duration 600ms -p {}", busy.pid());
    expect_no_samples(&diagnosis(&scratch, &format!("{attach} >/dev/null"), ""), "--source ptrace takes that risk");
    let asked = diagnosis(&scratch, &format!("{attach} --source ptrace >/dev/null"), "");
    assert!(functions(&asked).contains(&"divide_a_lot") && asked["notes"].to_string().contains("EINTR"), "{asked:#}");
    await_that(|| status_field(busy.pid(), "TracerPid") == "0");
}

#[test]
fn a_debugger_is_left_alone_also_as_our_own_child() {
    let Some(scratch) = scratch(&["debugger"]).filter(|_| may_use(Ability::Attach)) else { return };
    let start = "./debugger >/dev/null 2>&1 & until grep -qx debugger /proc/$!/comm; do sleep 0.01; done";
    scratch
        .run(&format!("{start}; exec stallscope diagnose --source ptrace --duration 600ms -o out.json -p $!"))
        .expect(0, "");
    expect_no_samples(&scratch.json("out.json"), "uses ptrace itself");
}

#[test]
fn our_death_at_any_moment_leaves_nothing_behind() {
    let Some(scratch) = scratch(&["wary", "fragile"]) else { return };
    let mut random = fastrand::Rng::with_seed(1);
    let jobs =
        [("./wary handlers 0.4", "done\n"), ("./fragile write work 0.4 winch", ""), ("./fragile epoll calls 0.4", "")];
    for (job, output) in jobs.repeat(4) {
        let watcher =
            scratch.start(&format!("stallscope diagnose --source ptrace -- sh -c 'echo $$ >pid; exec {job}'"));
        await_that(|| fs::read_to_string(scratch.path("pid")).is_ok_and(|pid| pid.ends_with('\n')));
        sleep(Duration::from_micros(random.u64(..200_000)));
        watcher.signal(Signal::SIGKILL);
        assert_eq!(watcher.finish().stdout, output, "{job}");
        fs::remove_file(scratch.path("pid")).unwrap();
    }
}

#[test]
fn the_program_is_let_go_when_the_watch_ends() {
    let Some(scratch) = scratch(&["wary"]) else { return };
    let job = "sh -c './wary handlers 1; grep TracerPid /proc/$$/status'";
    diagnosis(&scratch, &format!("--duration 200ms -- {job}"), "done\nTracerPid:\t0\n");
}
