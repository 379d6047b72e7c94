//! The command gets each signal once, as it would without us, and we still report.

use std::fs;
use std::os::unix::process::CommandExt;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{kill, killpg};
use nix::unistd::Pid;

use crate::support::{Background, Scratch, await_that, status_field, watchers};

const HANDLED: [Signal; 10] = [SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGPIPE, SIGWINCH, SIGTSTP, SIGHUP, SIGINT, SIGTERM];

/// Starts a job as a shell does, in a process group of its own. Also returns the command's PID.
fn start(scratch: &Scratch, tool: &str, command: &str) -> (Background, u32) {
    scratch.run("rm -f ready finish heard");
    let line = format!("exec env --default-signal stallscope {tool} -- {command} >heard");
    let job = Background(Some(scratch.command(&line).process_group(0).spawn().unwrap()));
    await_that(|| fs::read_to_string(scratch.path("ready")).is_ok_and(|pid| pid.ends_with('\n')));
    (job, scratch.read("ready").trim().parse().unwrap())
}

fn pid(number: u32) -> Pid {
    Pid::from_raw(number as i32)
}

fn each_arrives_once(before: &str, send: impl Fn(Pid, Signal)) {
    let scratch = Scratch::with(&["listener"]);
    let numbers = String::from_iter(HANDLED.map(|signal| format!("{} ", signal as i32)));
    for tool in watchers() {
        let (job, _) = start(&scratch, &tool, &format!("{before} ./listener {numbers}"));
        for signal in HANDLED {
            send(pid(job.pid()), signal);
            await_that(|| scratch.read("heard").ends_with(&format!("{} ", signal as i32)));
        }
        // It has now had three requests to end, and outlives the time in which we would give up on it.
        sleep(Duration::from_millis(1500));
        fs::write(scratch.path("finish"), "").unwrap();
        let ran = job.finish();
        assert!(ran.status == 5 && !ran.stderr.is_empty() && scratch.read("heard") == numbers, "{tool}: {ran:?}");
    }
}

#[test]
fn a_signal_to_the_whole_job_arrives_once() {
    each_arrives_once("", |job, signal| killpg(job, signal).unwrap());
}

#[test]
fn a_signal_to_us_alone_is_passed_on() {
    each_arrives_once("", |job, signal| kill(job, signal).unwrap());
}

#[test]
fn a_command_that_left_the_group_still_gets_the_jobs_signals() {
    each_arrives_once("setsid", |job, signal| killpg(job, signal).unwrap());
}

#[test]
fn a_real_time_signal_keeps_its_value() {
    let scratch = Scratch::with(&["listener"]);
    let (job, _) = start(&scratch, "stat", "./listener 40");
    if stallscope_testkit::is_installed("/bin/kill") {
        scratch.run(&format!("/bin/kill -q 7 -s 40 {}", job.pid())).expect(0, "");
        await_that(|| scratch.read("heard") == "40=7 ");
    }
    fs::write(scratch.path("finish"), "").unwrap();
    job.finish().expect(5, "");
}

#[test]
fn ctrl_z_stops_the_job_and_it_can_go_on() {
    let scratch = Scratch::with(&["listener"]);
    for tool in watchers() {
        for send in [killpg::<Signal>, kill::<Signal>] {
            let (job, command) = start(&scratch, &tool, "./listener");
            send(pid(job.pid()), SIGTSTP).unwrap();
            await_that(|| [job.pid(), command].iter().all(|&it| status_field(it, "State").starts_with(['T', 't'])));
            send(pid(job.pid()), SIGCONT).unwrap();
            fs::write(scratch.path("finish"), "").unwrap();
            job.finish().expect(5, "");
        }
    }
}

#[test]
fn ignored_signals_and_closed_streams_are_inherited() {
    let scratch = Scratch::with(&[]);
    let look = "sh -c 'grep SigIgn /proc/self/status; test -e /proc/$$/fd/0 || echo closed' <&-";
    let alone = scratch.run(&format!("trap '' PIPE USR1 INT; {look}")).stdout;
    assert!(alone.ends_with("closed\n"));
    for tool in watchers() {
        assert_eq!(
            scratch.run(&format!("trap '' PIPE USR1 INT; stallscope {tool} -- {look}")).expect(0, "").stdout,
            alone
        );
    }
}

#[test]
fn without_a_command_any_fatal_signal_ends_the_watch_with_a_report() {
    let scratch = Scratch::with(&[]);
    let sleeper = scratch.start("sleep 60");
    let watcher = scratch.start(&format!("stallscope diagnose -p {}", sleeper.pid()));
    watcher.await_watching();
    watcher.signal(SIGUSR1);
    assert!(watcher.finish().expect(0, "").stdout.contains(" thread"));
}
