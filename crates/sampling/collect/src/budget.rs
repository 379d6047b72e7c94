//! Keeps what perf events cost a program within a tenth of its time, and measures that cost.
//!
//! The kernel works on a thread's events at each of its switches, forks and mappings, even on those that are disabled. It goes on
//! for a second after the last is closed. So while a program does little else, it has events only in windows that are far apart.

use std::ops::Range;

use stallscope_evidence::Gap;
use stallscope_process::clock::MILLISECOND;

use crate::os::counters::Counters;

const SECOND_NS: f64 = 1e9;
/// These are for one busy CPU. A switch costs about 3 µs, a new thread 30 and a mapping of code 2.
const MOST_SWITCHES_A_SECOND: f64 = 30_000.0;
const MOST_STARTS_A_SECOND: f64 = 2_800.0;
const MOST_MAPPINGS_A_SECOND: f64 = 40_000.0;
/// Fewer switches or faults do not show whether the program goes on as before.
const LEAST_SIGNS_A_SECOND: f64 = 2_000.0;
const WINDOW_NS: u64 = stallscope_evidence::BEFORE_REST_NS;
const LONGEST_REST_NS: u64 = 8000 * MILLISECOND;
/// A rest ends once the program has been calm for this long.
const CALM_NS: u64 = 40 * MILLISECOND;
/// Bursts are borne while they are at most one part in this many of the run.
const BURSTS_DIVISOR: u64 = 20;

/// What the kernel has reported so far, beside switches.
#[derive(Clone, Copy, Default)]
pub(crate) struct Announced {
    pub starts: u64,
    pub mappings: u64,
}

#[derive(Default)]
pub(crate) struct Budget {
    pub rests_ns: Vec<Range<u64>>,
    /// During a rest, the program goes on as before while it has these switches and faults a second.
    resting: Option<[f64; 2]>,
    cannot_reopen: bool,
    latest: (u64, Counters, Announced),
    /// This grows while the program gives reason to begin or end a rest, and shrinks while it does not.
    pressure_ns: u64,
    /// These are of the ticks that were busy: since the pressure began to grow, with events, and without them.
    lately: Signs,
    watched: Signs,
    rested: Signs,
}

/// The switches and the faults of some time. /proc shows both, and they measure the progress of such a program.
#[derive(Clone, Copy, Default)]
struct Signs {
    length_ns: u64,
    counts: [u64; 2],
}

impl Budget {
    /// `used` is what all threads have used so far.
    pub fn take_tick(&mut self, now_ns: u64, used: Counters, announced: Announced) {
        let (before_ns, before, earlier) = std::mem::replace(&mut self.latest, (now_ns, used, announced));
        let Counters { switches, faults, running_ns, .. } = used.since(before);
        let tick = Signs { length_ns: now_ns - before_ns, counts: [switches, faults] };
        if let Some(rest) = self.rests_ns.last_mut().filter(|_| self.cannot_reopen) {
            return rest.end = now_ns;
        }
        if let Some((least, rest)) = self.resting.zip(self.rests_ns.last_mut()) {
            let is_busy = tick.rates().iter().zip(least).all(|(&rate, least)| rate >= least);
            self.rested.add(tick, is_busy);
            rest.end = now_ns;
            if rest.end - rest.start >= LONGEST_REST_NS || self.press(tick.length_ns, !is_busy) >= CALM_NS {
                (self.resting, self.pressure_ns, self.lately) = Default::default();
            }
            return;
        }
        let limits = [
            (switches, MOST_SWITCHES_A_SECOND),
            (announced.starts - earlier.starts, MOST_STARTS_A_SECOND),
            (announced.mappings - earlier.mappings, MOST_MAPPINGS_A_SECOND),
        ];
        let is_busy = limits.iter().any(|&(count, most)| rate(count, tick.length_ns.max(running_ns)) > most);
        self.watched.add(tick, is_busy);
        self.lately.add(tick, is_busy);
        let pressure_ns = self.press(tick.length_ns, is_busy);
        let least = self.lately.rates().map(|rate| if rate >= LEAST_SIGNS_A_SECOND { rate / 3.0 } else { 0.0 });
        if pressure_ns == 0 {
            self.lately = Signs::default();
        } else if is_busy
            && pressure_ns >= WINDOW_NS
            && self.watched.length_ns * BURSTS_DIVISOR > now_ns
            && least != [0.0; 2]
        {
            (self.resting, self.pressure_ns) = (Some(least), 0);
            self.rests_ns.push(now_ns..now_ns);
        }
    }

