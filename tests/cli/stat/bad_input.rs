//! Mistakes, and runs that end badly.

use nix::sys::signal::Signal;

use crate::support::Scratch;

#[test]
fn the_commands_status_comes_through_in_every_mode() {
    let scratch = Scratch::with(&[]);
    for mode in ["", "-I 10", "-r 2", "--exact", "--strict -e r777", "-o /dev/full"] {
        scratch.run(&format!("stallscope stat {mode} -- sh -c 'exit 7'")).expect(7, "");
        scratch.run(&format!("stallscope stat {mode} -- sh -c 'kill -9 $$'")).expect(137, "");
    }
    scratch.run("stallscope stat -- no-such-command").expect(127, "command not found");
    scratch.run("stallscope stat --timeout 50 -- sleep 30").expect(143, "seconds time elapsed");
}

#[test]
fn a_mistake_is_named_before_anything_runs() {
    let scratch = Scratch::with(&[]);
    for (flags, status, message) in [
        ("-e task-clok", 2, "did you mean `task-clock`? task-clok ^^^^^^^^^"),
        ("--smi-cost", 2, "perf's --smi-cost is not supported"),
        ("-I 10 --format csv", 2, "-x, gives CSV"),
        ("-A", 2, "needs -a or -C"),
        ("--every cycles", 2, "such as 1000000:cycles"),
        ("-C 9999", 125, "CPU 9999 does not exist"),
        ("-p 4000000000", 125, "no process"),
        ("-G no/such/group", 125, "cgroup"),
        ("-o missing/out", 125, "cannot write missing/out"),
        ("--log-fd 9", 125, "cannot use --log-fd"),
        ("--control fifo:missing", 125, "mkfifo missing"),
        ("--pre false", 125, "--pre failed with status 1"),
    ] {
        scratch.run(&format!("stallscope stat {flags} -- touch ran")).expect(status, message);
        assert!(!scratch.path("ran").exists(), "{flags}");
    }
}

#[test]
fn a_full_disk_leaves_the_counts_on_the_screen() {
    let ran = Scratch::with(&[]).run("stallscope stat -e task-clock -o /dev/full -- true");
    ran.expect(125, "msec task-clock").expect(125, "No space left");
}

#[test]
fn a_process_that_exits_midway_keeps_its_counts() {
    let scratch = Scratch::with(&["busy"]);
    let busy = scratch.start("./busy 1");
    let ran = scratch.run(&format!("stallscope stat -e task-clock -p {} --timeout 60000", busy.pid()));
    ran.expect(1, "its counts end there").expect(1, "CPUs utilized");
}

#[test]
fn a_signal_or_a_closed_pipe_ends_the_counting() {
    let scratch = Scratch::with(&["busy"]);
    let busy = scratch.start("./busy 60");
    let stat = scratch.start(&format!("stallscope stat -e task-clock -p {}", busy.pid()));
    stat.await_watching();
    stat.signal(Signal::SIGINT);
    stat.finish().expect(0, "seconds time elapsed");
    let ran = scratch.run(&format!("stallscope stat -x, -e task-clock -I 1 --log-fd 1 -p {} | head -1", busy.pid()));
    assert!(ran.stdout.contains("task-clock") && !ran.stderr.contains("stallscope:"), "{ran:?}");
}

#[test]
fn text_in_a_file_that_is_named_as_csv_gets_a_hint() {
    let scratch = Scratch::with(&[]);
    scratch.run("stallscope stat -e task-clock -o counts.csv true").expect(0, "Add -x, for CSV");
    assert!(!scratch.run("stallscope stat -e task-clock -x, -o counts.csv true").stderr.contains("Add -x"));
}
