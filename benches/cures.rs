//! Proves each workload's label: removing that one cause must make it faster, and a decoy not.

use std::process::{Command, ExitCode};

use stallscope_testkit::{TUNED, build, build_workloads, cases, median, seconds_of, start_service, undisturbed};

const LEAST_CURE: f64 = 1.3;
const PAIRS: usize = 3;

fn holds(name: &str, is_decoy: bool, mut seconds: impl FnMut(&str) -> f64) -> bool {
    let (gain, steal) = undisturbed(|| median((0..PAIRS).map(|_| seconds("slow") / seconds("cured"))));
    let holds = (gain >= LEAST_CURE) != is_decoy;
    let (mark, kind) = (if holds { "ok" } else { "UNPROVEN" }, if is_decoy { "decoy" } else { "" });
    println!("{mark:9}{name:22}{gain:6.2} times as fast when cured {kind:7}steal {:.0}%", 100.0 * steal);
    holds
}

fn main() -> ExitCode {
    let (scratch, cases) = (tempfile::tempdir().unwrap(), cases());
    let programs = build_workloads(&cases, TUNED, scratch.path());
    let mut all_hold = true;
    for case in cases.iter().filter(|case| case.mode == "slow") {
        let run = |mode: &str| seconds_of(Command::new(&programs[&case.source]).arg(mode).current_dir(&scratch));
        all_hold &= holds(&case.source, case.source.starts_with("decoy"), run);
    }
    let service = build("workloads/service.c", TUNED, scratch.path());
    for flaw in ["lock", "dependency"] {
        all_hold &= holds(&format!("service.c {flaw}"), false, |mode| start_service(&service, mode, flaw).1());
    }
    if all_hold { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
