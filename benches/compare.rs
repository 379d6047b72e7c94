//! How often `compare` claims a difference where there is none, and finds a planted 5%.

use std::process::Command;

use serde_json::Value;
use stallscope_testkit::{build, undisturbed};

const TRIES: usize = 20;

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let program = build("workloads/teams.c", "-O2 -fopenmp", scratch.path());
    let line = |size: u32| format!("OMP_NUM_THREADS=1 {} cured locks {size}", program.display());
    for (title, size) in [("itself", 20), ("5% more work", 21)] {
        let claims = |_| {
            let mut compare = Command::new(env!("CARGO_BIN_EXE_stallscope"));
            let output = compare.args(["compare", "--format", "json", &line(20), &line(size)]).output().unwrap();
            let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
            let measures = answer["measures"].as_array().unwrap();
            [measures[0]["differs"] == true, measures.iter().any(|it| it["differs"] == true)]
        };
        let (all, steal) = undisturbed(|| Vec::from_iter((0..TRIES).map(claims)));
        let [in_time, in_any] = [0, 1].map(|which| all.iter().filter(|claims| claims[which]).count());
        println!(
            "against {title}: time differs in {in_time} of {TRIES}, any measure in {in_any}; steal {:.0}%",
            100.0 * steal
        );
    }
}
