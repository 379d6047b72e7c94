//! Verdicts from counters: alone in a log, and beside the samples of a recording.

use std::fs::{self, File};
use std::io::Cursor;

use serde_json::{Value, json};
use stallscope_evidence::Counters;
use stallscope_profile::perf_data;
use stallscope_testkit::{in_corpus, in_project};
use stallscope_verdict::{Cause, Confidence};
use stallscope_views::Report;

use crate::support::Scratch;

fn verdict(diagnosis: &Value) -> String {
    let word = |name: &str| diagnosis["verdict"][name].as_str().unwrap_or("-").to_owned();
    ["cause", "detail", "confidence"].map(word).join(" ")
}

fn of_log(text: &str) -> Value {
    let scratch = Scratch::with(&[]);
    fs::write(scratch.path("log"), text).unwrap();
    scratch.run("cat log | stallscope diagnose -i - --cpu-model skylake -o out.json").expect(0, "");
    scratch.json("out.json")
}

/// A million cycles on a Skylake, with these shares of the slots and these further rows.
fn skylake(frontend: f64, wasted: f64, retiring: f64, rows: &str) -> String {
    let slots = |share: f64| (4e6 * share) as u64;
    format!(
        "1000000 cycles\n1000000 instructions\n{} IDQ_UOPS_NOT_DELIVERED.CORE\n{} UOPS_ISSUED.ANY\n{} UOPS_RETIRED.RETIRE_SLOTS\n\
         0 INT_MISC.RECOVERY_CYCLES\n0 EXE_ACTIVITY.BOUND_ON_STORES\n0 EXE_ACTIVITY.1_PORTS_UTIL\n0 EXE_ACTIVITY.2_PORTS_UTIL\n\
         700000 CYCLE_ACTIVITY.STALLS_TOTAL\n{}\n",
        slots(frontend),
        slots(wasted + retiring),
        slots(retiring),
        rows.replace("; ", "\n")
    )
}

#[test]
fn a_log_gets_the_verdict_that_its_counts_allow() {
    let (stalled, free) = ("700000 CYCLE_ACTIVITY.STALLS_MEM_ANY", "0 CYCLE_ACTIVITY.STALLS_MEM_ANY");
    let timed =
        |rows: &str, times: &str| format!(" Performance counter stats for 'a':\n{rows}\n{}", times.replace("; ", "\n"));
    for (log, expected) in [
        (skylake(0.05, 0.0, 0.15, stalled), "memory - medium"),
        (skylake(0.05, 0.0, 0.15, stalled).replace("1000000 instr", "2100000 instr"), "memory - low"),
        // A chase through L1 stalls on loads too.
        (skylake(0.05, 0.0, 0.15, &format!("{stalled}; 20 L2_LINES_IN.ALL")), "compute - medium"),
        (
            skylake(
                0.05,
                0.0,
                0.15,
                &format!("{stalled}; 600000 DTLB_LOAD_MISSES.WALK_ACTIVE; 9 CYCLE_ACTIVITY.STALLS_L3_MISS"),
            ),
            "memory tlb medium",
        ),
        (skylake(0.05, 0.0, 0.15, &format!("{free}; 800000 ARITH.DIVIDER_ACTIVE")), "compute division medium"),
        (skylake(0.3, 0.3, 0.2, &format!("{free}; 36000 branch-misses")), "branches - medium"),
        // Stores that bypass the caches bring in no lines.
        (
            skylake(0.05, 0.0, 0.15, &format!("{stalled}; 20 L2_LINES_IN.ALL"))
                .replace("\n0 EXE_ACTIVITY.BOUND", "\n800000 EXE_ACTIVITY.BOUND"),
            "memory - medium",
        ),
        (skylake(0.6, 0.0, 0.3, free), "frontend - medium"),
        (skylake(0.9, 0.0, 0.9, free), "inconclusive - low"),
        ("1000 cycles:u\n30000 cycles:k\n900 CYCLE_ACTIVITY.STALLS_L3_MISS:u".into(), "syscalls - medium"),
        ("9000 cycles\n900 instructions\n40 LLC-load-misses".into(), "memory - low"),
        ("9000 cycles\n20000 instructions\n40 LLC-load-misses".into(), "inconclusive - low"),
        (
            timed(&skylake(0.05, 0.0, 0.15, stalled), "2.0 seconds time elapsed").replace("'a'", "'system wide'"),
            "idle - medium",
        ),
        (timed("200.00 msec task-clock", "2.0 seconds time elapsed"), "waiting - medium"),
        (
            timed("900000 page-faults", "2.0 seconds time elapsed; 0.2 seconds user; 1.8 seconds sys"),
            "page-faults - medium",
        ),
        (timed(&skylake(0.05, 0.0, 0.15, stalled), "0.01 seconds time elapsed"), "inconclusive - low"),
        (
            timed("1000 cycles (2.00%)\n900 CYCLE_ACTIVITY.STALLS_L3_MISS (2.00%)", "0.5 seconds time elapsed"),
            "inconclusive - low",
        ),
    ] {
        assert_eq!(verdict(&of_log(&log)), expected, "{log}");
    }
}

