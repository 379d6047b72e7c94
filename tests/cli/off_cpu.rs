//! Blocked time by stack, wakers and run-queue delay, against a program's own clock.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use stallscope_testkit::{Ability, is_installed, may_use};

use crate::support::{Ran, STALLSCOPE, Scratch};

const FUNCTIONS: [&str; 3] = ["nap", "slumber", "await_reply"];

fn own_seconds(ran: &Ran) -> Vec<f64> {
    ran.expect(0, "").stdout.split_whitespace().map(|word| word.parse().unwrap()).collect()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// The binary as it is, and for root also without its capabilities. None where perf events are refused.
fn ways(scratch: &Scratch) -> Vec<String> {
    fs::set_permissions(scratch.path(""), fs::Permissions::from_mode(0o777)).unwrap();
    let dropped = format!("setpriv --bounding-set -all --inh-caps -all '{STALLSCOPE}'");
    let ways = ["stallscope".into()].into_iter().chain(nix::unistd::geteuid().is_root().then_some(dropped));
    ways.filter(|_| may_use(Ability::Perf)).collect()
}

#[test]
fn diagnose_tells_waits_apart_and_says_how_it_knows() {
    let scratch = Scratch::with(&["waits"]);
    for way in ways(&scratch) {
        let own = own_seconds(&scratch.run(&format!("{way} diagnose --save run.data ./waits")));
        let off_cpu = &scratch.answer("stallscope diagnose -i run.data --format json")["off_cpu"];
        let stacks = FUNCTIONS
            .map(|name| off_cpu["stacks"].as_array().unwrap().iter().find(|it| it["location"]["function"] == name));
        if off_cpu["basis"] != "ebpf" {
            assert!(
                off_cpu["basis"] == "switch-records" && off_cpu["method"].as_str().unwrap().contains("because"),
                "{off_cpu}"
            );
            assert!(number(&stacks[1].unwrap()["blocked_seconds"]) > 0.15, "{off_cpu}");
            continue;
        }
        assert_eq!(way, "stallscope");
        // Its clock also runs while it queues, which on a busy machine can be long.
        for (stack, (own, least)) in stacks.map(Option::unwrap).iter().zip(own.iter().zip([0.1, 0.3, 0.1])) {
            assert!((0.99 * least..=*own).contains(&number(&stack["blocked_seconds"])), "{own}: {stack}");
        }
        let [nap, _, reply] = stacks.map(Option::unwrap);
        assert!(
            nap["count"] == 5 && nap["wakers"][0]["kind"] == "timer" && reply["wakers"][0]["name"] == "replier",
            "{off_cpu}"
        );
    }
}

#[test]
fn a_recording_has_blocked_time_apart_from_the_time_on_the_cpu() {
    let scratch = Scratch::with(&["waits"]);
    for way in ways(&scratch) {
        let ran = scratch.run(&format!("{way} record --off-cpu ./waits"));
        let (own, report) = (own_seconds(&ran), scratch.answer("stallscope report --off-cpu --format json"));
        assert_eq!(report["off_cpu"]["basis"] == "ebpf", !ran.stderr.contains("switch records"));
        let folded = scratch.run("stallscope report --off-cpu --format folded").stdout;
        let lines = folded.lines().filter(|line| line.contains(";main;slumber;"));
        let seconds = lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>() / 1e6;
        assert!(seconds > 0.2 && seconds < own[0] + own[1], "{own:?}: {folded}");
        assert!(number(&report["off_cpu"]["blocked_seconds"]) > 0.5);
        let on_cpu = scratch.answer("stallscope report --format json");
        assert!(on_cpu["events"][0] != "offcpu-time" && on_cpu["notes"].to_string().contains("--off-cpu"));
        if is_installed("perf") {
            assert!(scratch.run("perf script").expect(0, "").stdout.contains("slumber"));
        }
        scratch
            .run("stallscope record -q true && stallscope report --off-cpu")
            .expect(1, "use `stallscope record --off-cpu`");
    }
}

#[test]
fn a_wait_that_outlasts_the_watch_counts_and_crowded_threads_queue() {
    let scratch = Scratch::with(&[]);
    if !may_use(Ability::Perf) {
        return;
    }
    let sleeper = scratch.start("sleep 30");
    crate::support::await_that(|| {
        fs::read_to_string(format!("/proc/{}/stat", sleeper.pid())).unwrap().contains("(sleep) S")
    });
    let off_cpu =
        &scratch.answer(&format!("stallscope diagnose -p {} --duration 300ms --format json", sleeper.pid()))["off_cpu"];
    assert!(
        number(&off_cpu["stacks"][0]["blocked_seconds"]) > 0.28
            && off_cpu["stacks"][0]["frames"].to_string().contains("nanosleep"),
        "{off_cpu}"
    );

    let cpu = crate::support::status_field(std::process::id(), "Cpus_allowed_list")
        .split(['-', ','])
        .next()
        .unwrap()
        .to_owned();
    let crowd = "sh -c 'for i in 1 2 3; do timeout 0.5 yes >/dev/null & done; wait'";
    scratch.run(&format!("stallscope diagnose -o run.json taskset -c {cpu} {crowd}")).expect(0, "");
    assert!(number(&scratch.json("run.json")["off_cpu"]["queued_seconds"]) > 0.7);
}
