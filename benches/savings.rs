//! Holds the predicted saving of each workload's verdict against what its cure saves.

use std::process::Stdio;

use serde_json::Value;
use stallscope_testkit::{Case, TABLES, cases, median, seconds_of, undisturbed};

const PAIRS: usize = 3;
/// A prediction is near if the truth is this close to its range.
const NEAR: f64 = 0.1;

/// Returns the error of the range's middle, and how far outside the range the truth lies.
fn errors(slow: &Case) -> Option<[f64; 2]> {
    let (answer, cured) = (slow.folder().join("answer.json"), {
        let mut it = slow.clone();
        it.mode = slow.mode.replace("slow", "cured");
        it
    });
    let ((diagnosis, saved), steal) = undisturbed(|| {
        let mut diagnose =
            slow.command(&[env!("CARGO_BIN_EXE_stallscope"), "diagnose", "-o", answer.to_str().unwrap()]);
        assert!(diagnose.stdout(Stdio::null()).output().unwrap().status.success());
        let saved = (0..PAIRS).map(|_| 1.0 - seconds_of(&mut cured.command(&[])) / seconds_of(&mut slow.command(&[])));
        (serde_json::from_slice::<Value>(&std::fs::read(&answer).unwrap()).unwrap(), median(saved))
    });
    let finding = diagnosis["findings"].as_array()?.iter().find(|it| it["cause"] == diagnosis["verdict"]["cause"])?;
    let (low, high) = (finding["saving"]["low"].as_f64()?, finding["saving"]["high"].as_f64()?);
    let (cause, share, outside) =
        (finding["cause"].as_str()?, finding["share"].as_f64()?, (low - saved).max(saved - high).max(0.0));
    let mark = if outside > NEAR { "OFF" } else { "ok" };
    println!(
        "{mark:4}{:28}{cause:12}{share:.2}  predicted {low:.2} to {high:.2}, saved {saved:.2}  steal {:.0}%",
        slow.name(),
        100.0 * steal
    );
    Some([(low.midpoint(high) - saved).abs(), outside])
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    for table in TABLES {
        let all = cases(table, scratch.path());
        let with_cure = Vec::from_iter(
            all.iter().filter(|it| it.mode.starts_with("slow") && !it.source.starts_with("decoy") && !it.is_server),
        );
        let errors = Vec::from_iter(with_cure.iter().filter_map(|case| errors(case)));
        let [inside, near] = [0.0, NEAR].map(|most| errors.iter().filter(|[_, outside]| *outside <= most).count());
        if !errors.is_empty() {
            let typical = 100.0 * median(errors.iter().map(|[error, _]| *error));
            println!(
                "{table}.tsv: of {}, {inside} in the range and {near} within 10 points of it; the middle is off by a median of {typical:.0} points",
                with_cure.len()
            );
        }
    }
}
