//! Samples of known loops: how many arrive, and what they say of loads and branches.

use stallscope_collect::{Taken, precise_samplers, sample_own_work};
use stallscope_evidence::Level;
use stallscope_formulas::select;
use stallscope_pmu::{Host, Rate, Wish};
use stallscope_readings::Trial;

use crate::known_work::Work::{self, *};
use crate::known_work::for_a_while;
use crate::sampling::{branch_wish, sample};

const PERIOD: u64 = 1_000_003;
const REPEATS: u64 = 5;

pub(super) fn trials(host: &Host) -> Vec<Trial> {
    if host.cores().next().is_none() {
        return Vec::new();
    }
    let run = |wish: &Wish, work: Work| {
        let prepared = work.prepare();
        sample(host, wish, || _ = for_a_while(prepared))
    };
    let mut trials = Vec::new();
    let mut add = |feature: &str,
                   work: Work,
                   expected,
                   (taken, notes): &(Vec<Taken>, Vec<String>),
                   figure: fn(&[Taken]) -> Option<f64>| {
        let why = || notes.last().cloned().unwrap_or("no sample says".into());
        trials.push(Trial::new(feature, work.name(), expected, figure(taken).ok_or_else(why)));
    };

    let (events, rate) = (Vec::from_iter(host.event("instructions:u")), Some(Rate::Period(PERIOD)));
    let due = (2 * REPEATS * Counting.rounds() / PERIOD) as f64;
    let counted =
        sample(host, &Wish { events, rate, ..Wish::default() }, || (0..REPEATS).for_each(|_| Counting.prepare()()));
    add("samples of instructions", Counting, [due - 2.0, due + 2.0], &counted, |all| {
        (!all.is_empty()).then(|| all.iter().map(|taken| taken.addresses.len() as f64).sum())
    });

    let loads = run(&Wish { time: true, memory: true, ..Wish::default() }, Chasing);
    // Before Haswell, loads and stores can be sampled only on one and the same counter.
    add("least time on a counter, of record --mem's events", Chasing, [0.25, 1.0], &loads, least_coverage);
    add("share of sampled loads from beyond L2", Chasing, [0.3, 1.0], &loads, |all| {
        share(all.iter().flat_map(|taken| &taken.levels).map(|level| !matches!(level, Level::L1 | Level::L2)))
    });

    // Two in three of the taken branches close the loop, and half of the others are wrong guesses.
    let branches = run(&branch_wish(host), Guessing);
    add("least time on a counter, of record -b's events", Guessing, [0.95, 1.0], &branches, least_coverage);
    add("share of recorded branches mispredicted", Guessing, [0.1, 0.25], &branches, |all| {
        share(all.iter().flat_map(|taken| taken.mispredictions.iter().copied()))
    });

    let mut events = Vec::new();
    if select(&host.catalog, &["TopdownL1".into()])
        .is_ok_and(|it| host.schedule_samples(&it, false, &mut events).is_ok())
    {
        let shares = run(&Wish { events, ..Wish::default() }, Guessing);
        add("least time on a counter, of record -M TopdownL1's events", Guessing, [0.05, 1.0], &shares, least_coverage);
    }
    let samplers = precise_samplers(host);
    if !samplers.is_empty() {
        let taken = sample_own_work(&samplers, || _ = for_a_while(Guessing.prepare()))
            .map_or_else(|it| (Vec::new(), vec![it.to_string()]), |it| (it, Vec::new()));
        add("least time on a counter, of diagnose's precise events", Guessing, [0.25, 1.0], &taken, least_coverage);
    }
    trials
}

fn least_coverage(all: &[Taken]) -> Option<f64> {
    all.iter().filter_map(|taken| taken.coverage).reduce(f64::min)
}

fn share(marks: impl Iterator<Item = bool>) -> Option<f64> {
    let (marked, all) = marks.fold((0.0, 0.0), |(marked, all), mark| (marked + f64::from(mark), all + 1.0));
    (all > 0.0).then(|| marked / all)
}
