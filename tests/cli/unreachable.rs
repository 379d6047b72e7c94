//! Programs that are hard to follow: the kernel takes perf events off them, nobody waits for them, or their name is no text.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use stallscope_testkit::{Ability, may_use};

use crate::support::{Scratch, functions, sampling_sources};

/// `busy` is execute-only there, and for root, who may read anything, setuid.
fn with_protected_program() -> Option<Scratch> {
    let scratch = may_use(Ability::Perf).then(|| Scratch::with(&["busy"]))?;
    scratch.run("chmod 111 busy; if [ $(id -u) = 0 ]; then chown 65534 busy; chmod 4111 busy; fi").expect(0, "");
    Some(scratch)
}

#[test]
fn what_was_counted_up_to_such_an_exec_never_passes_for_the_whole() {
    let Some(scratch) = with_protected_program() else { return };
    for command in ["./busy 0.3", "sh -c './busy 0.3; true'"] {
        scratch.run(&format!("stallscope stat --strict -x, -o out -e task-clock -- {command}")).expect(0, "");
        let out = scratch.read("out");
        let milliseconds = out.lines().find_map(|line| line.split(',').next()?.parse::<f64>().ok());
        assert!(milliseconds.unwrap() > 290.0, "{out}");
        let ran = scratch.run(&format!("stallscope stat --strict -e alignment-faults -- {command}"));
        assert!(ran.status != 0 && ran.stderr.contains("<not counted>") && ran.stderr.contains("setuid"), "{ran:#?}");
        scratch.run(&format!("stallscope record -- {command}")).expect(0, "Samples are missing");
        scratch.run(&format!("stallscope stat --every 1ms:task-clock -- {command}")).expect(125, "setuid");
    }
    scratch.run("stallscope stat -I 100 -e task-clock -- ./busy 0.3").expect(0, "<not counted>");
    let answer = scratch.answer("stallscope compare --budget 1s --format json -e page-faults './busy 0.1' true");
    assert!(answer["measures"].to_string().contains("setuid"), "{answer:#}");
}

#[test]
fn a_diagnosis_of_such_a_program_has_its_time_and_the_true_reason() {
    let Some(scratch) = with_protected_program() else { return };
    let ran = scratch.run("stallscope diagnose --source perf -- sh -c './busy 0.5; true'");
    ran.expect(0, "/proc and rusage alone, because the command is, or ran, a program that is setuid");
    assert!(ran.stderr.starts_with("Inconclusive") || ran.stderr.starts_with("Starved"), "{ran:#?}");
}

#[test]
fn a_program_whose_path_is_not_text_keeps_its_names() {
    let scratch = Scratch::with(&["busy"]);
    std::fs::rename(scratch.path("busy"), scratch.path(OsStr::from_bytes(b"caf\xe9"))).unwrap();
    for source in sampling_sources() {
        scratch.run(&format!("stallscope diagnose --source {source} -o out.json -- ./caf* 0.5")).expect(0, "");
        assert!(functions(&scratch.json("out.json")).contains(&"divide_a_lot"), "{}", scratch.read("out.json"));
    }
    if may_use(Ability::Perf) {
        scratch.run("./caf* 1 & sleep 0.1; stallscope record -p $!").expect(0, "");
        assert_eq!(scratch.answer("stallscope report --format json")["rows"][0]["function"], "divide_a_lot");
    }
}

#[test]
fn without_perf_events_children_that_nobody_waits_for_still_count() {
    let scratch = Scratch::with(&["busy", "refuse"]);
    for command in
        ["sh -c '(./busy 0.4 &) | cat'", "perl -e '$SIG{CHLD} = \"IGNORE\"; fork or exec \"./busy 0.4\"; wait'"]
    {
        if command.starts_with("sh") || stallscope_testkit::is_installed("perl") {
            scratch.run(&format!("./refuse perf stallscope stat -x, -o out -e task-clock -- {command}")).expect(0, "");
            let milliseconds = scratch.read("out").lines().find_map(|line| line.split(',').next()?.parse::<f64>().ok());
            assert!(milliseconds.unwrap() > 250.0, "{command}: {milliseconds:?}");
        }
    }
}
