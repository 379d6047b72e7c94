//! Live recordings, judged only where the margin is wide.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::Value;
use stallscope_testkit::{is_installed, is_met};

use super::Program;
use crate::support::{await_that, finding};

fn share(report: &Value, function: &str, field: &str) -> f64 {
    let row = report["rows"].as_array().unwrap().iter().find(|row| row["function"] == function);
    row.map_or(0.0, |row| row[field].as_f64().unwrap())
}

fn size(program: &Program) -> u64 {
    fs::metadata(program.scratch.path("perf.data")).map_or(0, |file| file.len())
}

/// perf reads the file, and finds as many samples in `leaf`.
#[track_caller]
fn perf_agrees(program: &Program) {
    if is_installed("perf") {
        let in_leaf = |line: &str| program.scratch.run(line).expect(0, "").stdout.matches(" leaf+0x").count();
        let (ours, perfs) = (in_leaf("stallscope report --samples"), in_leaf("perf script --no-inline"));
        assert!(ours == perfs && ours > 0, "{ours} against {perfs}");
    }
}

#[test]
fn every_way_to_record_finds_the_function_and_perf_reads_it() {
    let Some(program) = Program::to_record() else { return };
    let ways = [
        "",
        "-g -z",
        "-F 999 -d -W -b",
        "-e cpu-clock:u -c 200000 --call-graph lbr",
        "--mem",
        "-e {cpu-clock,page-faults}:S",
    ];
    for flags in ways {
        program.scratch.run(&format!("stallscope record {flags} ./calls 200")).expect(0, "Wrote");
        assert!(share(&program.json("stallscope report"), "leaf", "share") > 0.7, "{flags}");
        perf_agrees(&program);
    }
    assert!(program.scratch.path("perf.data.old").exists());
    assert_eq!(fs::metadata(program.scratch.path("perf.data")).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn stacks_are_unwound_and_the_code_is_annotated() {
    let Some(program) = Program::to_record() else { return };
    program
        .scratch
        .run("stallscope record -e cpu-clock -F 1000 --call-graph dwarf sh -c './calls 400; true'")
        .expect(0, "");
    let report = program.json("stallscope report");
    let [heavy, light, main] = ["heavy", "light", "main"].map(|function| share(&report, function, "total"));
    assert!(main > 0.8 && heavy > light && light > 0.05, "{report:#}");
    perf_agrees(&program);
    if is_installed("perf") {
        assert!(program.text("perf script --no-inline").contains(" heavy+0x"));
    }
    let listing = program.text("stallscope annotate leaf");
    assert!(listing.contains("calls.c:9 for (long i = 0;") && listing.contains("div"), "{listing}");
    assert_eq!(finding(&program.json("stallscope diagnose -i perf.data"), "compute")["location"]["function"], "leaf");
}

#[test]
fn a_metric_becomes_a_column() {
    let Some(program) = Program::to_record() else { return };
    program.scratch.run("stallscope record --metric 'twice = 2 * task-clock / cpu-clock' ./calls 500").expect(0, "");
    let report = program.json("stallscope report");
    assert_eq!(report["columns"][0]["name"], "twice");
    assert!((1.0..4.0).contains(&report["rows"][0]["values"][0].as_f64().unwrap()), "{report:#}");
}

#[test]
fn a_running_process_is_named_from_its_earlier_mappings() {
    let Some(program) = Program::to_record() else { return };
    let running = program.scratch.start("./calls 30000");
    await_that(|| crate::support::status_field(running.pid(), "Name") == "calls");
    for target in ["-p", "-t"] {
        program
            .scratch
            .run(&format!("stallscope record {target} {} --duration 300ms", running.pid()))
            .expect(0, "Wrote");
        assert!(share(&program.json("stallscope report --comms calls"), "leaf", "share") > 0.7);
        perf_agrees(&program);
    }
}

#[test]
fn the_commands_status_and_streams_are_its_own() {
    let Some(Program { scratch, .. }) = Program::to_record() else { return };
    assert_eq!(scratch.run("stallscope record -q sh -c 'echo out; exit 7'").expect(7, "").stdout, "out\n");
    let before = fs::read(scratch.path("perf.data")).unwrap();
    scratch.run("stallscope record ./absent").expect(127, "no such file");
    scratch.run("stallscope record -e duration_time true").expect(125, "but not sampled");
    scratch.run("stallscope record -e cycels true").expect(2, "cycles");
    scratch.run("stallscope record -p 4194305").expect(1, "no process");
    scratch.run("stallscope record -o absent/out touch ran").expect(125, "folder does not exist");
    assert!(fs::read(scratch.path("perf.data")).unwrap() == before && !scratch.path("ran").exists());
}

#[test]
fn a_killed_recorder_leaves_a_readable_file() {
    let Some(program) = Program::to_record() else { return };
    let running = program.scratch.start("./calls 30000");
    let recorder = program.scratch.start(&format!("stallscope record -p {}", running.pid()));
    await_that(|| size(&program) > 100_000);
    recorder.signal(Signal::SIGKILL);
    recorder.finish();
    let report = program.json("stallscope report");
    assert!(
        share(&report, "leaf", "share") > 0.7 && report["notes"].to_string().contains("did not finish"),
        "{report:#}"
    );
}

#[test]
fn a_file_that_cannot_grow_stays_readable_and_the_command_runs_on() {
    let Some(program) = Program::to_record() else { return };
    let limited = "ulimit -f 200; stallscope record sh -c './calls 600; echo done'";
    assert_eq!(program.scratch.run(limited).expect(125, "What it holds can be read").stdout, "done\n");
    assert!(share(&program.json("stallscope report"), "leaf", "share") > 0.5);
    perf_agrees(&program);
}

#[test]
fn lost_samples_are_reported() {
    let Some(program) = Program::to_record() else { return };
    let stalled = "stallscope record -m 4 sh -c 'kill -STOP $PPID; ./calls 200; kill -CONT $PPID; ./calls 200'";
    program.scratch.run(stalled).expect(0, "samples lost");
    assert!(program.json("stallscope report")["lost"].as_u64().unwrap() > 100);
}

#[test]
fn what_diagnose_saved_can_be_reported_without_its_binary() {
    let Some(program) = Program::to_record() else { return };
    program.scratch.run("stallscope diagnose --save perf.data ./calls && rm calls").expect(0, "");
    assert!(share(&program.json("stallscope report"), "heavy", "total") > 0.4);
    assert!(program.text("stallscope annotate leaf").contains("div"));
}

#[test]
fn a_container_is_named_after_it_has_gone() {
    let Some(program) = Program::to_record() else { return };
    let inside = "unshare -rm sh -c 'mount -t tmpfs none inner && mv calls inner/ && inner/calls 1000'";
    let mounts = program.scratch.run("mkdir inner && unshare -rm mount -t tmpfs none inner").status == 0;
    if is_met(mounts, "there are no user namespaces") {
        program.scratch.run(&format!("stallscope record {inside}")).expect(0, "");
        assert!(share(&program.json("stallscope report"), "leaf", "share") > 0.7);
    }
}
