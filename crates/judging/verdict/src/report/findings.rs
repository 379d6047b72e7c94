//! One finding for each cause, with the places where its time goes.

use std::collections::BTreeMap;

use stallscope_evidence::Source;

use super::{Facts, advice, wording};
use crate::cause::Class;
use crate::counters::{self, Agreement};
use crate::places::{self, Found};
use crate::sorting::grouped;
use crate::stalls::Charge;
use crate::units::{count, percent};
use crate::{Basis, Cause, Detail, Finding, Place};

pub(crate) const SMALLEST_FINDING: f64 = 0.01;
const MOST_PLACES: usize = 3;
/// A place after the first is listed if it has this much of the run.
const SMALLEST_PLACE: f64 = 0.03;
/// A callee with less of a place than this is given with its own share.
const WHOLE_PLACE: f64 = 0.9;

pub(super) fn gather(facts: Facts) -> Vec<Finding> {
    let by_cause = grouped(facts.ledger.entries.iter().map(|(&charge, &share)| (charge.class.cause, (charge, share))));
    let mut findings: Vec<Finding> =
        by_cause.into_iter().filter_map(|(cause, charges)| finding(facts, cause, &charges)).collect();
    findings.sort_by(|a, b| b.share.total_cmp(&a.share));
    findings
}

fn finding(facts: Facts, cause: Cause, charges: &[(Charge, f64)]) -> Option<Finding> {
    // Rounded down, so that the shares still sum to at most 1.
    let share = (charges.iter().map(|(_, share)| share).sum::<f64>() * 1e4 - 1e-3).floor() / 1e4;
    let detail = heaviest(charges.iter().map(|(charge, share)| (charge.class.detail, *share)))
        .filter(|_| share >= SMALLEST_FINDING)?;
    let class = Class { cause, detail };
    let (mut places, functions) = places(facts, charges, detail);
    places.iter_mut().for_each(|place| place.share = place.share.min(share));
    let is_flat = functions >= 20 && places.first().is_some_and(|place| place.share < 0.15 * share);
    let spread = is_flat.then(|| format!("It is spread thinly over {}.", count(functions, "function")));
    let counted = facts.recording.run.counters.as_ref().and_then(|counters| counters::evidence(counters, cause));
    let background = spread
        .into_iter()
        .chain(counted)
        .chain(wording::background(facts, class, functions))
        .reduce(|first, second| format!("{first} {second}"));
    let from_samples = cause.is_inside_the_core() && detail != Some(Detail::Capacity)
        || matches!(
            cause,
            Cause::Locks
                | Cause::Serial
                | Cause::Imbalance
                | Cause::Communication
                | Cause::PageFaults
                | Cause::Syscalls
        ) && !places.is_empty();
    let is_measured = |charge: &Charge| charge.clue.is_some_and(|clue| facts.running.measured.contains(&clue));
    let measured: f64 = charges.iter().filter(|(charge, _)| is_measured(charge)).map(|(_, share)| share).sum();
    Some(Finding {
        cause,
        detail,
        share,
        basis: match facts.agreement {
            _ if !from_samples && !matches!(facts.recording.run.source, Source::File(_)) => Basis::Os,
            _ if measured > share / 2.0 => Basis::PreciseSamples,
            Agreement::Overruled(_) if cause.is_inside_the_core() => Basis::Counters,
            _ => basis_of(facts.recording.run.source),
        },
        location: places.first().map(|place| place.location.clone()).unwrap_or_default(),
        evidence: places.iter().map(Place::sentence).chain(background.clone()).collect(),
        advice: places
            .first()
            .and_then(|place| advice::for_installed_code(cause, &place.location))
            .unwrap_or_else(|| advice::advise(facts, class)),
        summary: wording::summary(facts, class, share),
        background,
        places,
    })
}

pub(super) fn basis_of(source: Source) -> Basis {
    match source {
        Source::File(sampled) if sampled.is_exact => Basis::PreciseSamples,
        Source::Perf { .. } | Source::File(_) => Basis::TimerSamples,
        Source::Ptrace => Basis::PtraceSamples,
        Source::Os => Basis::Os,
    }
}

/// The largest places, and how many there are in all.
fn places(facts: Facts, charges: &[(Charge, f64)], detail: Option<Detail>) -> (Vec<Place>, usize) {
    let located = charges.iter().filter_map(|&(charge, share)| {
        let found = places::locate(facts.recording, charge.site?)?;
        Some((found.group.clone(), (found, charge, share)))
    });
    let mut groups: Vec<(f64, Vec<_>)> =
        grouped(located).into_values().map(|sites| (sites.iter().map(|(.., share)| share).sum(), sites)).collect();
    groups.sort_by(|a, b| b.0.total_cmp(&a.0));
    let all = groups.len();
    let listed = groups
        .into_iter()
        .take(MOST_PLACES)
        .enumerate()
        .filter(|(rank, (share, _))| *rank == 0 || *share >= SMALLEST_PLACE);
    (listed.filter_map(|(_, (share, sites))| place(facts, share, &sites, detail)).collect(), all)
}

/// A function, at its most costly line.
fn place(facts: Facts, share: f64, sites: &[(Found, Charge, f64)], detail: Option<Detail>) -> Option<Place> {
    let line = heaviest(sites.iter().map(|(found, _, share)| ((&found.location.file, found.location.line), *share)))?;
    let on_line = || sites.iter().filter(|(found, ..)| (&found.location.file, found.location.line) == line);
    let offset = heaviest(on_line().map(|(found, _, share)| (found.location.offset, *share)))?;
    let (found, ..) = on_line().find(|(found, ..)| found.location.offset == offset)?;
    // A clue of another kind would be shown as the evidence for a summary that it speaks against.
    let is_alike = |charge: &Charge| charge.class.detail == detail;
    let has_alike = sites.iter().any(|(_, charge, _)| is_alike(charge));
    let telling = sites.iter().filter(|(_, charge, _)| is_alike(charge) || !has_alike);
    let clue =
        heaviest(telling.map(|(_, charge, share)| (charge.clue, *share)))?.map(|it| facts.running.clues[it].clone());
    let through = heaviest(on_line().map(|(found, _, share)| (&found.through, *share)))?;
    let own: f64 = sites.iter().filter(|(found, ..)| found.through == *through).map(|(.., share)| share).sum();
    let callee = through.as_ref().map(|callee| match own >= WHOLE_PLACE * share {
        true => format!("in {callee}"),
        false => format!("{} of the time in {callee}", percent(own)),
    });
    let clue = match (clue, callee) {
        (Some(clue), Some(callee)) if own < WHOLE_PLACE * share => Some(format!("{clue}; {callee}")),
        (Some(clue), Some(callee)) => Some(format!("{callee}, {clue}")),
        (clue, callee) => clue.or(callee),
    };
    Some(Place { location: found.location.clone(), share, clue })
}

pub(crate) fn heaviest<K: Ord>(weighted: impl Iterator<Item = (K, f64)>) -> Option<K> {
    let mut totals = BTreeMap::new();
    for (key, weight) in weighted {
        *totals.entry(key).or_insert(0.0) += weight;
    }
    totals.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}
