//! How far apart the runs of an inner loop start.
//!
//! A loop over a column or a block starts again thousands of times between two samples. Its addresses then move
//! at the outer loop's pace, which also covers all that the inner one skips.

use stallscope_disasm::{Function, Motion, Snapshot};

use super::Point;
use super::walker::{Visit, Walker};
use crate::significance::Precision;
use crate::sorting::median;

/// So many of the pairs of samples that are closest in time are used, since most of those lie in one sweep.
const CLOSEST_PAIRS: usize = 40;

/// The bytes from the start of one run of the walker in `column` to the next. None if samples show too few runs.
pub(super) fn outer_stride(
    function: &Function,
    visits: &[Visit],
    walker: &Walker,
    column: usize,
    all: &[Point],
) -> Option<u64> {
    let Motion::Stride(stride) = walker.motion else { return None };
    let of_counter = |counter: (usize, i64)| {
        let starts = visits.iter().flat_map(|visit| {
            visit.snapshots.iter().filter_map(move |(point, snapshot)| {
                let lap = lap_at(function, visit, snapshot, counter, walker.sites[0])?;
                let start = (*all[*point].ahead.get(column)?)?.wrapping_sub(lap.wrapping_mul(stride) as u64);
                Some((all[*point].sample.thread, all[*point].sample.time_ns, start))
            })
        });
        let mut starts = Vec::from_iter(starts);
        starts.sort_unstable();
        let pairs = starts.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let mut steps = Vec::from_iter(pairs.map(|pair| (pair[1].1 - pair[0].1, pair[1].2.abs_diff(pair[0].2))));
        steps.retain(|(_, step)| *step > 0);
        steps.sort_unstable();
        common_step(&Vec::from_iter(steps.into_iter().take(CLOSEST_PAIRS).map(|(_, step)| step)))
    };
    visits[0].cycle.counters.iter().filter_map(|&counter| of_counter(counter)).max()
}

/// The iteration in which `site` runs next, give or take a constant, if the counter starts afresh in each run.
fn lap_at(
    function: &Function,
    visit: &Visit,
    snapshot: &Snapshot,
    (counter, step): (usize, i64),
    site: usize,
) -> Option<i64> {
    let path = &visit.cycle.path;
    let onward = path.iter().cycle().skip(path.iter().position(|&index| index == snapshot.next)?).take(path.len());
    let moves_first = onward.take_while(|&&index| index != site).any(|&it| function.instructions[it].changes(counter));
    let value = *snapshot.registers.get(counter)?;
    // A counter that is a pointer says where it is in its run by its distance from the end.
    let is_pointer = value >> 32 != 0;
    let lap = if is_pointer {
        -(snapshot.trips_left(function, &visit.cycle)? as i64)
    } else {
        (value as i64).checked_div(step)?
    };
    Some(lap + i64::from(moves_first))
}

/// What most of the steps are multiples of. Two random multiples of a number have it as their greatest divisor
/// six times in ten.
fn common_step(steps: &[u64]) -> Option<u64> {
    let divisors = steps.iter().zip(steps.iter().skip(steps.len() / 2)).map(|(&a, &b)| greatest_divisor(a, b));
    let fits = |step: u64| steps.iter().filter(|&&it| it % step == 0).count() * 4 >= steps.len() * 3;
    let typical = median(divisors.collect()).filter(|_| Precision::Rough.is_met_by(steps.len()))?;
    (1..=4).filter(|parts| typical % parts == 0).map(|parts| typical / parts).find(|&step| fits(step))
}

fn greatest_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outer_stride_is_found_despite_a_few_jumps_to_other_blocks() {
        let step = |i: u64| if i.is_multiple_of(9) { 77_777 * i + 8 } else { 192_000 * (3 + i * i % 23) };
        assert_eq!(common_step(&Vec::from_iter((0..40).map(step))), Some(192_000));
        assert_eq!(common_step(&[4096; 3]), None, "too few runs");
    }
}
