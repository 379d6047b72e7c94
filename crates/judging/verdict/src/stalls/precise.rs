//! Holds what was inferred against what the hardware measured: where loads found their data, and
//! which branches were mispredicted. The timer still says how much time goes where.

use std::collections::BTreeMap;

use stallscope_evidence::{DataAccess, Frame, Level, Recording};
use stallscope_machine::CoreModel;

use super::claims::Claims;
use crate::cause::Class;
use crate::points::Points;
use crate::significance::Precision;
use crate::sorting::grouped;
use crate::{Cause, Clue, Detail};

pub(super) fn correct(claims: &mut Claims) {
    let points = claims.points;
    let hardware = &points.recording.hardware;
    let with_levels =
        hardware.accesses.iter().filter(|access| access.level.is_some_and(|level| level != Level::PastL1));
    let accesses = grouped(with_levels.map(|access| (access.instruction, access)));
    let stalls = points.all.iter().enumerate().filter_map(|(index, point)| Some((points.stalled_at(point)?, index)));
    for (instruction, members) in grouped(stalls) {
        if let Some(accesses) = accesses.get(&instruction).filter(|all| Precision::Rough.is_met_by(all.len())) {
            judge_access(claims, &members, accesses);
        }
    }
    let records = branch_records(points.recording);
    for routine in &points.routines {
        let leaf =
            routine.points.first().and_then(|&point| points.recording.frames_of(points.all[point].sample.stack).next());
        if let Some(records) = leaf.and_then(|&leaf| records.get(&function_of(points.recording, leaf)?)) {
            judge_branches(claims, &routine.points, records);
        }
    }
}

fn cause_of(claims: &Claims, point: usize) -> Option<Cause> {
    claims.charges[point].map(|charge| charge.class.cause)
}

/// Returns the cycles that the access was measured to take, or else those that its level takes.
fn latency(access: &DataAccess, core: &CoreModel) -> f64 {
    let typical = match access.level {
        Some(Level::L1) | None => core.level1,
        Some(Level::L2) => core.level2,
        Some(level) if level < Level::Memory => core.level3,
        Some(_) => core.memory_ns * core.gigahertz,
    };
    access.latency.map_or(typical, f64::from)
}

fn judge_access(claims: &mut Claims, members: &[usize], accesses: &[&DataAccess]) {
    let core = claims.points.core;
    let latency = |access: &DataAccess| latency(access, &core);
    let all_cycles: f64 = accesses.iter().map(|access| latency(access)).sum();
    let share = |is_counted: fn(Level) -> bool| {
        accesses.iter().filter(|it| it.level.is_some_and(is_counted)).map(|it| latency(it)).sum::<f64>() / all_cycles
    };
    let far = share(|level| !matches!(level, Level::L1 | Level::L2));
    let shared = share(|level| level == Level::OtherCore);
    let is_revisable = |&point: &usize| {
        matches!(cause_of(claims, point), None | Some(Cause::Memory | Cause::Branches | Cause::Frontend))
    };
    let members = Vec::from_iter(members.iter().copied().filter(is_revisable));
    let by_level = grouped(accesses.iter().filter_map(|access| Some((access.level?, latency(access)))));
    let costliest = by_level.into_iter().max_by(|a, b| a.1.iter().sum::<f64>().total_cmp(&b.1.iter().sum()));
    let Some((level, costs)) = costliest else { return };
    let is_timed = accesses.iter().all(|access| access.latency.is_some());
    let (share, cycles) =
        (costs.len() as f64 / accesses.len() as f64, is_timed.then(|| costs.iter().sum::<f64>() / costs.len() as f64));
    let seen = |inferred: Option<Clue>| Clue::Served { share, level, cycles, inferred: inferred.map(Box::new) };

    if shared >= claims.policy.dominant {
        let clue = claims.clue(seen(None));
        return claims.charge_part(&members, 1.0, kind_of_sharing(claims.points, accesses), clue, true);
    }
    let is_cached = far < claims.policy.notable_share
        && Precision::Good.is_met_by(accesses.len())
        && claims.points.recording.hardware.samples_all_loads;
    let mut clues = BTreeMap::new();
    for point in members.into_iter().filter(|_| far >= claims.policy.mostly || is_cached) {
        let earlier = claims.charges[point].filter(|charge| charge.class.cause == Cause::Memory && !is_cached);
        // A line that is already on its way was asked for by the prefetcher.
        let detail = if level == Level::FillBuffer { Detail::Bandwidth } else { Detail::Latency };
        let class =
            earlier.map_or(if is_cached { Cause::Compute.into() } else { Class::from(detail) }, |charge| charge.class);
        let inferred = earlier.and_then(|charge| charge.clue);
        let clue = *clues
            .entry(inferred)
            .or_insert_with(|| claims.clue(seen(inferred.map(|clue| claims.clues[clue].clone()))));
        claims.charge(point, class, clue, true);
    }
}

/// True sharing if two threads use the same word of the most contended line.
fn kind_of_sharing(points: &Points, accesses: &[&DataAccess]) -> Detail {
    let recording = points.recording;
    let contended = accesses.iter().filter(|access| access.level == Some(Level::OtherCore));
    let lines = grouped(contended.map(|access| (access.address / points.core.line_bytes, ())));
    let line = lines.into_iter().max_by_key(|(_, hits)| hits.len()).map(|(line, _)| line);
    let on_line =
        recording.hardware.accesses.iter().filter(|access| Some(access.address / points.core.line_bytes) == line);
    let by_word = grouped(on_line.map(|access| (access.address, access.thread)));
    let is_disjoint = by_word.len() > 1 && by_word.values().all(|threads| threads.iter().all(|it| *it == threads[0]));
    if is_disjoint { Detail::False } else { Detail::True }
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

fn branch_records(recording: &Recording) -> BTreeMap<Frame, Records> {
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

fn judge_branches(claims: &mut Claims, members: &[usize], records: &Records) {
    let rate = records.mispredicted as f64 / records.taken as f64;
    // Records hold taken branches only, and about as many that fall through are mispredicted.
    let lost = rate * 2.0 * claims.points.core.mispredict;
    let block_cycles = if records.timed_runs > 0 {
        records.cycles as f64 / records.timed_runs as f64
    } else {
        lost + claims.policy.usual_block_cycles
    };
    for &point in members {
        claims.charges[point].take_if(|charge| charge.class.cause == Cause::Branches);
    }
    let open = claims.open(members);
    let due = (lost / block_cycles).min(claims.policy.most_mispredicted) * members.len() as f64;
    if due >= 1.0 {
        let clue = claims.clue(Clue::Mispredicts { share: rate });
        claims.charge_part(&open, (due / open.len().max(1) as f64).min(1.0), Cause::Branches, clue, true);
    }
}
