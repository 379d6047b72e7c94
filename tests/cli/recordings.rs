//! Judges recorded evidence, exactly. `tests/recordings/expected.tsv` says what each must give.

use std::fs::{self, File};
use std::io::Cursor;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stallscope_evidence::{Code, Obstacle, Recording};
use stallscope_profile::perf_data::{self, ReadError};
use stallscope_testkit::{in_project, is_installed};
use stallscope_verdict::{Cause, Confidence};
use stallscope_views::Report;

use crate::support::{Scratch, all_sources, sampling_sources};

fn bytes_of(name: &str) -> Vec<u8> {
    zstd::decode_all(File::open(in_project(&format!("tests/recordings/{name}.data.zst"))).unwrap()).unwrap()
}

fn recording(name: &str) -> Recording {
    perf_data::read(Cursor::new(bytes_of(name))).unwrap()
}

fn diagnose(recording: &Recording) -> Report {
    stallscope_verdict::diagnose(recording).into()
}

#[test]
fn every_recording_gets_its_verdict_place_and_evidence() {
    let table = fs::read_to_string(in_project("tests/recordings/expected.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert_eq!(rows.len() + 1, fs::read_dir(in_project("tests/recordings")).unwrap().count());
    for row in rows {
        let diagnosis = diagnose(&recording(row[0]));
        let (verdict, leading) = (&diagnosis.verdict, diagnosis.leading().unwrap());
        let detail = verdict.detail.map(|detail| format!(":{}", detail.name())).unwrap_or_default();
        let found =
            [&format!("{}{detail}", verdict.cause.name()), verdict.confidence.name(), &leading.location.to_string()];
        assert_eq!(found, row[1..4], "{}", row[0]);
        assert!(row[4..].iter().all(|words| leading.evidence.concat().contains(words)), "{row:?}: {leading:?}");
        assert!(diagnosis.findings.iter().map(|finding| finding.share).sum::<f64>() <= 1.0 + 1e-9, "{}", row[0]);
        assert!(diagnosis.findings.is_sorted_by(|a, b| a.share >= b.share), "{}", row[0]);
        assert_eq!(diagnosis.memory.is_limit == Some(true), verdict.cause == Cause::Memory, "{}", row[0]);
    }
}

#[test]
fn an_unchecked_cpu_caps_a_verdict_from_addresses() {
    let mut recording = recording("scatter");
    assert_eq!(diagnose(&recording).verdict.confidence, Confidence::High);
    recording.run.machine.cpu.model = Some(0xff);
    let verdict = diagnose(&recording).verdict;
    assert_eq!((verdict.cause, verdict.confidence), (Cause::Memory, Confidence::Medium));
}

#[test]
fn phases_get_a_finding_each() {
    let diagnosis = diagnose(&recording("phases"));
    let large = diagnosis.findings.iter().filter(|finding| finding.share > 0.15).map(|finding| finding.cause);
    assert_eq!(large.collect::<Vec<_>>(), [Cause::Memory, Cause::Compute]);
}

#[test]
fn the_text_fits_one_screen() {
    for name in ["scatter", "phases", "sprawl", "service-lock"] {
        let text = anstream::adapter::strip_str(&stallscope_views::text(&diagnose(&recording(name)))).to_string();
        assert!(text.lines().count() <= 24 && text.lines().all(|line| line.chars().count() <= 100), "{text}");
    }
}

#[test]
fn hostile_names_stay_text() {
    let mut recording = recording("scatter");
    let hostile = "=cmd(\"x\"),\n\x1b[2J";
    for frame in recording.modules.iter_mut().flat_map(|module| module.source.values_mut().flatten()) {
        frame.function = Some(hostile.into());
    }
    let diagnosis = diagnose(&recording);
    let (text, csv) = (stallscope_views::text(&diagnosis), stallscope_views::csv(&diagnosis));
    assert!(text.contains("=cmd") && !text.contains("\x1b[2J"), "{text}");
    assert!(csv.contains(",\"'=cmd(\"\"x\"\"),") && csv.lines().count() == 1 + diagnosis.findings.len(), "{csv}");
    let json: serde_json::Value = serde_json::from_str(&stallscope_views::json(&diagnosis)).unwrap();
    assert_eq!(json["findings"][0]["location"]["function"], hostile);
}

#[test]
fn a_saved_run_gives_the_same_answer_with_the_binary_gone() {
    let scratch = Scratch::with(&["busy"]);
    for source in all_sources() {
        let save = format!("cp busy gone; stallscope diagnose --source {source} --save run -o live.json -- ./gone 0.3");
        scratch.run(&save).expect(0, "");
        assert_eq!(scratch.run("rm gone; stallscope diagnose -i run --format json").stdout, scratch.read("live.json"));
    }
}

#[test]
fn perf_reads_a_saved_run_with_its_stacks() {
    let scratch = Scratch::with(&["busy"]);
    let Some(source) = sampling_sources().pop().filter(|_| is_installed("perf")) else { return };
    scratch.run(&format!("stallscope diagnose --source {source} --save run -o out.json -- ./busy 0.5")).expect(0, "");
    let script = scratch.run("perf script -i run -F comm,ip,sym").stdout;
    let samples: Vec<&str> = script.split("\n\n").filter(|sample| !sample.trim().is_empty()).collect();
    assert_eq!(scratch.json("out.json")["run"]["samples"], samples.len());
    let whole = samples.iter().filter(|sample| sample.contains("divide_a_lot") && sample.contains(" main\n"));
    assert!(whole.count() * 2 > samples.len(), "{script}");
}

#[test]
fn a_later_format_asks_for_an_upgrade() {
    let mut bytes = bytes_of("polling-os");
    let section = bytes.windows(12).rposition(|window| window == b"stallscope\0\0").unwrap();
    bytes[section + 12] = 9;
    assert!(matches!(perf_data::read(Cursor::new(bytes)), Err(ReadError::NewerVersion(9))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_refused_or_unharmed(at: prop::sample::Index, flip in 1..=255u8) {
        let mut bytes = bytes_of("polling-os");
        let at = at.index(bytes.len());
        prop_assert!(perf_data::read(Cursor::new(&bytes[..at])).is_err());
        bytes[at] ^= flip;
        if let Ok(read) = perf_data::read(Cursor::new(bytes)) {
            prop_assert_eq!(read, recording("polling-os"));
        }
    }

    #[test]
    fn any_code_and_registers_give_shares_that_add_up(
        name in prop::sample::select(&["scatter", "roots", "bins", "sorting", "arm64-known"][..]),
        noise in prop::collection::vec(prop_oneof![any::<u64>(), Just(0), Just(u64::MAX)], 40),
        period in 2..40usize,
    ) {
        let (mut recording, mut noise) = (recording(name), noise.into_iter().cycle());
        for Code(bytes) in recording.modules.iter_mut().flat_map(|module| module.code.values_mut()) {
            bytes.iter_mut().step_by(period * 3).for_each(|byte| *byte = noise.next().unwrap() as u8);
        }
        let registers = recording.samples.iter_mut().flat_map(|sample| &mut sample.registers);
        registers.step_by(period).for_each(|register| *register = noise.next().unwrap());
        let shares: f64 = diagnose(&recording).findings.iter().map(|finding| finding.share).sum();
        prop_assert!((0.5..1.0 + 1e-9).contains(&shares), "{shares}");
    }
}

#[test]
fn no_size_is_given_that_the_program_had_no_memory_for() {
    let mut recording = recording("scatter");
    let evidence = |recording: &Recording| diagnose(recording).leading().unwrap().evidence[0].clone();
    assert!(evidence(&recording).contains("MB of the global"));
    recording.run.limits.peak_resident_bytes = 2 << 20;
    assert!(
        evidence(&recording).ends_with(" in the global `histogram`")
            && diagnose(&recording).memory.working_sets.is_empty()
    );
}

#[test]
fn the_sentences_of_format_1_and_the_values_of_format_2_read_alike() {
    let [old, new] = ["ticket-ptrace", "format-2-ptrace"].map(recording);
    assert!(matches!(old.run.source_reason, Some(Obstacle::Worded(_))), "{:?}", old.run.source_reason);
    assert!(matches!(new.run.source_reason, Some(Obstacle::NotChosen { .. })), "{:?}", new.run.source_reason);
    assert!(new.run.machine.core().clock_is_measured && !old.run.machine.core().clock_is_measured);
    for recording in [old, new] {
        assert!(diagnose(&recording).run.method.ends_with("ptrace samples, because --source ptrace was given."));
    }
}

#[test]
fn a_new_recording_saves_its_gaps_as_values() {
    let scratch = Scratch::with(&[]);
    let ran = scratch.run("stallscope diagnose --source os --delay 5s --save run -- true");
    ran.expect(0, "The delay was not over");
    let run = perf_data::read(File::open(scratch.path("run")).unwrap()).unwrap().run;
    let saved = serde_json::json!([run.source_reason, run.notes]);
    assert_eq!(saved, serde_json::json!([{"not_chosen": {"source_name": "os"}}, ["delay_not_over"]]));
}
