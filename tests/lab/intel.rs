//! What our commands ask for must open and get a counter under Linux's own Intel driver. The counts mean nothing there.

use serde_json::Value;
use stallscope_testkit::in_project;

use crate::guest::{Files, run_on_intel};

/// As root or not, each of these must give every event a counter, and say nothing of a refusal.
const COMMANDS: &str = "stallscope stat --strict -o default -- busy 0.05
    stallscope stat -x, -o metrics --td-level 3 -M Cache,TLB,Branch,Summary -- busy 0.4
    record() { name=$1; shift; stallscope record -o /tmp/.data \"$@\" -- busy 0.05 2>record-$name; rm /tmp/.data; }
    record plain; record memory --mem; record branches -b; record stacks --call-graph lbr
    record topdown -M ipc,TopdownL1; record read -e '{cycles,instructions}:Sp'";

fn expect_all_to_be_scheduled(files: &Files) {
    assert!(!files.text("default").contains("multiplexed"), "{}", files.text("default"));
    let counts = Vec::from_iter(files.rows("metrics").into_iter().filter(|row| !row[2].is_empty()));
    let in_cores = counts.iter().filter(|row| row[2] != "duration_time");
    assert!(
        counts.len() > 15 && in_cores.clone().all(|row| row[4].parse::<f64>().unwrap() > 2.0),
        "{}",
        files.text("metrics")
    );
    for name in ["plain", "memory", "branches", "stacks", "topdown", "read"] {
        let said = files.text(&format!("record-{name}"));
        // Linux 6.1 cannot read a group in threads that start later, which is no matter of counters.
        let said = String::from_iter(said.lines().filter(|line| !line.contains("before Linux 6.12")));
        let complains =
            ["cannot", "left out", "not precise", "no branch records"].iter().any(|words| said.contains(words));
        assert!(said.contains("Wrote") && !complains, "{name}: {said}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn ice_lake_answers_as_in_its_kept_report() {
    let report = run_on_intel("icelake", "6.12", "stallscope doctor --report report.json >checks").json("report.json");
    let kept: Value =
        serde_json::from_slice(&std::fs::read(in_project("tests/reports/bochs-icelake-6.12.json")).unwrap()).unwrap();
    let answers = report["answers"].as_array().unwrap();
    assert!(kept["answers"].as_array().unwrap().iter().all(|answer| answers.contains(answer)), "{answers:#?}");
    // These are each built-in event by itself, and the sets of `stat`, `record` and `diagnose`.
    let trials = Vec::from_iter(report["trials"].as_array().unwrap().iter().filter(|trial| {
        trial["work"] == "varied work" || trial["feature"].as_str().unwrap().starts_with("least time on a counter")
    }));
    let fails =
        |trial: &&&Value| trial["seen"].as_f64().is_none_or(|seen| seen < trial["expected"][0].as_f64().unwrap());
    assert!(
        trials.len() > 50 && !trials.iter().any(|it| fails(&it)),
        "{:#?}",
        Vec::from_iter(trials.iter().filter(fails))
    );
}

#[test]
#[ignore = "needs the lab"]
fn ice_lake_serves_an_ordinary_user_beside_the_watchdog() {
    // Bochs faults when rdpmc names a fixed counter, so the library reads through the kernel.
    let script = format!(
        r#"sysctl -qw kernel.nmi_watchdog=1 kernel.perf_event_paranoid=2; ifconfig lo up
        echo 0 >/sys/bus/event_source/devices/cpu/rdpmc
        cat >.commands <<'END'
set -e; {COMMANDS}
stallscope record -o /tmp/.data -e '{{slots,cycles,topdown-retiring}}:S' -- busy 0.05 2>shares
stallscope stat --strict --every 100000:cycles -e topdown-retiring -x, -o every -- busy 0.05
stallscope diagnose -o verdict.json -- busy 0.5 2>/dev/null
count >library
END
        su nobody -c 'sh .commands' >/dev/null
        stallscope serve -M TopdownL1,ipc 2>said & until grep -q Serving said; do sleep 0.1; done
        sleep 1.1; wget -qO scraped http://127.0.0.1:9747/metrics; kill $!"#
    );
    let files = run_on_intel("icelake", "6.12", &script);
    expect_all_to_be_scheduled(&files);
    assert!(
        files.text("metrics").contains("topdown-retiring") && !files.text("shares").contains("cannot"),
        "{files:?}"
    );
    assert!(files.rows("every").iter().any(|row| row.concat().contains("topdown-retiring")), "{files:?}");
    assert!(files.json("verdict.json")["run"]["method"].as_str().unwrap().contains("hardware counters"));
    files.expect("library", "counted for 100% of the time ipc: ");
    let coverages = Vec::from_iter(
        files.text("scraped").lines().filter(|line| line.starts_with("stallscope_socket_event_coverage")),
    );
    assert!(coverages.len() > 4 && coverages.iter().all(|line| !line.ends_with(" 0.0")), "{}", files.text("scraped"));
}

#[test]
#[ignore = "needs the lab"]
fn a_guest_without_the_top_down_register_uses_general_counters() {
    let files = run_on_intel("icelake-guest", "6.1", COMMANDS);
    expect_all_to_be_scheduled(&files);
    assert!(files.text("metrics").contains("TOPDOWN.SLOTS_P"));
}

#[test]
#[ignore = "needs the lab"]
fn skylake_and_haswell_schedule_it_all_on_fewer_counters() {
    for (cpu, kernel) in [("skylakex", "6.1"), ("haswell", "6.12")] {
        expect_all_to_be_scheduled(&run_on_intel(
            cpu,
            kernel,
            &format!("sysctl -qw kernel.nmi_watchdog=1\n{COMMANDS}"),
        ));
    }
}

#[test]
#[ignore = "needs the lab"]
fn ivy_bridge_counts_libpfms_offcore_event() {
    // Its branch records cannot hold a call stack.
    let script = COMMANDS.replace("--call-graph lbr", "-g")
        + "\nstallscope stat --strict -x, -o offcore -e OFFCORE_RESPONSE_0:ANY_IFETCH true";
    let files = run_on_intel("ivybridge", "6.1", &script);
    expect_all_to_be_scheduled(&files);
    assert_eq!(files.rows("offcore")[0][4], "100.00");
}
