//! Crowds, tight limits and sudden ends, under every source. The program must not notice.

use std::time::Duration;

use nix::sys::signal::Signal;
use stallscope_testkit::{Ability, is_met, may_use};

use crate::support::{Scratch, all_sources, await_that, status_field, watchers};

/// Of address space in KB, and of CPU time in seconds, for stallscope and for the program each.
const CAPS: &str = "ulimit -v 4000000; ulimit -t 60;";

#[track_caller]
fn goes_unnoticed(scratch: &Scratch, before: &str, tool: &str, kind: &str, count: u32) {
    let ran = scratch.run(&format!("{CAPS} {before} stallscope {tool} -- ./swarm {kind} {count}"));
    assert_eq!(ran.expect(7, "").stdout, format!("{count}\n"), "{before} {tool}");
}

#[test]
fn two_thousand_threads_are_all_seen() {
    let scratch = Scratch::with(&["swarm"]);
    for tool in watchers() {
        goes_unnoticed(&scratch, "", &tool, "threads", 2000);
        if tool.contains("source perf") {
            assert_eq!(scratch.json("out.json")["run"]["threads"], 2001);
        }
    }
}

#[test]
fn thousands_of_short_processes_all_run() {
    let scratch = Scratch::with(&["swarm"]);
    for tool in watchers() {
        goes_unnoticed(&scratch, "", &tool, "processes", 2000);
    }
}

#[test]
fn attaching_keeps_up_with_a_storm_of_threads() {
    let scratch = Scratch::with(&["swarm"]);
    let storm = scratch.start("./swarm storm 2000000000");
    for tool in watchers().into_iter().filter(|tool| !tool.contains("ptrace") || may_use(Ability::Attach)) {
        let until = if tool == "stat" { "--timeout 300" } else { "--duration 300ms" };
        scratch.run(&format!("{CAPS} timeout 30 stallscope {tool} {until} -p {}", storm.pid())).expect(0, "");
        await_that(|| !status_field(storm.pid(), "State").starts_with(['T', 't', 'Z']));
    }
}

#[test]
fn few_descriptors_no_locked_memory_and_no_home_still_give_an_answer() {
    let scratch = Scratch::with(&["swarm"]);
    let homeless = "HOME=/proc XDG_CACHE_HOME=/proc XDG_DATA_HOME=/proc TMPDIR=/proc";
    for before in ["ulimit -n 64;", "ulimit -l 0;", homeless] {
        // What a user may lock regardless is shared with the tests that run beside this one, so the lab tries these.
        let needs_rings = |tool: &String| before.contains("-l") && (tool.contains("perf") || tool.contains("record"));
        for tool in watchers().into_iter().filter(|tool| !needs_rings(tool)).chain(["diagnose".into()]) {
            goes_unnoticed(&scratch, before, &tool, "threads", 100);
        }
    }
}

#[test]
fn perf_events_do_not_take_the_last_descriptors() {
    let scratch = Scratch::with(&["busy"]);
    scratch.run("ulimit -n 24; stallscope diagnose -o out.json -- ./busy 0.3").expect(0, "");
    let run = scratch.json("out.json")["run"].take();
    assert!(run["threads"] == 1 && run["basis"] != "timer-samples", "{run}");
}

#[test]
fn a_pid_namespace_works_with_its_own_proc_or_the_outer_one() {
    let scratch = Scratch::with(&["swarm"]);
    for unshare in ["unshare -rpf --mount-proc", "unshare -rpf"] {
        if !is_met(scratch.run(&format!("{unshare} true")).status == 0, "there are no user namespaces") {
            return;
        }
        for tool in ["diagnose", "stat"] {
            goes_unnoticed(&scratch, unshare, tool, "threads", 50);
        }
        scratch.run(&format!("{unshare} stallscope diagnose -o out.json -- sleep 0.5")).expect(0, "");
        let cause = scratch.json("out.json")["verdict"]["cause"].take();
        assert!(cause == "waiting" || cause == "inconclusive" && !unshare.ends_with("proc"), "{unshare}: {cause}");
    }
}

#[test]
fn no_signal_at_any_moment_leaves_the_program_stopped() {
    let (scratch, mut random) = (Scratch::with(&["swarm"]), fastrand::Rng::with_seed(1));
    for tool in watchers() {
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL].repeat(2) {
            let job = "sh -c 'trap \"\" INT TERM; echo >began; exec ./swarm threads 100'";
            let watcher = scratch.start(&format!("stallscope {tool} -- {job}"));
            await_that(|| scratch.path("began").exists());
            std::thread::sleep(Duration::from_micros(random.u64(..100_000)));
            watcher.signal(signal);
            // The pipe stays open until the program has ended.
            let ran = watcher.finish();
            assert!(ran.stdout == "100\n" && [7, -1].contains(&ran.status), "{tool} {signal}: {ran:?}");
            scratch.run("rm began");
        }
    }
}

#[test]
fn two_runs_at_once_can_watch_one_program() {
    let scratch = Scratch::with(&["swarm"]);
    for source in all_sources() {
        let inner = format!("diagnose --source {source} -o outer.json -- stallscope diagnose -o inner.json");
        goes_unnoticed(&scratch, "", &inner, "threads", 800);
        assert!(
            ["outer.json", "inner.json"].iter().all(|name| scratch.json(name)["run"]["threads"].as_u64() > Some(2))
        );
    }
}

#[test]
fn a_full_disk_costs_the_file_and_not_the_run() {
    let scratch = Scratch::with(&["swarm"]);
    for tool in ["diagnose --save out.data", "diagnose -o out.html", "stat -o out.txt"] {
        let ran = scratch.run(&format!("ulimit -f 0; stallscope {tool} -- ./swarm threads 200"));
        assert_eq!(ran.expect(7, "make room").stdout, "200\n", "{tool}");
    }
}
