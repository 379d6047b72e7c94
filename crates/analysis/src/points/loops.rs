//! A sampled loop, and where each sample says its accesses are going.

use stallscope_code::{Cycle, Flow, Function, Kind, Motion, Snapshot};
use stallscope_evidence::{Frame, ModuleId};

use super::Point;

/// An unrolled loop has many accesses to each array; this many are enough to find them all.
const MOST_WALKERS: usize = 24;
/// With fewer samples no speed can be measured.
const FEWEST_POINTS: usize = 12;

pub(crate) struct Loop {
    /// In order of time.
    pub points: Vec<usize>,
    /// The way round through its most sampled instruction.
    pub cycle: Cycle,
    pub walkers: Vec<Walker>,
    /// The most iterations that it was seen to make in one go.
    pub trips: Option<u64>,
    /// Its calls, as they appear in the stacks of their callees.
    pub calls: Vec<Frame>,
    pub has_indirect_call: bool,
    pub has_floats: bool,
}

/// An access that moves through memory, or keeps writing one place.
pub(crate) struct Walker {
    pub site: usize,
    pub motion: Motion,
    /// Bytes from one iteration to the next.
    pub stride: Option<u64>,
    pub size: u16,
    pub stores: bool,
}

/// The samples at one instruction, and the way round through it.
pub(super) struct Visit<'a> {
    pub cycle: Cycle,
    pub snapshots: &'a [(usize, Snapshot<'a>)],
}

impl Loop {
    /// `visits` is not empty.
    pub(super) fn read(module: ModuleId, function: &Function, visits: &[Visit], id: usize, all: &mut [Point]) -> Self {
        let hottest = visits.iter().max_by_key(|visit| visit.snapshots.len()).unwrap_or(&visits[0]);
        let mut points: Vec<usize> = visits.iter().flat_map(|visit| visit.snapshots).map(|(point, _)| *point).collect();
        points.sort_unstable();
        let walkers = if points.len() < FEWEST_POINTS { Vec::new() } else { walkers(function, hottest) };

        for visit in visits {
            for (point, snapshot) in visit.snapshots {
                all[*point].looped = Some(id);
                if !walkers.is_empty() {
                    let ahead = snapshot.addresses_ahead(function, &visit.cycle, 1);
                    let of = |walker: &Walker| {
                        ahead.iter().find(|(site, _)| *site == walker.site).map(|(_, address)| *address)
                    };
                    all[*point].ahead = walkers.iter().map(of).collect();
                }
            }
        }
        let body = || hottest.cycle.path.iter().map(|&index| &function.instructions[index]);
        Self {
            points,
            walkers,
            trips: trips(function, hottest),
            calls: body()
                .filter(|instruction| instruction.is_call())
                .map(|call| Frame { module, address: call.end().wrapping_sub(1) })
                .collect(),
            has_indirect_call: body().any(|instruction| instruction.flow == Flow::IndirectCall),
            has_floats: body().any(|instruction| matches!(instruction.kind, Kind::FloatAdd | Kind::FloatMultiply)),
            cycle: hottest.cycle.clone(),
        }
    }
}

fn walkers(function: &Function, visit: &Visit) -> Vec<Walker> {
    let two_laps = visit.snapshots[visit.snapshots.len() / 2].1.addresses_ahead(function, &visit.cycle, 2);
    let all = visit.cycle.accesses.iter().filter_map(|&(site, motion)| {
        let access = function.instructions[site].access.filter(|access| access.stores || motion != Motion::Fixed)?;
        let mut addresses = two_laps.iter().filter(|(index, _)| *index == site).map(|(_, address)| *address);
        let stride = match motion {
            Motion::Stride(bytes) => Some(bytes.unsigned_abs()),
            // Arithmetic such as an index wrapped by a mask is replayed, and gives a small step.
            Motion::Regular | Motion::Irregular => {
                addresses.next().zip(addresses.next()).map(|(first, second)| first.abs_diff(second))
            }
            Motion::Fixed => None,
        };
        let stride = stride.filter(|&bytes| bytes > 0 && (motion != Motion::Irregular || bytes <= 64));
        Some(Walker { site, motion, stride, size: access.size, stores: access.stores })
    });
    let all: Vec<Walker> = all.collect();
    let step = all.len().div_ceil(MOST_WALKERS).max(1);
    all.into_iter().step_by(step).collect()
}

fn trips(function: &Function, visit: &Visit) -> Option<u64> {
    let snapshots = || visit.snapshots.iter().map(|(_, snapshot)| snapshot);
    let to_bound = snapshots().filter_map(|snapshot| snapshot.trips_left(function, &visit.cycle)).max();
    let ranges = visit.cycle.counters.iter().filter_map(|&(counter, step)| {
        let values = || snapshots().filter_map(|snapshot| snapshot.registers.get(counter));
        (values().max()? - values().min()?).checked_div(step.unsigned_abs())
    });
    ranges.chain(to_bound).min().filter(|_| visit.snapshots.len() >= FEWEST_POINTS / 2)
}
