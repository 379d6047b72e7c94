//! `events`, with nothing fetched.

use serde_json::{Value, json};

use crate::support::Scratch;

fn answer(line: &str) -> String {
    let ran = Scratch::with(&[]).run(&format!("stallscope {line}"));
    ran.expect(0, "").stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn expect_all(line: &str, phrases: &[&str]) {
    let text = answer(line);
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{text}");
}

#[test]
fn encode_has_the_promised_fields_and_its_perf_string_decodes() {
    let encoded: Value =
        serde_json::from_str(&answer("events encode --cpu-model 06-3E OFFCORE_RESPONSE_0:ANY_IFETCH --format json"))
            .unwrap();
    let perf = "cpu/config=0x1b7,config1=0x10244,name=OFFCORE_RESPONSE_0.ANY_IFETCH/";
    let event = json!({
        "name": "OFFCORE_RESPONSE_0:ANY_IFETCH", "pmu": "cpu", "config": "0x1b7", "config1": "0x10244", "perfevtsel": "0x5301b7", "perf": perf,
    });
    assert_eq!((&encoded["schema"], &encoded["events"]), (&json!(1), &json!([event])));
    for code in [perf, "0x5301b7 0x10244", "r1b7 10244h"] {
        expect_all(
            &format!("events decode {code} --cpu-model ivytown"),
            &["event 0xb7", "ANY_IFETCH 0x244", "OFFCORE_RESPONSE_0:ALL_CODE_RD:ANY_RESPONSE"],
        );
    }
    expect_all("events encode --cpu-model skl MEM_LOAD_RETIRED.L3_MISS:ppu", &["name=MEM_LOAD_RETIRED.L3_MISS/upp"]);
    expect_all("events encode ivb_ep::MEM_UOPS_RETIRED:LOCK_LOADS", &["config 0x21d0"]);
}

#[test]
fn explain_says_why_an_event_is_absent_and_what_comes_closest() {
    expect_all(
        "events explain --cpu-model kabylake L1-dcache-store-misses",
        &[
            "maps it to no event on this PMU",
            "load-misses is L1D.REPLACEMENT (0x151)",
            "(0x82d0)",
            "Closest L2_RQSTS.ALL_RFO",
            "lines, not stores",
        ],
    );
    expect_all(
        "events explain --cpu-model core2 bus_utilization",
        &["BUS_TRANS_ANY.ALL_AGENTS * 2 / CPU_CLK_UNHALTED.BUS", "> 0.6"],
    );
    expect_all(
        "events explain --cpu-model icx BUS_TRANS_ANY.ALL_AGENTS",
        &["front-side bus is gone", "Closest memory_bandwidth."],
    );
    expect_all("events explain --cpu-model n1 bus_utilization", &["Closest memory_bandwidth_estimate."]);
    expect_all(
        "events explain --cpu-model spr L1-dcache-loads",
        &["Same as MEM_INST_RETIRED.ALL_LOADS", "Precise yes"],
    );
}

#[test]
fn list_takes_topics_and_words_and_marks_what_works() {
    let cache = answer("list cache --cpu-model zen4");
    assert!(
        cache.contains("l2_cache_req_stat.ic_dc_miss_in_l2")
            && cache.contains("l2_mpki")
            && !cache.contains("ex_ret_brn")
    );
    expect_all("events list DENORMAL microcode --cpu-model skylake", &["FP_ASSIST.ANY"]);
    let scratch = Scratch::with(&["refuse"]);
    assert!(scratch.run("./refuse perf stallscope list sw").stdout.contains("- alignment-faults"));
    assert!(scratch.run("stallscope list sw").stdout.contains("+ duration_time"));
}

#[test]
fn mistakes_get_the_nearest_name() {
    let scratch = Scratch::with(&[]);
    for (line, status, message) in [
        ("events list --cpu-model zenn4", 2, "did you mean `zen4`?"),
        ("events decode --cpu-model skl 530151", 2, "write 0x530151 if it is hexadecimal, or 0x816e7 if it is decimal"),
        ("events explain --cpu-model skl memory_bond", 2, "did you mean `memory_bound`?"),
        ("events list --cpu-model skl zzz", 1, "catalog fetch"),
        ("stat -M ipcc true", 2, "did you mean `ipc`?"),
        ("stat --metric 'a = b' --metric 'b = a' true", 2, "is circular: a uses b uses a"),
        ("stat --metric 'a = cyles' true", 2, "did you mean `cycles`?"),
    ] {
        scratch.run(&format!("stallscope {line}")).expect(status, message);
    }
}
