//! Replays the corpus in `tests/replay`, and holds every verdict against its label and its snapshot.
//!
//! After a change that is meant, `STALLSCOPE_UPDATE=1 cargo test --test verdicts` rewrites the snapshot. Read its diff.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use stallscope_evidence::Recording;
use stallscope_testkit::{Replay, Score, in_project, replay_corpus, standard_folder_in};
use stallscope_verdict::{Confidence, Diagnosis, diagnose};

const SNAPSHOT: &str = "tests/replay/verdicts.tsv";

static JUDGED: LazyLock<Vec<(Replay, Diagnosis)>> = LazyLock::new(|| {
    let with_diagnosis = |replay: Replay| (diagnose(&replay.recording), replay);
    replay_corpus().into_iter().map(with_diagnosis).map(|(diagnosis, replay)| (replay, diagnosis)).collect()
});

pub fn recording(name: &str) -> Recording {
    JUDGED.iter().find(|(replay, _)| replay.name == name).unwrap().0.recording.clone()
}

pub fn judged() -> &'static [(Replay, Diagnosis)] {
    &JUDGED
}

pub fn diagnoses() -> impl Iterator<Item = &'static Diagnosis> {
    JUDGED.iter().map(|(_, diagnosis)| diagnosis)
}

pub fn verdict_of(Diagnosis { verdict, .. }: &Diagnosis) -> String {
    verdict.cause.name().to_owned() + &verdict.detail.map(|detail| format!(":{}", detail.name())).unwrap_or_default()
}

fn row((replay, diagnosis): &(Replay, Diagnosis)) -> String {
    let place = diagnosis.leading().and_then(|finding| finding.places.first()).map(|place| place.location.to_string());
    let notable = diagnosis.findings.iter().filter(|finding| finding.share >= 0.05);
    let shares = Vec::from_iter(notable.map(|it| format!("{} {:.0}", it.cause.name(), 100.0 * it.share))).join(", ");
    let (name, confidence) = (&replay.name, diagnosis.verdict.confidence.name());
    format!("{name}\t{}\t{confidence}\t{}\t{shares}\n", verdict_of(diagnosis), place.unwrap_or("-".into()))
}

#[test]
fn every_verdict_place_and_share_is_as_in_the_snapshot() {
    let found =
        "recording\tverdict\tconfidence\tplace\tshares\n".to_owned() + &String::from_iter(JUDGED.iter().map(row));
    if std::env::var_os("STALLSCOPE_UPDATE").is_some() {
        fs::write(in_project(SNAPSHOT), &found).unwrap();
    }
    let kept = fs::read_to_string(in_project(SNAPSHOT)).unwrap();
    let only_in = |one: &str, other: &str, sign| {
        Vec::from_iter(one.lines().filter(|line| other.lines().all(|it| it != *line)).map(|it| format!("{it} {sign}")))
    };
    let mut changes = [only_in(&kept, &found, "(kept)"), only_in(&found, &kept, "(now)")].concat();
    changes.sort();
    assert!(changes.is_empty(), "{SNAPSHOT} differs:\n{}", changes.join("\n"));
}

#[test]
fn samples_give_every_label_and_proc_alone_is_never_wrong() {
    let mut scores = BTreeMap::<&str, Score>::new();
    for (replay, diagnosis) in JUDGED.iter() {
        let (verdict, is_high) = (verdict_of(diagnosis), diagnosis.verdict.confidence == Confidence::High);
        let mark = scores.entry(replay.source()).or_default().add(&replay.label, &verdict, is_high);
        assert!(mark == "ok" || (mark, replay.source()) == ("none", "proc"), "{}: {verdict}", replay.name);
    }
    for (source, score) in &scores {
        println!("{source}: {score}");
    }
    for score in [&scores["timer"], &scores["ptrace"]] {
        assert!(score.exact.of >= 40 && score.anything_but.of >= 10, "the corpus has shrunk: {score}");
        assert!(2 * score.high.of > score.exact.of + score.anything_but.of, "too few verdicts are high: {score}");
    }
}

#[test]
fn the_corpus_names_no_folder_of_the_machine_that_recorded_it() {
    for (replay, _) in JUDGED.iter() {
        let text = serde_json::to_string(&replay.recording).unwrap();
        for path in text.split(['"', ' ']).filter(|word| word.starts_with('/') && word[1..].contains('/')) {
            assert_eq!(standard_folder_in(path), Some(0), "{}: {path}", replay.name);
        }
    }
}