    fn press(&mut self, length_ns: u64, grows: bool) -> u64 {
        self.pressure_ns =
            if grows { self.pressure_ns + length_ns } else { self.pressure_ns.saturating_sub(length_ns) };
        self.pressure_ns
    }

    pub fn rest_to_the_end(&mut self) {
        self.cannot_reopen = true;
    }

    pub fn is_resting(&self) -> bool {
        self.resting.is_some()
    }

    pub fn note(&self) -> Option<Gap> {
        let (elapsed_ns, watched_ns) = (self.latest.0 as f64, self.watched.length_ns as f64);
        if self.rests_ns.is_empty() {
            return (self.watched.length_ns > WINDOW_NS && watched_ns > elapsed_ns / 2.0).then_some(Gap::OverBudget);
        }
        let [with, without] = [self.watched, self.rested].map(|it| it.rates().iter().sum::<f64>());
        let lost_ns = watched_ns * (1.0 - with / without).max(0.0);
        let slowdown = (self.rested.length_ns >= CALM_NS).then(|| lost_ns / (elapsed_ns - lost_ns));
        let rested_ns: u64 = self.rests_ns.iter().map(|rest| rest.end - rest.start).sum();
        Some(Gap::WatchedInWindows { share: 1.0 - rested_ns as f64 / elapsed_ns, slowdown })
    }
}

impl Signs {
    fn add(&mut self, tick: Self, counts: bool) {
        if counts {
            self.length_ns += tick.length_ns;
            self.counts = [0, 1].map(|kind| self.counts[kind] + tick.counts[kind]);
        }
    }

    fn rates(&self) -> [f64; 2] {
        self.counts.map(|count| rate(count, self.length_ns))
    }
}

fn rate(count: u64, length_ns: u64) -> f64 {
    count as f64 * SECOND_NS / length_ns.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALM: [u64; 3] = [2, 0, 0];
    const SWITCHING: [u64; 3] = [200, 0, 0];

    /// Each stretch has its milliseconds, and its switches, faults and mappings in each of them. Events halve those.
    fn after(stretches: &[(u64, [u64; 3])]) -> Budget {
        let (mut budget, mut now_ns, mut used, mut announced) = <(Budget, u64, Counters, Announced)>::default();
        for counts in stretches.iter().flat_map(|&(length, counts)| (0..length).map(move |_| counts)) {
            let [switches, faults, mappings] =
                if budget.is_resting() { [counts[0], counts[1], 0] } else { counts.map(|it| it / 2) };
            (now_ns, used) = (now_ns + MILLISECOND, used.plus(Counters { switches, faults, ..Counters::default() }));
            announced.mappings += mappings;
            budget.take_tick(now_ns, used, announced);
        }
        budget
    }

    fn rests(stretches: &[(u64, [u64; 3])]) -> Vec<(u64, u64)> {
        after(stretches).rests_ns.iter().map(|rest| (rest.start / MILLISECOND, rest.end / MILLISECOND)).collect()
    }

    #[test]
    fn bursts_are_borne_and_constant_switching_is_watched_in_windows() {
        assert_eq!(after(&[(100, SWITCHING), (9000, CALM), (300, SWITCHING)]).note(), None);
        assert_eq!(rests(&[(1000, SWITCHING), (1000, CALM)]), [(150, 1040)]);
        assert_eq!(rests(&[(1000, SWITCHING), (1000, [2, 500, 0])]), [(150, 1040)]);
        assert_eq!(rests(&[(9000, SWITCHING)]), [(150, 8150), (8422, 9000)]);
    }

    #[test]
    fn a_rest_needs_a_sign_of_its_end() {
        assert_eq!(rests(&[(1000, [0, 200, 200]), (1000, CALM)]), [(150, 1040)]);
        assert_eq!(after(&[(1000, [0, 0, 200])]).note(), Some(Gap::OverBudget));
    }

    #[test]
    fn the_cost_is_the_progress_that_the_windows_lost() {
        let Some(Gap::WatchedInWindows { share, slowdown: Some(slowdown) }) = after(&[(825, SWITCHING)]).note() else {
            panic!()
        };
        assert!((slowdown - 0.1).abs() < 1e-9 && (share - 150.0 / 825.0).abs() < 1e-9);
    }
}
