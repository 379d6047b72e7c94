//! Holds what was inferred against what the hardware measured: where loads found their data, and
//! which branches were mispredicted. The timer still says how much time goes where.

use std::collections::BTreeMap;

use stallscope_evidence::{DataAccess, Frame, Level, Recording};

use super::claims::Claims;
use super::footprint::LINE;
use crate::cause::Class;
use crate::sorting::grouped;
use crate::{Cause, Clue, Detail};

/// Of an instruction's accesses, to blame memory and to clear it.
const FEWEST_ACCESSES: [usize; 2] = [8, 40];
const FEWEST_BRANCHES: u64 = 200;
/// Records hold taken branches only, and about as many that fall through are mispredicted.
const CYCLES_PER_RECORDED_MISS: f64 = 2.0 * 15.0;

pub(super) fn correct(claims: &mut Claims) {
    let points = claims.points;
    let hardware = &points.recording.hardware;
    let with_levels =
        hardware.accesses.iter().filter(|access| access.level.is_some_and(|level| level != Level::PastL1));
    let accesses = grouped(with_levels.map(|access| (access.instruction, access)));
    let stalls = points.all.iter().enumerate().filter_map(|(index, point)| Some((points.stalled_at(point)?, index)));
    for (instruction, members) in grouped(stalls) {
        if let Some(accesses) = accesses.get(&instruction).filter(|all| all.len() >= FEWEST_ACCESSES[0]) {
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

fn latency(access: &DataAccess) -> f64 {
    let typical = match access.level {
        Some(Level::L1) | None => 5,
        Some(Level::L2) => 15,
        Some(level) if level < Level::Memory => 60,
        Some(_) => 250,
    };
    access.latency.unwrap_or(typical).into()
}

fn judge_access(claims: &mut Claims, members: &[usize], accesses: &[&DataAccess]) {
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

    if shared >= claims.policy.from_other_cores {
        let clue = claims.clue(seen(None));
        return claims.charge_part(&members, 1.0, kind_of_sharing(claims.points.recording, accesses), clue, true);
    }
    let is_cached = far < claims.policy.near_latency
        && accesses.len() >= FEWEST_ACCESSES[1]
        && claims.points.recording.hardware.samples_all_loads;
    let mut clues = BTreeMap::new();
    for point in members.into_iter().filter(|_| far >= 0.5 || is_cached) {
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
fn kind_of_sharing(recording: &Recording, accesses: &[&DataAccess]) -> Detail {
    let contended = accesses.iter().filter(|access| access.level == Some(Level::OtherCore));
    let lines = grouped(contended.map(|access| (access.address / LINE, ())));
    let line = lines.into_iter().max_by_key(|(_, hits)| hits.len()).map(|(line, _)| line);
    let on_line = recording.hardware.accesses.iter().filter(|access| Some(access.address / LINE) == line);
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
    all.retain(|_, sums| sums.taken >= FEWEST_BRANCHES);
    all
}

fn judge_branches(claims: &mut Claims, members: &[usize], records: &Records) {
    let rate = records.mispredicted as f64 / records.taken as f64;
    let lost = rate * CYCLES_PER_RECORDED_MISS;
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
