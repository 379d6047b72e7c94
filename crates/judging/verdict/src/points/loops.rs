//! A sampled loop, and where each sample says its accesses are going.

use std::collections::BTreeSet;

use stallscope_disasm::{Cycle, Flow, Function, Kind, Motion, Timing, Vectors};
use stallscope_evidence::{Frame, ModuleId};
use stallscope_machine::CoreModel;

use super::blocked::{self, Blocked};
use super::walker::{Visit, Walker};
use super::{Point, runs};
use crate::significance::Precision;

const MOST_WALKERS: usize = 24;

pub(crate) struct Loop {
    /// In order of time.
    pub points: Vec<usize>,
    /// The way round through its most sampled instruction.
    pub cycle: Cycle,
    pub timing: Timing,
    pub walkers: Vec<Walker>,
    /// The most iterations that it was seen to make in one go.
    pub trips: Option<u64>,
    /// Its calls, as they appear in the stacks of their callees.
    pub calls: Vec<Frame>,
    /// The cycles that an iteration needs if all is predicted and cached, averaged over its ways round.
    pub needed_cycles: f64,
    /// The share of its threads' time that it takes while it is running, the rest being in inner
    /// loops and calls.
    pub occupancy: f64,
    pub has_indirect_call: bool,
    pub has_floats: bool,
    /// In one iteration.
    pub flops: u32,
    pub vectors: Option<Vectors>,
    /// These loads wait for a recent store.
    pub blocked: Vec<(usize, Blocked)>,
    /// These instructions access memory, on any of its ways round.
    pub accesses: BTreeSet<Frame>,
}

impl Loop {
    /// `visits` is not empty.
    pub(super) fn read(
        module: ModuleId,
        function: &Function,
        visits: &[Visit],
        id: usize,
        all: &mut [Point],
        core: &CoreModel,
    ) -> Self {
        let hottest = visits.iter().max_by_key(|visit| visit.snapshots.len()).unwrap_or(&visits[0]);
        let mut points: Vec<usize> = visits.iter().flat_map(|visit| visit.snapshots).map(|(point, _)| *point).collect();
        points.sort_unstable();
        let mut walkers =
            if !Precision::Rough.is_met_by(points.len()) { Vec::new() } else { walkers(module, function, hottest) };

        for visit in visits {
            for (point, snapshot) in visit.snapshots {
                all[*point].looped = Some(id);
                if !walkers.is_empty() {
                    let ahead = snapshot.addresses_ahead(function, &visit.cycle, 1);
                    let of = |walker: &Walker| {
                        ahead.iter().find(|(site, _)| *site == walker.sites[0]).map(|(_, address)| *address)
                    };
                    all[*point].ahead = walkers.iter().map(of).collect();
                }
            }
        }
        for (column, walker) in walkers.iter_mut().enumerate() {
            walker.outer_stride = runs::outer_stride(function, visits, walker, column, all);
        }
        let body = || hottest.cycle.path.iter().map(|&index| &function.instructions[index]);
        let needs = |visit: &Visit| {
            let timing = Timing::of(function, &visit.cycle, core);
            // Code with choices in it fills about half of the core, even if they are predicted.
            timing.fewest_cycles().max(2.0 * timing.issue) * visit.snapshots.len() as f64
        };
        let stays = |&&point: &&usize| all[point].next_of_thread.is_none_or(|next| points.binary_search(&next).is_ok());
        let (sites, has_walkers) = (visits.iter().flat_map(|visit| &visit.cycle.accesses), !walkers.is_empty());
        Self {
            needed_cycles: visits.iter().map(needs).sum::<f64>() / points.len() as f64,
            occupancy: points.iter().filter(stays).count() as f64 / points.len() as f64,
            points,
            walkers,
            trips: trips(function, hottest),
            calls: body()
                .filter(|instruction| instruction.is_call())
                .map(|call| Frame { module, address: call.end().wrapping_sub(1) })
                .collect(),
            has_indirect_call: body().any(|instruction| instruction.flow == Flow::IndirectCall),
            has_floats: body().any(|instruction| matches!(instruction.kind, Kind::FloatAdd | Kind::FloatMultiply)),
            flops: body().map(|instruction| u32::from(instruction.flops)).sum(),
            vectors: function
                .vectors_in(&hottest.cycle)
                .filter(|it| matches!(it, Vectors::Used { .. }) || !blocked::feeds_itself(function, hottest)),
            blocked: if has_walkers { blocked::in_loop(function, hottest) } else { Vec::new() },
            accesses: sites.map(|(site, _)| Frame { module, address: function.instructions[*site].address }).collect(),
            cycle: hottest.cycle.clone(),
            timing: Timing::of(function, &hottest.cycle, core),
        }
    }
}

