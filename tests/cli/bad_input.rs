//! Commands, processes and files that are not what they should be.

use std::fs::File;
use std::io::Write;

use crate::support::{Ran, Scratch, all_sources, functions, sampling_sources};

#[test]
fn a_command_that_cannot_start_gets_the_status_that_a_shell_gives() {
    let scratch = Scratch::with(&[]);
    scratch.run("echo 'echo hi' >plain; printf '#!/no/such/shell\\n' >orphan; chmod +x orphan");
    for (command, status, message) in [
        ("no-such-command", 127, "command not found"),
        ("'ls | wc'", 127, "sh -c"),
        ("./missing", 127, "no such file"),
        ("plain", 127, "did you mean ./plain?"),
        ("./orphan", 127, "interpreter"),
        ("./plain", 126, "chmod +x"),
        ("/", 126, "it is a directory"),
    ] {
        scratch.run(&format!("stallscope diagnose -- {command}")).expect(status, message);
    }
}

#[test]
fn a_dead_pid_and_a_bad_flag_are_told_apart() {
    let scratch = Scratch::with(&[]);
    scratch.run("true & wait; stallscope diagnose -p $!").expect(1, "no process");
    scratch.run("stallscope diagnose -p 4294967295").expect(1, "no process");
    scratch.run("stallscope diagnose --duration soon -- true").expect(2, "such as 500ms");
    scratch.run("stallscope diagnose -p 1 -- true").expect(2, "cannot be used with");
}

#[test]
fn an_unwritable_output_is_found_before_the_run() {
    let scratch = Scratch::with(&[]);
    for (flags, message) in [
        ("-o missing/report.txt", "its folder does not exist"),
        ("--save .", "it is a directory"),
        ("-o same --save same", "that would overwrite same"),
    ] {
        scratch.run(&format!("stallscope diagnose {flags} -- touch ran")).expect(125, message);
        assert!(!scratch.path("ran").exists());
    }
}

#[test]
fn a_full_disk_still_leaves_the_report_on_the_screen() {
    let ran = Scratch::with(&[]).run("stallscope diagnose -o /dev/full -- sleep 0.3");
    ran.expect(125, "cannot write /dev/full").expect(125, "1 thread");
}

#[test]
fn the_childs_status_or_signal_comes_through() {
    let scratch = Scratch::with(&["busy"]);
    for source in all_sources() {
        let diagnose = format!("ulimit -c 0; stallscope diagnose --source {source} --");
        scratch.run(&format!("{diagnose} sh -c 'exit 7'")).expect(7, "exited with status 7");
        scratch.run(&format!("{diagnose} ./busy 0.2 crash")).expect(139, "killed by SIGSEGV");
    }
}

#[test]
fn a_daemon_is_named_and_left_running() {
    let scratch = Scratch::with(&[]);
    let ran = scratch.run("stallscope diagnose -- sh -c 'sleep 60 >/dev/null 2>&1 & echo $!; sleep 0.2'");
    let daemon = ran.stdout.trim();
    ran.expect(0, &format!("stallscope diagnose -p {daemon}"));
    scratch.run(&format!("kill {daemon}")).expect(0, "");
}

#[test]
fn a_binary_that_is_execd_and_then_replaced_keeps_its_symbols() {
    let scratch = Scratch::with(&["busy"]);
    for source in sampling_sources() {
        let swap = "(sleep 0.3; cp /bin/sh other; mv other victim) &";
        let line = format!(
            "cp busy victim; stallscope diagnose --source {source} -o out.json -- sh -c '{swap} exec ./victim 1'"
        );
        scratch.run(&line).expect(0, "");
        assert!(functions(&scratch.json("out.json")).contains(&"divide_a_lot"), "{}", scratch.read("out.json"));
    }
}

#[test]
fn the_child_can_read_the_terminal() {
    let scratch = Scratch::with(&[]);
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = File::from(terminal.master);
    keyboard.write_all(b"typed\n").unwrap();
    let line = "setsid --ctty --wait stallscope diagnose -- sh -c 'read word </dev/tty; echo got $word'";
    let ran = Ran::from(scratch.command(line).stdin(terminal.slave).output().unwrap());
    assert_eq!(ran.expect(0, "").stdout, "got typed\n");
}

#[test]
fn a_file_that_is_no_recording_is_refused_with_the_remedy() {
    let scratch = Scratch::with(&[]);
    scratch.run("echo hello >text; stallscope diagnose -i text").expect(1, "it is neither a recording");
    scratch.run("stallscope diagnose -i missing").expect(1, "cannot read missing").expect(1, "; check the name");
    scratch.run("stallscope diagnose --save whole -- true; head -c -20 whole >cut").expect(0, "");
    scratch.run("stallscope diagnose -i cut").expect(1, "cut short");
}
