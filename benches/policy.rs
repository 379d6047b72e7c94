//! Moves each value of the policy by 30% either way over the replay corpus, and lists the verdicts that flip.
//!
//!     cargo bench --bench policy [-- FOLDER...]
//!
//! A folder adds the recordings that the accuracy benchmark kept in it.

use std::path::Path;

use stallscope_testkit::{Replay, replay_corpus, replays_in};
use stallscope_verdict::study::Study;
use stallscope_verdict::{Cause, Confidence, Diagnosis, Policy};

const FACTORS: [f64; 2] = [0.7, 1.3];
/// A share that moves by more than this for one value's sake falls off a cliff.
const CLIFF: f64 = 0.25;

#[derive(Default)]
struct Effect {
    /// This is whether anything at all in any diagnosis differs.
    is_felt: bool,
    largest_move: f64,
    flips: Vec<String>,
    flips_at_high: usize,
}

fn share(diagnosis: &Diagnosis, cause: Cause) -> f64 {
    diagnosis.findings.iter().find(|finding| finding.cause == cause).map_or(0.0, |finding| finding.share)
}

fn add_effects(effects: &mut [Effect], replay: &Replay) {
    let study = Study::of(&replay.recording);
    let (usual, confidence) = (study.judge_under(&Policy::USUAL), study.diagnosis().verdict.confidence);
    let in_full = format!("{usual:?}");
    for (name, effect) in Policy::NAMES.iter().zip(effects) {
        for factor in FACTORS {
            let other = study.judge_under(&Policy::USUAL.moved(|its| if its == *name { factor } else { 1.0 }));
            let moved = Cause::ALL.iter().map(|&it| (share(&other, it) - share(&usual, it)).abs()).fold(0.0, f64::max);
            effect.is_felt |= format!("{other:?}") != in_full;
            effect.largest_move = effect.largest_move.max(moved);
            let (from, to, flips) =
                (usual.verdict.cause.name(), other.verdict.cause.name(), usual.verdict.cause != other.verdict.cause);
            effect.flips_at_high += usize::from(flips && confidence == Confidence::High);
            if flips || moved > CLIFF {
                let (case, level, points) = (&replay.name, confidence.name(), 100.0 * moved);
                let verdict = if flips { format!("{from} ({level}) becomes {to}") } else { format!("{from} stays") };
                effect.flips.push(format!("x{factor} {case}: {verdict}, a share moves by {points:.0} points"));
            }
        }
    }
}

fn main() {
    let folders = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
    let replays = Vec::from_iter(replay_corpus().into_iter().chain(folders.flat_map(|it| replays_in(Path::new(&it)))));
    let mut effects = Vec::from_iter(Policy::NAMES.iter().map(|_| Effect::default()));
    replays.iter().for_each(|replay| add_effects(&mut effects, replay));

    let named = || Policy::NAMES.iter().zip(&effects);
    for (name, effect) in named().filter(|(_, effect)| effect.is_felt) {
        println!("{name:26}moves a share by up to {:.0} points", 100.0 * effect.largest_move);
        effect.flips.iter().for_each(|flip| println!("    {flip}"));
    }
    let idle = Vec::from_iter(named().filter(|(_, effect)| !effect.is_felt).map(|(name, _)| *name));
    println!("\nFelt in no recording: {}", idle.join(", "));
    let sum = |of: fn(&Effect) -> usize| effects.iter().map(of).sum::<usize>();
    println!(
        "\n{} values over {} recordings: {} idle, {} flips or cliffs, and {} flips of a verdict that had high confidence",
        effects.len(),
        replays.len(),
        idle.len(),
        sum(|it| it.flips.len()),
        sum(|it| it.flips_at_high)
    );
}
