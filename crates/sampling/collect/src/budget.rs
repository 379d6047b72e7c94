//! Keeps what perf events cost a program within a tenth of its time, and measures that cost.
//!
//! The kernel works on a thread's events at each of its context switches, even on those that are disabled, and goes on for a
//! second after the last is closed. So while a program switches constantly, it has events only in windows that are far apart.

use std::ops::Range;

use stallscope_evidence::Gap;
use stallscope_process::clock::MILLISECOND;

use crate::os::counters::Counters;

const SECOND_NS: f64 = 1e9;
/// On one busy CPU. Each costs about 3 µs, and up to 20 in a VM that traps the setting of a timer.
const MOST_SWITCHES_A_SECOND: f64 = 30_000.0;
/// Each new thread gets a copy of every event, which costs about 30 µs.
const MOST_STARTS_A_SECOND: f64 = 3_000.0;
const WINDOW_NS: u64 = 150 * MILLISECOND;
const LONGEST_REST_NS: u64 = 8000 * MILLISECOND;
/// A rest ends once the program has been calm for this long.
const CALM_NS: u64 = 40 * MILLISECOND;
/// Bursts are borne while they are at most one part in this many of the run.
const BURSTS_DIVISOR: u64 = 20;

#[derive(Default)]
pub(crate) struct Budget {
    pub rests_ns: Vec<Range<u64>>,
    is_resting: bool,
    latest: (u64, Counters),
    /// This grows while the program gives reason to begin or end a rest, and shrinks while it does not.
    pressure_ns: u64,
    /// These are the time and the switches of the ticks that had many, with events and without them.
    busy: [(u64, u64); 2],
}

impl Budget {
    /// `used` is what all threads have used so far.
    pub fn take_tick(&mut self, now_ns: u64, used: Counters) {
        let (before_ns, before) = std::mem::replace(&mut self.latest, (now_ns, used));
        let (length_ns, Counters { switches, running_ns, .. }) = (now_ns - before_ns, used.since(before));
        let least = if self.is_resting { MOST_SWITCHES_A_SECOND / 2.0 } else { MOST_SWITCHES_A_SECOND };
        let is_busy = rate(switches, length_ns.max(running_ns)) > least;
        if is_busy {
            let sums = &mut self.busy[usize::from(self.is_resting)];
            *sums = (sums.0 + length_ns, sums.1 + switches);
        }
        self.pressure_ns = if is_busy != self.is_resting {
            self.pressure_ns + length_ns
        } else {
            self.pressure_ns.saturating_sub(length_ns)
        };
        let changes = match self.rests_ns.last_mut().filter(|_| self.is_resting) {
            Some(rest) => {
                rest.end = now_ns;
                self.pressure_ns >= CALM_NS || now_ns - rest.start >= LONGEST_REST_NS
            }
            None => is_busy && self.pressure_ns >= WINDOW_NS && self.busy[0].0 * BURSTS_DIVISOR > now_ns,
        };
        if changes {
            (self.is_resting, self.pressure_ns) = (!self.is_resting, 0);
            self.rests_ns.extend(self.is_resting.then_some(now_ns..now_ns));
        }
    }

    pub fn is_resting(&self) -> bool {
        self.is_resting
    }

    /// `starts` is the number of threads that were announced.
    pub fn note(&self, starts: u64) -> Option<Gap> {
        let (elapsed_ns, [with, without]) = (self.latest.0, self.busy);
        if self.rests_ns.is_empty() {
            let a_second = rate(starts, elapsed_ns.max(3 * WINDOW_NS));
            return (a_second > MOST_STARTS_A_SECOND).then_some(Gap::CostlyStarts { a_second: a_second as u64 });
        }
        // The switches are the program's own measure of its progress.
        let lost_ns = (with.0 as f64 - with.1 as f64 / rate(without.1, without.0) * SECOND_NS).max(0.0);
        let slowdown = (without.0 >= CALM_NS).then(|| lost_ns / (elapsed_ns as f64 - lost_ns));
        let rested_ns: u64 = self.rests_ns.iter().map(|rest| rest.end - rest.start).sum();
        Some(Gap::WatchedInWindows { share: 1.0 - rested_ns as f64 / elapsed_ns as f64, slowdown })
    }
}

fn rate(count: u64, length_ns: u64) -> f64 {
    count as f64 * SECOND_NS / length_ns.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stretch has its milliseconds, and its switches in each of them. Events halve those.
    fn after(stretches: &[(u64, u64)]) -> Budget {
        let (mut budget, mut now_ns, mut used) = (Budget::default(), 0, Counters::default());
        for switches in stretches.iter().flat_map(|&(length, switches)| (0..length).map(move |_| switches)) {
            now_ns += MILLISECOND;
            used.switches += if budget.is_resting() { switches } else { switches / 2 };
            budget.take_tick(now_ns, used);
        }
        budget
    }

    fn rests(stretches: &[(u64, u64)]) -> Vec<(u64, u64)> {
        after(stretches).rests_ns.iter().map(|rest| (rest.start / MILLISECOND, rest.end / MILLISECOND)).collect()
    }

    #[test]
    fn bursts_are_borne_and_constant_switching_is_watched_in_windows() {
        assert_eq!(rests(&[(100, 200), (9000, 2), (300, 200)]), []);
        assert_eq!(rests(&[(1000, 200), (1000, 2)]), [(150, 1040)]);
        assert_eq!(rests(&[(9000, 200)])[0], (150, 8150));
        assert_eq!(rests(&[(9000, 200)]).len(), 2);
    }

    #[test]
    fn the_cost_is_the_progress_that_the_windows_lost() {
        let Some(Gap::WatchedInWindows { share, slowdown: Some(slowdown) }) = after(&[(825, 200)]).note(0) else {
            panic!()
        };
        assert!((slowdown - 0.1).abs() < 1e-9 && (share - 150.0 / 825.0).abs() < 1e-9);
        assert_eq!(after(&[(1000, 2)]).note(5000), Some(Gap::CostlyStarts { a_second: 5000 }));
        assert_eq!(after(&[(1000, 2)]).note(500), None);
    }
}
