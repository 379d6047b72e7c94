//! How often `tune` claims a gain on a program that has none, and what it finds on one that has.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use stallscope_testkit::{build, undisturbed};

const TRIES: usize = 20;
/// Its verdict suggests several settings. It drops them before it starts the work, so none can have any effect.
const DEAF: &str = "exec env -i \"$0\" \"$@\"";

fn tune(wrapper: &[&str], program: &Path) -> Value {
    let mut tune = Command::new(env!("CARGO_BIN_EXE_stallscope"));
    let output =
        tune.args(["tune", "--budget", "8s", "--format", "json", "--"]).args(wrapper).arg(program).arg("4").output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let program = build("tests/programs/tunable.c", "-O2 -g", scratch.path());
    for (title, wrapper, tries) in
        [("deaf to all settings", &["sh", "-c", DEAF][..], TRIES), ("with a gain", &[], TRIES / 4)]
    {
        let (answers, steal) = undisturbed(|| Vec::from_iter((0..tries).map(|_| tune(wrapper, &program))));
        let gains =
            Vec::from_iter(answers.iter().filter_map(|it| it["best"]["speedup"].as_f64()).map(|it| format!("{it:.2}")));
        let settings = answers[0]["trials"].as_array().unwrap().len();
        println!(
            "{title}, {settings} trials each: a gain in {} of {tries} {gains:?}; steal {:.0}%",
            gains.len(),
            100.0 * steal
        );
    }
}
