//! Scores verdicts on the labelled workloads, for each source of evidence.
//!
//! With `STALLSCOPE_KEEP=FOLDER`, each run's recording is saved there, for the replay corpus or the `policy` benchmark.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use stallscope_testkit::{Case, Score, TABLES, cases, undisturbed};

/// Each source as `--source` has it, and as recordings are named.
const SOURCES: [(&str, &str); 3] = [("perf", "timer"), ("ptrace", "ptrace"), ("os", "proc")];

fn verdict((source, suffix): (&str, &str), case: &Case) -> Value {
    let answer = case.folder().join("answer.json");
    let kept = std::env::var_os("STALLSCOPE_KEEP").map(|folder| std::path::absolute(folder).unwrap());
    let kept: Option<PathBuf> = kept.map(|folder| folder.join(format!("{}.{suffix}.data", case.name())));
    let mut tool = vec![env!("CARGO_BIN_EXE_stallscope"), "diagnose", "--source", source];
    tool.extend(["-o", answer.to_str().unwrap()]);
    tool.extend(kept.iter().flat_map(|path| ["--save", path.to_str().unwrap()]));
    let output = if case.is_server {
        let (pid, finish) = case.serve();
        (Command::new("env").args(tool).args(["-p", &pid, "--duration", "2.5"]).output(), finish()).0
    } else {
        case.command(&tool).stdout(Stdio::null()).output()
    };
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&std::fs::read(answer).unwrap()).unwrap()["verdict"].take()
}

/// Prints a line for each case, and returns the summary.
fn score(source: (&str, &str), cases: &[Case]) -> String {
    let (mut score, mut confusions, mut worst_steal) = (Score::default(), String::new(), 0.0f64);
    for case in cases {
        let (verdict, steal) = undisturbed(|| verdict(source, case));
        let found = Vec::from_iter(["cause", "detail"].iter().filter_map(|field| verdict[field].as_str())).join(":");
        let (name, expected, confidence) = (case.name(), &case.expected.0, verdict["confidence"].as_str().unwrap());
        let mark = score.add(&case.expected, &found, confidence == "high");
        if mark == "WRONG" {
            confusions += &format!("\n  {name}: {found} ({confidence}) for {expected}");
        }
        worst_steal = worst_steal.max(steal);
        println!("{mark:6}{:7}{name:27}{expected:27}{found:27}{confidence:7}steal {:.0}%", source.1, 100.0 * steal);
    }
    format!("{score}; steal up to {:.0}%{confusions}", 100.0 * worst_steal)
}

fn main() {
    let (scratch, mut summaries) = (tempfile::tempdir().unwrap(), Vec::new());
    for (table, cases) in TABLES.map(|table| (table, cases(table, scratch.path()))) {
        for source in SOURCES.into_iter().filter(|_| !cases.is_empty()) {
            summaries.push(format!("{table}.tsv by {}: {}", source.1, score(source, &cases)));
        }
    }
    summaries.iter().for_each(|summary| println!("{summary}"));
    let peer = Command::new("perf").args(["stat", "--topdown", "true"]).output();
    let works = peer.is_ok_and(|output| output.status.success());
    println!(
        "perf stat --topdown: {}",
        if works { "works here; it names no verdict to score" } else { "no answer here" }
    );
}
