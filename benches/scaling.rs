//! Scores `scale` on programs with a planted flaw, and holds its predicted gain against the cure's.

use std::process::Command;

use serde_json::Value;
use stallscope_testkit::{build, in_project, is_installed, undisturbed};

const FLAWS: [&str; 6] = ["serial", "imbalance", "locks", "sharing", "overhead", "extra-work"];

fn scale(source: &str, words: &[&str]) -> (Value, f64) {
    undisturbed(|| {
        let mut scale = Command::new(env!("CARGO_BIN_EXE_stallscope"));
        let output = scale
            .args(["scale", "--format", "json", "--budget", "8s", "--source", source, "--"])
            .args(words)
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    })
}

fn main() {
    let (scratch, source) =
        (tempfile::tempdir().unwrap(), std::env::args().skip(1).find(|word| !word.starts_with('-')));
    let mut programs = vec![
        ("libgomp", build("workloads/teams.c", "-O2 -g -fopenmp", scratch.path()), &FLAWS[..], "100"),
        ("Rust", build("workloads/crews.rs", "", scratch.path()), &FLAWS[..3], "{n}"),
    ];
    if is_installed("clang") {
        let (mut clang, program) = (Command::new("clang"), scratch.path().join("llvm"));
        assert!(
            clang
                .args(["-O2", "-g", "-fopenmp", "-o"])
                .arg(&program)
                .arg(in_project("workloads/teams.c"))
                .status()
                .unwrap()
                .success()
        );
        programs.push(("libomp", program, &FLAWS, "100"));
    }
    let (mut right, mut all) = (0, 0);
    for (runtime, program, flaws, last) in &programs {
        for flaw in *flaws {
            let [(slow, steal), (cured, more)] = ["slow", "cured"]
                .map(|mode| scale(source.as_deref().unwrap_or("perf"), &[program.to_str().unwrap(), mode, flaw, last]));
            let causes = [&slow, &cured].map(|it| it["verdict"]["cause"].as_str().unwrap());
            let [before, after] =
                [&slow, &cured].map(|it| it["points"].as_array().unwrap().last().unwrap()["seconds"].as_f64().unwrap());
            let (predicted, real) = (slow["best_fix"]["gain"].as_f64().unwrap_or(f64::NAN), before / after);
            (right, all) = (right + usize::from(causes[0] == *flaw) + usize::from(causes[1] == "none"), all + 2);
            println!(
                "{runtime:8}{flaw:11} gives {:13}cured {:13}gain {predicted:5.2} predicted, {real:5.2} real ({:+.0}%), steal {:.0}%",
                causes[0],
                causes[1],
                100.0 * (predicted / real - 1.0),
                100.0 * steal.max(more)
            );
        }
    }
    println!("{right} of {all} right");
}
