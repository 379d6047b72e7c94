//! `tune`, on a program that one setting makes many times as fast and another breaks.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Scratch, await_that};

fn trial<'a>(answer: &'a Value, words: &str) -> &'a Value {
    let found = answer["trials"].as_array().unwrap().iter().find(|it| it["setting"].as_str().unwrap().contains(words));
    found.unwrap_or_else(|| panic!("no {words} in {answer:#}"))
}

#[test]
#[cfg(target_env = "gnu")]
fn it_proves_a_gain_keeps_the_users_settings_and_rejects_what_breaks_the_command() {
    let scratch = Scratch::with(&["tunable"]);
    let ran = scratch
        .run("GLIBC_TUNABLES=glibc.malloc.perturb=0 stallscope tune --prepare 'echo >>runs' -o out.json ./tunable 10");
    let answer = scratch.json("out.json");
    ran.expect(0, "The command is run again and again");
    assert!(
        answer["best"]["speedup"].as_f64() > Some(1.5) && answer["best"]["memory_bytes"][1].as_u64() > Some(30 << 20),
        "{answer:#}"
    );
    assert!(trial(&answer, "mmap_max")["setting"].as_str().unwrap().contains("=glibc.malloc.perturb=0:"), "{answer:#}");
    let broken = trial(&answer, "hugetlb");
    assert!(
        broken["speedup"].is_null() && broken["failure"].as_str().unwrap().contains("no huge pages here"),
        "{answer:#}"
    );
    assert!(scratch.read("runs").len() > 2 * answer["best"]["pairs"].as_u64().unwrap() as usize);

    let line = ran.stdout.lines().find(|line| line.ends_with(" ./tunable 10")).unwrap();
    assert_eq!(scratch.run(line).expect(0, "").stdout, "step\n".repeat(10));
}

#[test]
#[cfg(target_env = "gnu")]
fn a_job_that_never_ends_is_judged_by_its_lines() {
    let scratch = Scratch::with(&["tunable"]);
    let answer =
        scratch.answer("stallscope tune --format json --budget 8s --duration 1s --progress step ./tunable 100000000");
    assert!(trial(&answer, "mmap_max")["speedup"].as_f64() > Some(1.5), "{answer:#}");
    scratch.run("stallscope tune --duration 0.2s --progress other ./tunable 100000000").expect(1, "fewer than 4 lines");
}

#[test]
fn it_says_when_there_is_nothing_to_try_and_when_the_command_fails() {
    let scratch = Scratch::with(&[]);
    let answer = scratch.answer("stallscope tune --format json sleep 0.5");
    assert!(answer["best"].is_null() && answer["summary"].as_str().unwrap().starts_with("No"), "{answer:#}");
    scratch.run("stallscope tune -- sh -c 'echo no input >&2; exit 4'").expect(1, "status 4, after saying: no input");
    scratch.run("stallscope tune ./missing").expect(1, "missing");
}

#[test]
#[cfg(target_env = "gnu")]
fn ctrl_c_reports_the_runs_so_far() {
    let scratch = Scratch::with(&["tunable"]);
    let tuning = scratch.start("stallscope tune --budget 1h --prepare 'echo >>runs' --format json ./tunable");
    await_that(|| std::fs::read(scratch.path("runs")).is_ok_and(|runs| runs.len() > 2));
    tuning.signal(Signal::SIGINT);
    let answer: Value = serde_json::from_str(&tuning.finish().stdout).unwrap();
    assert!(answer["best"].is_null() && answer["notes"].to_string().contains("interrupted"), "{answer:#}");
    trial(&answer, "mmap_max");
}
