//! Holds what was inferred against where the hardware saw loads find their data.
//!
//! Such samples come at a steady rate however rare their loads are, and Intel's are of slow loads alone. So their shares
//! say where slow data comes from, and not whether it matters. Only their periods can show that: a sample stands for
//! that many loads, whose cycles can be held against those that the timer gives the instruction.

use std::collections::BTreeMap;

use stallscope_evidence::{DataAccess, Level, Recording, ThreadId};
use stallscope_machine::CoreModel;

use super::claims::Claims;
use crate::cause::Class;
use crate::order::{Groups, grouped, set_of};
use crate::significance::{Precision, UNSEEN};
use crate::{Cause, Clue, Detail};

/// A load, with the level and the cycles that we believe.
#[derive(Clone, Copy)]
struct Load<'a> {
    access: &'a DataAccess,
    level: Level,
    cycles: f64,
    /// False where the level is no more than a guess.
    is_clear: bool,
}

/// The sampled accesses to each line of each process.
struct Lines<'a> {
    recording: &'a Recording,
    line_bytes: u64,
    accesses: Groups<(u32, u64), &'a DataAccess>,
    /// The lines that several threads use, each with whether a store to it was sampled.
    common: BTreeMap<(u32, u64), bool>,
    has_several_threads: bool,
}

pub(super) fn correct(claims: &mut Claims) {
    let (points, recording) = (claims.points, claims.points.recording);
    // The level of a store says little, and its time nothing.
    let loads = recording.hardware.accesses.iter().filter(|access| !access.writes);
    let loads = grouped(loads.map(|access| (access.instruction, access)));
    if loads.is_empty() {
        return;
    }
    let lines = Lines::of(recording, points.core.line_bytes);
    let running_us: u64 = recording.ticks.iter().flat_map(|tick| &tick.slices).map(|slice| slice.running_us).sum();
    let cycles_per_point = running_us as f64 * 1e3 * points.core.gigahertz / points.all.len() as f64;
    let stalls = points.all.iter().enumerate().filter_map(|(index, point)| Some((points.stalled_at(point)?, index)));
    for (instruction, members) in grouped(stalls) {
        let Some(all) = loads.get(&instruction) else { continue };
        let updates = members.iter().any(|&point| points.all[point].stall.is_some_and(|stall| stall.updates));
        let (own, unclear): (Vec<_>, Vec<_>) =
            all.iter().map(|access| lines.load(access, updates, &points.core)).partition(|load| load.is_clear);
        if Precision::Rough.is_met_by(own.len()) && sampled(&unclear) < claims.policy.dominant * sampled(&own) {
            judge(claims, &members, [&own, &unclear], members.len() as f64 * cycles_per_point, &lines);
        }
    }
}

fn judge(claims: &mut Claims, members: &[usize], [loads, unclear]: [&[Load]; 2], timed_cycles: f64, lines: &Lines) {
    let policy = claims.policy;
    let far = Vec::from_iter(loads.iter().copied().filter(|load| !matches!(load.level, Level::L1 | Level::L2)));
    let shared = Vec::from_iter(far.iter().copied().filter(|load| load.level == Level::OtherCore));
    let explain = |some: &[Load], part: f64| {
        Precision::Rough.is_met_by(some.len()) && all_cycles(some).is_some_and(|cycles| cycles >= part * timed_cycles)
    };
    let (class, is_proven) = if sampled(&shared) >= policy.dominant * sampled(loads) {
        (Class::from(lines.kind_of_sharing(&shared)), explain(&shared, policy.dominant))
    } else if sampled(&far) >= policy.mostly * sampled(loads) {
        // A line that is already on its way was asked for by the prefetcher.
        let is_prefetched = costliest(loads) == Some(Level::FillBuffer);
        (Class::from(if is_prefetched { Detail::Bandwidth } else { Detail::Latency }), explain(&far, policy.mostly))
    } else {
        (Cause::Compute.into(), stays_in_cache(claims, loads, &[&far, unclear].concat(), timed_cycles))
    };

    let mut clues = BTreeMap::new();
    for &point in members {
        let earlier = claims.charges[point];
        let (class, inferred, sure) = match (earlier.map(|it| (it.class.cause, it.sure)), class.cause) {
            (Some((Cause::Memory, sure)), Cause::Memory) => {
                (earlier.map_or(class, |it| it.class), earlier.and_then(|it| it.clue), sure || is_proven)
            }
            // Which kind of slow load it waits for is a matter of shares.
            (Some((Cause::Memory, sure)), Cause::Sharing) => (class, None, sure && is_proven),
            (None | Some((Cause::Memory, false)), Cause::Compute) if is_proven => (class, None, true),
            (None | Some((Cause::Branches | Cause::Frontend, false)), Cause::Memory | Cause::Sharing) if is_proven => {
                (class, None, true)
            }
            _ => continue,
        };
        if class.cause == Cause::Compute && earlier.is_none() {
            claims.in_doubt[point] = false;
            continue;
        }
        let clue = *clues.entry(inferred).or_insert_with(|| {
            served(loads, inferred.map(|clue| claims.clues[clue].clone())).and_then(|clue| claims.clue(clue))
        });
        claims.charge(point, class, clue, sure);
    }
}

