//! Scores verdicts on the labelled workloads, for each source that takes samples.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use stallscope_testkit::{Case, TUNED, build, build_workloads, cases, start_service, undisturbed};

const SERVICES: [(&str, &str, &str); 4] = [
    ("lock", "slow", "locks"),
    ("lock", "cured", "!locks"),
    ("dependency", "slow", "waiting:network"),
    ("dependency", "cured", "!waiting"),
];

#[derive(Default)]
struct Score {
    right: usize,
    wrong: usize,
    confidently_wrong: usize,
    worst_steal: f64,
}

impl Score {
    fn add(&mut self, source: &str, case: &Case, (verdict, steal): (Value, f64)) {
        let [cause, detail, confidence] = ["cause", "detail", "confidence"].map(|field| verdict[field].as_str());
        let is_right = case.accepts(cause.unwrap_or("inconclusive"), detail);
        self.right += usize::from(is_right);
        self.wrong += usize::from(!is_right);
        self.confidently_wrong += usize::from(!is_right && confidence == Some("high"));
        self.worst_steal = self.worst_steal.max(steal);
        let [cause, detail, confidence] = [cause, detail, confidence].map(Option::unwrap_or_default);
        let (mark, found) = (if is_right { "ok" } else { "WRONG" }, format!("{cause}:{detail}"));
        let Case { source: name, mode, expected } = case;
        println!("{mark:6}{source:7}{name:21}{mode:6}{expected:27}{found:27}{confidence:7}steal {:.0}%", 100.0 * steal);
    }
}

fn verdict(source: &str, folder: &Path, subject: &[&str]) -> Value {
    let mut diagnose = Command::new(env!("CARGO_BIN_EXE_stallscope"));
    diagnose.args(["diagnose", "--source", source, "-o", "answer.json"]).args(subject).current_dir(folder);
    let output = diagnose.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&std::fs::read(folder.join("answer.json")).unwrap()).unwrap()["verdict"].take()
}

fn main() {
    let (scratch, cases) = (tempfile::tempdir().unwrap(), cases());
    let folder = scratch.path();
    let (programs, service) = (build_workloads(&cases, TUNED, folder), build("workloads/service.c", TUNED, folder));
    let scores = ["perf", "ptrace"].map(|source| {
        let mut score = Score::default();
        for case in &cases {
            let subject = ["--", programs[&case.source].to_str().unwrap(), &case.mode];
            score.add(source, case, undisturbed(|| verdict(source, folder, &subject)));
        }
        for (flaw, mode, expected) in SERVICES {
            let watch = || {
                let (pid, finish) = start_service(&service, mode, flaw);
                (verdict(source, folder, &["-p", &pid, "--duration", "2.5"]), finish()).0
            };
            let case = Case { source: format!("service.c {flaw}"), mode: mode.into(), expected: expected.into() };
            score.add(source, &case, undisturbed(watch));
        }
        (source, score)
    });
    for (source, Score { right, wrong, confidently_wrong, worst_steal }) in scores {
        let (all, steal) = (right + wrong, 100.0 * worst_steal);
        println!(
            "{source}: {right} of {all} right, {confidently_wrong} wrong at high confidence, steal up to {steal:.0}%"
        );
    }
    let peer = Command::new("perf").args(["stat", "--topdown", "true"]).output();
    let works = peer.is_ok_and(|output| output.status.success());
    println!(
        "perf stat --topdown: {}",
        if works { "works here; it names no verdict to score" } else { "no answer here" }
    );
}
