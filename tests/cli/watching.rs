//! Which processes are watched, for how long, and what they notice of it.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::{Scratch, await_that, functions, sampling_sources, status_field};

#[test]
fn the_child_gets_our_streams_environment_signals_and_limits_unchanged() {
    let scratch = Scratch::with(&[]);
    let look = "sh -c 'cat; env | sort; ulimit -n; ls /proc/self/fd; grep -E \"^Sig(Blk|Ign)\" /proc/self/status'";
    let alone = scratch.run(&format!("ulimit -Sn 200; echo input | {look}"));
    let watched = scratch.run(&format!("ulimit -Sn 200; echo input | stallscope diagnose -- {look}"));
    assert!(alone.stdout.starts_with("input\n"));
    let lines = watched.expect(0, "").stdout.lines().filter(|line| !line.starts_with("STALLSCOPE_REGIONS="));
    assert_eq!(Vec::from_iter(lines), Vec::from_iter(alone.stdout.lines()));
}

#[test]
fn a_short_run_is_inconclusive() {
    let scratch = Scratch::with(&[]);
    scratch.run("stallscope diagnose --duration 20ms -o out.json -- sleep 0.1").expect(0, "Inconclusive");
    assert_eq!(scratch.json("out.json")["verdict"]["cause"], "inconclusive");
}

#[test]
fn grandchildren_are_followed() {
    let scratch = Scratch::with(&["busy"]);
    for source in sampling_sources() {
        let line = format!("stallscope diagnose --source {source} -o out.json -- sh -c '(./busy 0.6; true); true'");
        scratch.run(&line).expect(0, "");
        let diagnosis = scratch.json("out.json");
        assert_eq!(diagnosis["run"]["processes"], 3);
        assert!(functions(&diagnosis).contains(&"divide_a_lot"), "{diagnosis:#}");
    }
}

#[test]
fn delay_and_duration_watch_a_part_and_let_the_job_finish() {
    let scratch = Scratch::with(&["busy"]);
    let job = "sh -c './busy 0.1; sleep 4; echo finished; exit 3'";
    let ran = scratch.run(&format!("stallscope diagnose --delay 2s --duration 500ms -o out.json -- {job}"));
    assert_eq!(ran.expect(3, "").stdout, "done\nfinished\n");
    let diagnosis = scratch.json("out.json");
    assert_eq!(diagnosis["verdict"]["detail"], "sleep");
    assert!((0.5..1.5).contains(&diagnosis["run"]["seconds"].as_f64().unwrap()));
}

#[test]
fn attaching_reports_at_ctrl_c_and_leaves_the_process_alone() {
    let scratch = Scratch::with(&[]);
    let sleeper = scratch.start("sleep 60");
    let watcher = scratch.start(&format!("stallscope diagnose --format json -p {}", sleeper.pid()));
    watcher.await_watching();
    sleep(Duration::from_millis(500));
    watcher.signal(Signal::SIGINT);
    let diagnosis: serde_json::Value = serde_json::from_str(&watcher.finish().expect(0, "").stdout).unwrap();
    assert_eq!(diagnosis["run"]["command"], serde_json::json!(["sleep", "60"]));
    assert!(status_field(sleeper.pid(), "State").starts_with('S'));
}

#[test]
fn sigterm_reaches_the_child_and_still_gives_the_report() {
    let scratch = Scratch::with(&[]);
    let watcher = scratch.start("stallscope diagnose -- sh -c 'touch started; exec sleep 60'");
    await_that(|| scratch.path("started").exists());
    sleep(Duration::from_millis(500));
    watcher.signal(Signal::SIGTERM);
    watcher.finish().expect(143, "killed by SIGTERM").expect(143, "waiting");
}

#[test]
fn code_that_is_generated_later_in_a_page_is_decoded() {
    let scratch = Scratch::with(&["generate"]);
    for source in sampling_sources() {
        scratch.run(&format!("stallscope diagnose --source {source} -o out.json -- ./generate")).expect(0, "");
        assert!(scratch.read("out.json").contains("waits for divisions"), "{}", scratch.read("out.json"));
    }
}

#[test]
fn a_shell_that_awaits_its_childrens_output_is_no_idle_worker() {
    let scratch = Scratch::with(&[]);
    // Each child has a name of its own, since many runs of one program in a row count as serial steps by another rule.
    scratch.run("for n in $(seq 700); do ln -s $(command -v expr) add$n; done").expect(0, "");
    let job = "sh -c 'for n in $(seq 700); do n=$(./add$n $n + 1); done'";
    scratch.run(&format!("stallscope diagnose -o out.json -- {job}")).expect(0, "");
    let cause = scratch.json("out.json")["verdict"]["cause"].take();
    assert!(cause != "imbalance" && cause != "serial", "{cause}");
}

#[test]
fn a_wait_on_a_pipe_is_blamed_on_what_the_child_at_its_end_waits_for() {
    let scratch = Scratch::with(&[]);
    for (before, job, detail) in [("", "sh -c 'x=$(sleep 1)'", "sleep"), ("sleep 1 |", "cat", "pipe")] {
        scratch.run(&format!("{before} stallscope diagnose -o out.json -- {job}")).expect(0, "");
        assert_eq!(scratch.json("out.json")["verdict"]["detail"], detail);
    }
}