fn sampled(loads: &[Load]) -> f64 {
    loads.iter().map(|load| load.cycles).sum()
}

/// The cycles of all the loads that these stand for. Intel follows only some loads, so there it is a lower bound.
fn all_cycles(loads: &[Load]) -> Option<f64> {
    loads.iter().map(|load| Some(load.access.period? as f64 * load.cycles)).sum()
}

/// Whether a fair draw shows that misses cannot explain the time, not even with those that it would overlook by chance.
fn stays_in_cache(claims: &Claims, loads: &[Load], far: &[Load], timed_cycles: f64) -> bool {
    let core = claims.points.core;
    let longest_period = loads.iter().filter_map(|load| load.access.period).max();
    let overlooked = longest_period.map(|period| UNSEEN * period as f64 * core.memory_ns * core.gigahertz);
    let most = all_cycles(far).zip(overlooked).map(|(seen, overlooked)| seen + overlooked);
    claims.points.recording.hardware.samples_all_loads
        && most.is_some_and(|most| most < claims.policy.mostly * timed_cycles)
}

fn costliest(loads: &[Load]) -> Option<Level> {
    let by_level = grouped(loads.iter().map(|load| (load.level, load.cycles)));
    by_level.into_iter().max_by(|a, b| a.1.iter().sum::<f64>().total_cmp(&b.1.iter().sum())).map(|(level, _)| level)
}

fn served(loads: &[Load], inferred: Option<Clue>) -> Option<Clue> {
    let level = costliest(loads)?;
    let own = Vec::from_iter(loads.iter().filter(|load| load.level == level));
    let is_timed = own.iter().all(|load| load.access.latency.is_some());
    Some(Clue::Served {
        share: own.len() as f64 / loads.len() as f64,
        level,
        cycles: is_timed.then(|| own.iter().map(|load| load.cycles).sum::<f64>() / own.len() as f64),
        inferred: inferred.map(Box::new),
    })
}

impl<'a> Lines<'a> {
    fn of(recording: &'a Recording, line_bytes: u64) -> Self {
        let has_several_threads = recording.hardware.accesses.windows(2).any(|pair| pair[0].thread != pair[1].thread);
        let mut lines =
            Self { recording, line_bytes, accesses: Groups::default(), common: BTreeMap::new(), has_several_threads };
        lines.accesses = grouped(recording.hardware.accesses.iter().map(|access| (lines.key(access), access)));
        let common = lines.accesses.iter().filter(|(_, all)| all.iter().any(|other| other.thread != all[0].thread));
        lines.common = common.map(|(line, all)| (*line, all.iter().any(|access| access.writes))).collect();
        lines
    }

    fn key(&self, access: &DataAccess) -> (u32, u64) {
        (self.recording.threads[access.thread.index()].pid, access.address / self.line_bytes)
    }

    /// AMD reports a core's own changed line in L3 as another's, and Arm any line from a neighbour's cache. So a line is
    /// another core's only if two threads use it and one writes. `updates` is whether this load's value is written back.
    fn load(&self, access: &'a DataAccess, updates: bool, core: &CoreModel) -> Load<'a> {
        let is_contended = || self.common.get(&self.key(access)).is_some_and(|&is_written| is_written || updates);
        let (level, is_clear) = match access.level {
            // Threads may share so many lines, or processes a mapping, that no line is sampled in two of them.
            Some(Level::OtherCore) if !is_contended() => (Level::L3, !self.has_several_threads),
            None | Some(Level::PastL1) => (Level::Memory, false),
            Some(level) => (level, true),
        };
        let typical = match level {
            Level::L1 => core.level1,
            Level::L2 => core.level2,
            level if level < Level::Memory => core.level3,
            _ => core.memory_ns * core.gigahertz,
        };
        Load { access, level, cycles: access.latency.map_or(typical, f64::from), is_clear }
    }

    /// True sharing if two threads use the same word of the most contended line.
    fn kind_of_sharing(&self, shared: &[Load]) -> Detail {
        let lines = grouped(shared.iter().map(|load| (self.key(load.access), ())));
        let line = lines.into_iter().max_by_key(|(_, hits)| hits.len()).map(|(line, _)| &self.accesses[&line]);
        let by_word = grouped(line.into_iter().flatten().map(|access| (access.address, access.thread)));
        let is_private = |threads: &Vec<ThreadId>| set_of(threads).len() == 1;
        if by_word.len() > 1 && by_word.values().all(is_private) { Detail::False } else { Detail::True }
    }
}