/// The ways round a loop with several arms may start at different instructions. Unlike an inner
/// and an outer loop, they step the same counter.
pub(super) fn merge_arms<'a>(by_head: impl Iterator<Item = Vec<Visit<'a>>>) -> Vec<Vec<Visit<'a>>> {
    const NEAREST: usize = 8;
    let mut merged: Vec<Vec<Visit>> = Vec::new();
    for visits in by_head {
        let own = &visits[0].cycle;
        let is_same_loop = |others: &&mut Vec<Visit>| {
            let other = &others[0].cycle;
            own.counters.iter().any(|counter| other.counters.contains(counter))
                && own.path.iter().any(|index| other.path.contains(index))
        };
        match merged.iter_mut().rev().take(NEAREST).find(is_same_loop) {
            Some(others) => others.extend(visits),
            None => merged.push(visits),
        }
    }
    merged
}

fn walkers(module: ModuleId, function: &Function, visit: &Visit) -> Vec<Walker> {
    let two_laps: Vec<_> = visit.probes().map(|snapshot| snapshot.addresses_ahead(function, &visit.cycle, 2)).collect();
    let all = visit.cycle.accesses.iter().filter_map(|&(site, motion)| {
        let access = function.instructions[site].access.filter(|access| access.stores || motion != Motion::Fixed)?;
        let mut steps = two_laps.iter().filter_map(|laps| {
            let mut addresses = laps.iter().filter(|(index, _)| *index == site).map(|(_, address)| *address);
            Some(addresses.next()?.abs_diff(addresses.next()?))
        });
        let stride = match motion {
            Motion::Stride(bytes) => Some(bytes.unsigned_abs()),

            // Arithmetic such as an index wrapped by a mask may still give the same step every time.
            Motion::Regular | Motion::Irregular => steps.next().filter(|&first| steps.all(|step| step == first)),
            Motion::Fixed => None,
        };
        let stride = stride.filter(|&bytes| bytes > 0);
        let instruction = Frame { module, address: function.instructions[site].address };
        Some(Walker {
            sites: vec![site],
            instruction,
            motion,
            stride,
            outer_stride: None,
            size: access.size,
            stores: access.stores,
        })
    });
    let address_of = |walker: &Walker| {
        two_laps.first()?.iter().find(|(site, _)| *site == walker.sites[0]).map(|(_, address)| *address)
    };
    let mut walkers: Vec<Walker> = Vec::new();
    for walker in all {
        let is_original = |other: &&mut Walker| {
            let distance = address_of(other).zip(address_of(&walker)).map(|(first, second)| first.abs_diff(second));
            (other.stride, other.stores) == (walker.stride, walker.stores)
                && distance.zip(walker.stride).is_some_and(|(distance, stride)| distance < stride)
        };
        if let Some(original) = walkers.iter_mut().find(is_original) {
            original.sites.extend(walker.sites);
        } else if walkers.len() < MOST_WALKERS {
            walkers.push(walker);
        }
    }
    walkers
}

fn trips(function: &Function, visit: &Visit) -> Option<u64> {
    let snapshots = || visit.snapshots.iter().map(|(_, snapshot)| snapshot);
    let to_bound = snapshots().filter_map(|snapshot| snapshot.trips_left(function, &visit.cycle)).max();
    let ranges = visit.cycle.counters.iter().filter_map(|&(counter, step)| {
        let values = || snapshots().filter_map(|snapshot| snapshot.registers.get(counter));
        (values().max()? - values().min()?).checked_div(step.unsigned_abs())
    });
    ranges.chain(to_bound).min().filter(|_| Precision::Least.is_met_by(visit.snapshots.len()))
}
