//! The share of system calls and the GB/s that `diagnose` reports, against what the program measures unwatched.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use stallscope_testkit::{TUNED, build, median, seconds_of, undisturbed};

/// The kernel counts system time by its clock ticks, so one run is off by a few points.
const ROUNDS: usize = 21;
const SOURCES: [&str; 2] = ["perf", "ptrace"];

fn diagnosis(source: &str, program: &Path, habit: &str) -> Value {
    let out = program.with_file_name("out.json");
    let mut diagnose = Command::new(env!("CARGO_BIN_EXE_stallscope"));
    seconds_of(diagnose.args(["diagnose", "--source", source, "-o"]).args([&out, program]).arg(habit));
    serde_json::from_slice(&std::fs::read(out).unwrap()).unwrap()
}

/// `round` gives the truth, and then each source's figure.
fn print_row(about: &str, round: impl Fn() -> [f64; 3]) {
    let (rounds, steals): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| undisturbed(&round)).unzip();
    let [truth, timer, ptrace] = [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
    let [timer, ptrace] = [timer, ptrace].map(|it| format!("{it:.1} ({:+.0}%)", 100.0 * (it / truth - 1.0)));
    println!("{about}: true {truth:.1}, timer {timer}, ptrace {ptrace}, steal {:.0}%", 100.0 * median(steals));
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let program = build("benches/habits.c", TUNED, scratch.path());
    let alone = |habit| seconds_of(Command::new(&program).arg(habit));
    for habit in ["few-calls", "many-calls"] {
        print_row(&format!("% of the time in system calls, {habit}"), || {
            let [timer, ptrace] = SOURCES.map(|source| {
                let diagnosis = diagnosis(source, &program, habit);
                let calls = diagnosis["findings"].as_array().unwrap().iter().find(|it| it["cause"] == "syscalls");
                calls.map_or(0.0, |finding| finding["share"].as_f64().unwrap())
            });
            [1.0 - alone("no-calls") / alone(habit), timer, ptrace].map(|share| 100.0 * share)
        });
    }
    print_row("GB/s, stream", || {
        let printed = Command::new(&program).arg("stream").output().unwrap().stdout;
        let [timer, ptrace] = SOURCES.map(|it| {
            diagnosis(it, &program, "stream")["memory"]["bandwidth"]["gb_per_second"].as_f64().unwrap_or(0.0)
        });
        [String::from_utf8_lossy(&printed).trim().parse().unwrap(), timer, ptrace]
    });
}
