//! `compare`, where the margin is wide.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Scratch, await_that};

fn measure<'a>(answer: &'a Value, name: &str) -> &'a Value {
    answer["measures"].as_array().unwrap().iter().find(|it| it["name"].as_str().unwrap().starts_with(name)).unwrap()
}

#[test]
fn a_slower_side_crosses_the_threshold_and_its_cause_is_named() {
    let scratch = Scratch::with(&[]);
    scratch
        .run("stallscope compare --budget 6s --fail-above 3% -o out.json 'echo a >>log' 'echo b >>log; sleep 0.2'")
        .expect(3, "");
    let answer = scratch.json("out.json");
    assert_eq!((&measure(&answer, "time")["differs"], &answer["causes"][0]["name"]), (&json!(true), &json!("waiting")));
    let log = scratch.read("log").replace('\n', "");
    assert!(log.contains("abba") || log.contains("baab"), "{log}");
    assert!(!log.contains("aaa") && !log.contains("bbb"), "{log}");
    let ran = scratch.run("stallscope compare --budget 2s --fail-above 3 'sleep 0.05' true");
    assert!(ran.expect(0, "").stdout.contains("times as fast"), "{ran:#?}");
}

#[test]
fn memory_and_events_are_compared_and_a_missing_event_has_its_reason() {
    let scratch = Scratch::with(&[]);
    let [small, large] = [20, 60].map(|size| format!("'dd if=/dev/zero of=/dev/null count=1 bs={size}M'"));
    let answer = scratch.answer(&format!(
        "stallscope compare --format json --budget 3s --by memory -e page-faults,user_time {small} {large}"
    ));
    let [a, b] = ["a", "b"].map(|side| answer["measures"][0][side].as_f64().unwrap() / f64::from(1 << 20));
    assert!((b - a - 40.0).abs() < 2.0 && answer["summary"].as_str().unwrap().contains("more memory"), "{answer:#}");
    assert!(measure(&answer, "user_time")["a"].is_null() && measure(&answer, "user_time")["missing"].is_string());
    assert_eq!(
        measure(&answer, "page-faults")["a"].is_number(),
        stallscope_testkit::allows(stallscope_testkit::Ability::Perf)
    );
}

#[test]
fn saved_runs_show_the_function_that_changed_and_claim_no_interval() {
    let scratch = Scratch::with(&[]);
    for name in ["roots", "sorting"] {
        let packed =
            std::fs::read(stallscope_testkit::in_project(&format!("tests/recordings/{name}.data.zst"))).unwrap();
        std::fs::write(scratch.path(name), zstd::decode_all(&*packed).unwrap()).unwrap();
    }
    let answer = scratch.answer("stallscope compare --format json roots sorting");
    assert_eq!(answer["verdicts"], json!(["compute", "branches"]));
    assert!(measure(&answer, "time")["differs"].is_null() && answer["functions"][0]["name"].is_string(), "{answer:#}");
    let same = scratch.answer("stallscope compare --format json --fail-above 0 roots roots");
    assert_eq!((&same["functions"], &same["causes"]), (&json!([]), &json!([])));
    scratch.run("stallscope compare roots true").expect(1, "only one of the two is a recording");
    scratch.run("stallscope compare roots sorting -o roots").expect(1, "would overwrite");
}

#[test]
fn bad_input_is_named_and_an_interrupt_reports() {
    let scratch = Scratch::with(&[]);
    scratch
        .run("stallscope compare true 'echo oops >&2; exit 3'")
        .expect(1, "B exited with status 3, after saying: oops");
    scratch.run("stallscope compare --by speed true true").expect(1, "none of time, cpu-time, memory");
    scratch.run("stallscope compare --fail-above soon true true").expect(2, "a percentage");
    scratch.run("stallscope compare -e cycels true true").expect(2, "cycles");
    let running =
        scratch.start("stallscope compare true 'echo >>log; [ $(wc -l <log) -lt 4 ] || { touch last; sleep 60; }'");
    await_that(|| scratch.path("last").exists());
    running.signal(Signal::SIGINT);
    assert!(running.finish().expect(0, "").stdout.contains("2 pairs of runs"));
}

#[test]
fn work_that_outlives_a_command_is_timed_with_it_or_refused() {
    let scratch = Scratch::with(&[]);
    for background in ["sleep 0.3 &", "(sleep 0.3 &); true", "sleep 0.3 & >/dev/null"] {
        let answer = scratch.answer(&format!("stallscope compare --budget 1s --format json '{background}' true"));
        assert!(measure(&answer, "time")["a"].as_f64().unwrap() >= 0.3, "{answer:#}");
        assert!(answer["notes"].to_string().contains("timed until that ended"), "{answer:#}");
    }
    let waits = "until [ -e over ] || [ ! -e here ]; do sleep 0.1; done";
    scratch.run(&format!("touch here; stallscope compare true '({waits}) &'")).expect(1, "B ended before its work did");
    scratch.run("stallscope scale --threads 1,2 -- sh -c 'sleep 0.5 &'").expect(1, "ended before its work did");
    let line =
        format!("stallscope compare --budget 1s --format json --prepare 'mkdir once && ({waits}) & true' true true");
    assert!(!scratch.answer(&line)["notes"].to_string().contains("background"));
    let line = "stallscope compare --budget 1s --format json 'if mkdir first; then setsid sleep 5 & fi' true";
    assert!(scratch.answer(line)["notes"].to_string().contains("stays as a daemon"));
    scratch.run("touch over").expect(0, "");
}
