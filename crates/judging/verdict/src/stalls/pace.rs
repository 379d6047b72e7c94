//! How fast an address or a counter moves, from samples close in time.

use stallscope_evidence::{Sample, ThreadId};

use crate::order::Order;
use crate::points::{Loop, Points};
use crate::significance::{Precision, chance};
use crate::sorting::median;

/// Taking a sample stops the thread for some microseconds, which would swamp a shorter gap.
const GAPS_NS: std::ops::Range<u64> = 20_000..20_000_000;
/// A speed is steady if this share of the steps is within the ratio below of the typical one.
const AGREEING_SHARE: f64 = 0.6;
const AGREEING_RATIO: f64 = 1.7;
/// A step that is further than this factor from the typical one has wrapped round, or belongs to another loop.
const STRAY_RATIO: f64 = 4.0;

/// A value that a sample showed.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub thread: ThreadId,
    pub time_ns: u64,
    pub value: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub gap_ns: f64,
    pub change: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    pub per_ns: f64,
    /// How far it goes before it turns back or jumps.
    pub span: f64,
}

impl Mark {
    pub fn new(sample: &Sample, value: u64) -> Self {
        // A thread gets nowhere while a sample holds it stopped.
        Self { thread: sample.thread, time_ns: sample.running_ns.unwrap_or(sample.time_ns), value }
    }
}

/// The changes between each thread's consecutive marks, shortest gap first.
pub(super) fn steps(marks: Vec<Mark>) -> Vec<Step> {
    steps_over(1, marks)
}

fn steps_over(lag: usize, mut marks: Vec<Mark>) -> Vec<Step> {
    marks.order_by_key(|mark| (mark.thread, mark.time_ns));
    let pairs = marks.iter().zip(marks.iter().skip(lag)).filter(|(first, second)| {
        first.thread == second.thread && GAPS_NS.contains(&((second.time_ns - first.time_ns) / lag as u64))
    });
    let step = |(first, second): (&Mark, &Mark)| Step {
        gap_ns: (second.time_ns - first.time_ns) as f64,
        change: second.value.wrapping_sub(first.value) as i64 as f64,
    };
    let mut steps: Vec<Step> = pairs.map(step).collect();
    steps.order_by(|a, b| a.gap_ns.total_cmp(&b.gap_ns));
    steps
}

/// As `pace`, or else the drift of a tile that moves too slowly to show between two samples.
pub(super) fn pace_or_drift(marks: &[Mark]) -> Option<Pace> {
    const LAG: usize = 9;
    // Overlapping steps are not independent evidence.
    let drift = || pace(&steps_over(LAG, marks.to_vec()).into_iter().step_by(3).collect::<Vec<_>>());
    pace(&steps(marks.to_vec())).or_else(drift)
}

/// The steady speed over the longest gaps that show one. A sweep that wraps round often shows its
/// speed only in short gaps; blocked code shows the slow drift from block to block in long ones.
pub(super) fn pace(steps: &[Step]) -> Option<Pace> {
    let lengths = std::iter::successors(Some(steps.len()), |length| Some(length * 2 / 3));
    lengths.take_while(|&length| Precision::Rough.is_met_by(length)).find_map(|length| {
        let speeds = || steps[..length].iter().map(|step| step.change / step.gap_ns);
        let rising = speeds().filter(|&speed| speed > 0.0).count() * 2 >= length;
        let typical = median(speeds().filter(|&speed| speed != 0.0 && (speed > 0.0) == rising).collect())?;
        let within = |ratio: f64| speeds().filter(|speed| (1.0 / ratio..ratio).contains(&(speed / typical))).count();
        let travelled = typical.abs() * steps[..length].iter().map(|step| step.gap_ns).sum::<f64>();
        let pace = Pace { per_ns: typical.abs(), span: travelled / (1 + length - within(STRAY_RATIO)) as f64 };
        // Few steps may agree by chance, so they must agree better.
        (within(AGREEING_RATIO) as f64 >= AGREEING_SHARE * (length as f64 + chance(length as f64))).then_some(pace)
    })
}

/// Clock cycles that one iteration takes, inner loops and calls included, going by its counters.
pub(crate) fn iteration_cycles(points: &Points, looped: &Loop) -> Option<f64> {
    let times = looped.cycle.counters.iter().filter_map(|&(counter, step)| {
        let samples = looped.points.iter().map(|&point| points.all[point].sample);
        let marks = samples.filter_map(|sample| Some(Mark::new(sample, *sample.registers.get(counter)?)));
        let pace = pace(&steps(marks.collect()))?;
        // A pointer that drifts further than the loop ever goes is being moved by an outer loop.
        let is_own = looped.trips.is_none_or(|trips| {
            pace.span <= STRAY_RATIO * trips as f64 * step.unsigned_abs() as f64 || is_one_run(points, looped, counter)
        });
        is_own.then(|| step.unsigned_abs() as f64 / pace.per_ns * points.core.gigahertz)
    });
    times.min_by(f64::total_cmp)
}

/// How many times as long an iteration takes as its instructions need at the least.
pub(super) fn slowness(points: &Points, looped: &Loop) -> Option<f64> {
    Some(iteration_cycles(points, looped)? * looped.occupancy / looped.timing.fewest_cycles())
}

/// Whether the counter never went back, so that all samples may be of one run of the loop.
fn is_one_run(points: &Points, looped: &Loop, counter: usize) -> bool {
    let values = || looped.points.iter().filter_map(|&point| points.all[point].sample.registers.get(counter));
    values().is_sorted() || values().rev().is_sorted()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marks(value_at: impl Fn(u64) -> u64) -> Vec<Mark> {
        let times = (0..1000).flat_map(|i| [i * 1_913_000, i * 2_171_000]);
        times.map(|time_ns| Mark { thread: ThreadId::new(1), time_ns, value: value_at(time_ns) }).collect()
    }

    #[test]
    fn a_sweep_shorter_than_the_usual_gap_shows_its_speed_and_length() {
        let found = pace(&steps(marks(|time| time * 10 % 4_000_000))).unwrap();
        assert_eq!(found.per_ns, 10.0);
        // A step that wraps and still comes out ahead passes for a slow one, so the length reads high.
        assert!((4e6..6e6).contains(&found.span), "{found:?}");
    }

    #[test]
    fn blocked_code_shows_only_its_drift() {
        let found = pace(&steps(marks(|time| time / 100_000 * 16_000 + time * 30 % 16_000))).unwrap();
        assert!((0.15..0.17).contains(&found.per_ns), "{found:?}");
    }

    #[test]
    fn random_values_have_no_pace() {
        assert!(
            pace(&steps(marks(|time| time.wrapping_mul(time).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 36))).is_none()
        );
    }
}
