//! Scores verdicts on the labelled workloads, for each source of evidence.

use std::process::{Command, Stdio};

use serde_json::Value;
use stallscope_testkit::{Case, TABLES, cases, undisturbed};

#[derive(Default)]
struct Score {
    right: usize,
    inconclusive: usize,
    confusions: Vec<String>,
    confidently_wrong: usize,
    worst_steal: f64,
}

impl Score {
    fn add(&mut self, source: &str, case: &Case, (verdict, steal): (Value, f64)) {
        let [cause, detail, confidence] = ["cause", "detail", "confidence"].map(|field| verdict[field].as_str());
        let is_right = case.accepts(cause.unwrap_or("inconclusive"), detail);
        let [cause, detail, confidence] = [cause, detail, confidence].map(Option::unwrap_or_default);
        let (Case { source: name, mode, expected, .. }, found) = (case, format!("{cause}:{detail}"));
        let mark = if is_right {
            self.right += 1;
            "ok"
        } else if cause == "inconclusive" {
            self.inconclusive += 1;
            "none"
        } else {
            self.confidently_wrong += usize::from(confidence == "high");
            self.confusions.push(format!("{name} {mode}: {found} ({confidence}) for {expected}"));
            "WRONG"
        };
        self.worst_steal = self.worst_steal.max(steal);
        println!(
            "{mark:6}{source:7}{name:19}{mode:17}{expected:27}{found:27}{confidence:7}steal {:.0}%",
            100.0 * steal
        );
    }
}

fn verdict(source: &str, case: &Case) -> Value {
    let answer = case.folder().join("answer.json");
    let tool = [env!("CARGO_BIN_EXE_stallscope"), "diagnose", "--source", source, "-o", answer.to_str().unwrap()];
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

fn main() {
    let (scratch, mut scores) = (tempfile::tempdir().unwrap(), Vec::new());
    for (table, cases) in TABLES.map(|table| (table, cases(table, scratch.path()))) {
        for source in ["perf", "ptrace", "os"].into_iter().filter(|_| !cases.is_empty()) {
            let mut score = Score::default();
            cases.iter().for_each(|case| score.add(source, case, undisturbed(|| verdict(source, case))));
            scores.push((format!("{table}.tsv by {source}"), score));
        }
    }
    for (name, Score { right, inconclusive, confusions, confidently_wrong, worst_steal }) in scores {
        let (wrong, steal) = (confusions.len(), 100.0 * worst_steal);
        print!("{name}: {right} right, {inconclusive} inconclusive, {wrong} wrong ");
        println!("({confidently_wrong} at high confidence), steal up to {steal:.0}%");
        confusions.iter().for_each(|confusion| println!("  {confusion}"));
    }
    let peer = Command::new("perf").args(["stat", "--topdown", "true"]).output();
    let works = peer.is_ok_and(|output| output.status.success());
    println!(
        "perf stat --topdown: {}",
        if works { "works here; it names no verdict to score" } else { "no answer here" }
    );
}
