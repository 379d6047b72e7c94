//! Holds the stand-in's drivers to the answers of real ones, as `doctor --report` kept them in `tests/reports`.

use serde_json::Value;
use stallscope_event_syntax::TracefsGap;
use stallscope_pmu::Host;
use stallscope_testkit::{FakeRoot, in_project};

use crate::drivers::{Arm, Driver, GOLDEN_COVE, ICE_LAKE, IVY_BRIDGE, Intel, SKYLAKE, ZEN_4};
use crate::stand_in::{Behaviour, StandIn};

/// The rules are the model's. How many counters there are, and whether the host shows top-down, is the machine's.
fn driver_for(model: &str, report: &Value) -> Driver {
    let answers = report["answers"].as_array().unwrap();
    let runs = |question: String| answers.iter().any(|it| it["question"] == question && it["answer"] == "runs");
    let general = (4..=9).take_while(|count| runs(format!("{{{count}*branches}}"))).last().unwrap_or(0);
    let has_shares = report["files"]["sys/bus/event_source/devices/cpu/events/topdown-retiring"].is_string();
    let has_slots = runs("r400".into());
    let intel = |rules: Intel| {
        Driver::Intel(Intel {
            general,
            has_slots: has_slots && rules.has_slots,
            slot_shares: if has_shares { rules.slot_shares } else { 0 },
            ..rules
        })
    };
    match model {
        "ivybridge" | "ivytown" => intel(IVY_BRIDGE),
        "haswell" | "haswellx" => {
            intel(Intel { constraints: &[(0x48..=0x48, Some(1), 0x4), (0xcd..=0xd3, None, 0xf)], ..IVY_BRIDGE })
        }
        "skylake" | "skylakex" | "cascadelake" => intel(SKYLAKE),
        "icelake" | "icelakex" | "tigerlake" => intel(ICE_LAKE),
        "sapphirerapids" | "emeraldrapids" => intel(GOLDEN_COVE),
        "zen4" | "zen5" => Driver::Amd(ZEN_4),
        _ if model.starts_with("neoverse") => Driver::Arm(Arm { takes_pmu_in_config: true }),
        _ => panic!("drivers.rs needs the rules of {model}"),
    }
}

#[test]
fn the_stand_in_answers_as_each_real_driver_did() {
    let (mut differences, mut asked) = (Vec::new(), 0);
    for path in std::fs::read_dir(in_project("tests/reports")).unwrap().map(|entry| entry.unwrap().path()) {
        let report: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let files = report["files"].as_object().unwrap().iter();
        let root = files.fold(FakeRoot::empty(), |root, (path, text)| root.file(path, text.as_str().unwrap()));
        let host_with = |driver| {
            Host::new(StandIn::new(Behaviour { driver, ..Behaviour::default() }), root.path(), || {
                Err(TracefsGap::Unmounted)
            })
        };
        let host = host_with(Some(driver_for(&host_with(None).catalog.model().name, &report)));
        for kept in report["answers"].as_array().unwrap() {
            let (question, real) = (kept["question"].as_str().unwrap(), kept["answer"].as_str().unwrap());
            let ours = host.answer(question).unwrap_or_default();
            differences
                .extend((ours != real).then(|| format!("{:?}, {question}: {ours}, not {real}", path.file_name())));
            asked += 1;
        }
    }
    assert!(differences.is_empty() && asked > 150, "of {asked}:\n{}", differences.join("\n"));
}