#[test]
fn too_little_gives_what_can_be_told_and_the_command_to_run() {
    let diagnosis = of_log("4000 cycles\n400 instructions\n");
    assert!(diagnosis["verdict"]["summary"].as_str().unwrap().contains("mostly stall"));
    assert!(diagnosis["next_command"].as_str().unwrap().contains("name=CYCLE_ACTIVITY.STALLS_L3_MISS"));
    assert_eq!([&diagnosis["topdown"], &diagnosis["memory"]["is_limit"]], [&Value::Null; 2]);
}

#[test]
fn our_own_output_reads_back_in_each_format() {
    let scratch = Scratch::with(&[]);
    for format in ["", "-x,", "-j", "-B -r 2"] {
        let stat = format!("stallscope stat {format} -e task-clock,duration_time -o log -- sleep 0.3");
        scratch.run(&format!("{stat} && stallscope diagnose -i log -o out.json")).expect(0, "");
        assert_eq!(scratch.json("out.json")["verdict"]["cause"], "waiting", "{}", scratch.read("log"));
    }
}

#[test]
fn real_logs_give_their_authors_conclusions() {
    let (Some(logs), scratch) = (in_corpus("statlogs"), Scratch::with(&[])) else { return };
    let diagnose = |file: &str, flags: &str| {
        scratch.run(&format!("stallscope diagnose -i {} {flags} -o out.json", logs.join(file).display())).expect(0, "");
        scratch.json("out.json")
    };
    let index = fs::read_to_string(logs.join("index.tsv")).unwrap();
    for file in index.lines().skip(1).filter_map(|row| row.split('\t').next()) {
        let expected = match file.trim_start_matches("human/").trim_end_matches(".txt") {
            "book-amd-pipeline-sha256" => "compute - medium",
            "denormal-assists" => "compute denormals medium",
            "skx-l3-miss-stalls" | "zen4-false-sharing-pipelinel2" => "memory - medium",
            _ => "inconclusive - low",
        };
        assert_eq!(verdict(&diagnose(file, "")), expected, "{file}");
    }
    let topdown = &diagnose("human/zen4-false-sharing-pipelinel2.txt", "--cpu-model zen4")["topdown"];
    assert_eq!(
        ["memory_bound", "core_bound"].map(|name| format!("{:.3}", topdown[name].as_f64().unwrap())),
        ["0.897", "0.048"]
    );
    assert_eq!(diagnose("human/skx-l3-miss-stalls.txt", "--cpu-model skylakex")["findings"][0]["share"], json!(0.6133));
    assert_eq!(diagnose("human/skl-code-layout-jump.txt", "--cpu-model skylake")["verdict"]["cause"], "frontend");
}

/// A recording from a CPU whose skid is unchecked, as if these shares had been counted beside it.
fn with_counters(name: &str, frontend: f64, wasted: f64, memory: f64) -> Report {
    let bytes =
        zstd::decode_all(File::open(in_project(&format!("tests/recordings/{name}.data.zst"))).unwrap()).unwrap();
    let mut recording = perf_data::read(Cursor::new(bytes)).unwrap();
    let backend = 0.9 - frontend - wasted;
    let metrics = [
        ("frontend_bound", frontend),
        ("bad_speculation", wasted),
        ("retiring", 0.1),
        ("backend_bound", backend),
        ("memory_bound", memory),
    ];
    recording.run.counters =
        Some(Counters { metrics: metrics.map(|(name, share)| (name.into(), share)).into(), ..Counters::default() });
    recording.run.machine.cpu.passed_skid_check = Some(false);
    stallscope_verdict::diagnose(&recording).into()
}

#[test]
fn counters_confirm_overrule_or_dispute_the_samples() {
    let outcome = |diagnosis: &Report| (diagnosis.verdict.cause, diagnosis.verdict.confidence);
    let confirmed = with_counters("scatter", 0.0, 0.0, 0.85);
    assert_eq!(outcome(&confirmed), (Cause::Memory, Confidence::High));
    assert!(confirmed.findings[0].evidence.concat().contains("85% of the issue slots wait for loads"));

    let overruled = with_counters("roots", 0.0, 0.0, 0.8);
    assert_eq!(outcome(&overruled), (Cause::Memory, Confidence::Medium));
    assert!(
        overruled.findings[0].location.line.is_some() && overruled.notes.concat().contains("alone point to compute"),
        "{overruled:#?}"
    );
    assert!(overruled.findings.iter().map(|finding| finding.share).sum::<f64>() <= 1.0);

    assert_eq!(outcome(&with_counters("scatter", 0.45, 0.2, 0.05)), (Cause::Memory, Confidence::Low));
    // Without stalls on stores, a busy back end does not rule memory out.
    assert_eq!(outcome(&with_counters("scatter", 0.0, 0.0, 0.05)), (Cause::Memory, Confidence::Medium));
    // To the counters, a shared line is memory and a spinning thread is work.
    assert_eq!(with_counters("bins", 0.0, 0.0, 0.85).verdict.cause, Cause::Sharing);
    assert_eq!(with_counters("ticket-ptrace", 0.0, 0.0, 0.0).verdict.cause, Cause::Locks);
}
