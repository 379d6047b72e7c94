//! Adds the mispredictions that the hardware recorded to those that were inferred.
//!
//! Records hold taken branches only, so a wrong guess at a loop's exit is in none. They can therefore show that time goes
//! to branches, and never that it does not.

use std::collections::BTreeMap;

use stallscope_evidence::{Frame, Recording};

use super::claims::Claims;
use crate::significance::Precision;
use crate::{Cause, Clue};

pub(super) fn correct(claims: &mut Claims) {
    let points = claims.points;
    let records = by_function(points.recording);
    for routine in &points.routines {
        let leaf =
            routine.points.first().and_then(|&point| points.recording.frames_of(points.all[point].sample.stack).next());
        if let Some(records) = leaf.and_then(|&leaf| records.get(&function_of(points.recording, leaf)?)) {
            judge(claims, &routine.points, records);
        }
    }
}

#[derive(Default)]
struct Records {
    taken: u64,
    mispredicted: u64,
    timed_runs: u64,
    cycles: u64,
}

fn function_of(recording: &Recording, frame: Frame) -> Option<Frame> {
    recording.module(frame.module).code_at(frame.address).map(|(address, _)| Frame { address, ..frame })
}

fn by_function(recording: &Recording) -> BTreeMap<Frame, Records> {
    let mut all = BTreeMap::<Frame, Records>::new();
    for edge in &recording.hardware.edges {
        if let Some((function, mispredicted)) = function_of(recording, edge.from).zip(edge.mispredicted) {
            let sums = all.entry(function).or_default();
            sums.taken = sums.taken.saturating_add(edge.taken);
            sums.mispredicted = sums.mispredicted.saturating_add(mispredicted);
        }
    }
    for block in &recording.hardware.blocks {
        if let Some((sums, cycles)) =
            function_of(recording, block.start).and_then(|it| all.get_mut(&it)).zip(block.cycles)
        {
            (sums.timed_runs, sums.cycles) =
                (sums.timed_runs.saturating_add(block.runs), sums.cycles.saturating_add(cycles));
        }
    }
    all.retain(|_, sums| sums.taken >= Precision::Fine.samples() as u64);
    all
}

fn judge(claims: &mut Claims, members: &[usize], records: &Records) {
    // Without their cycles, a few mispredictions may be all of the time or none of it.
    if records.cycles == 0 {
        return;
    }
    let rate = records.mispredicted as f64 / records.taken as f64;
    let lost = rate * claims.points.core.mispredict * records.timed_runs as f64 / records.cycles as f64;
    let due = lost.min(claims.policy.most_mispredicted) * members.len() as f64;
    let is_inferred =
        |point: &usize| claims.charges[*point].is_some_and(|charge| charge.class.cause == Cause::Branches);
    let (inferred, open) = (Vec::from_iter(members.iter().copied().filter(is_inferred)), claims.open(members));
    // About as many branches that fall through are mispredicted, so half of the time is enough to confirm it all.
    if due >= claims.policy.mostly * inferred.len().max(2) as f64 {
        let clue = claims.clue(Clue::Mispredicts { share: rate });
        claims.charge_part(&inferred, 1.0, Cause::Branches, clue, true);
        let more = (due - inferred.len() as f64) / open.len().max(1) as f64;
        claims.charge_part(&open, more.clamp(0.0, 1.0), Cause::Branches, clue, true);
    }
}
