//! Proves each workload's label: removing that one cause must make it faster, and a decoy not.

use std::process::ExitCode;

use stallscope_testkit::{Case, TABLES, cases, median, seconds_of, undisturbed};

const LEAST_CURE: f64 = 1.3;
const PAIRS: usize = 3;

fn holds(slow: &Case) -> bool {
    let (mut cured, is_decoy) = (slow.clone(), slow.source.starts_with("decoy"));
    cured.mode = slow.mode.replace("slow", "cured");
    let seconds = |case: &Case| if case.is_server { case.serve().1() } else { seconds_of(&mut case.command(&[])) };
    let (gain, steal) = undisturbed(|| median((0..PAIRS).map(|_| seconds(slow) / seconds(&cured))));
    let holds = (gain >= LEAST_CURE) != is_decoy;
    let (mark, kind) = (if holds { "ok" } else { "UNPROVEN" }, if is_decoy { "decoy" } else { "" });
    let Case { source, mode, .. } = slow;
    println!("{mark:9}{source:19}{mode:16}{gain:7.2} times as fast when cured {kind:7}steal {:.0}%", 100.0 * steal);
    holds
}

fn main() -> ExitCode {
    let scratch = tempfile::tempdir().unwrap();
    let all = TABLES.map(|table| cases(table, scratch.path())).concat();
    let unproven = all.iter().filter(|case| case.mode.starts_with("slow") && !holds(case)).count();
    if unproven == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
