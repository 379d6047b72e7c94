//! When to take the next round of samples.
//!
//! A stop costs from ten microseconds on bare metal to over a hundred in a virtual machine, so the
//! rate follows the measured cost. Rounds come in bursts: their short gaps show how fast a loop
//! moves through memory, and later rounds find our caches warm.

use stallscope_process::clock::{Jitter, MILLISECOND};

/// The share of its time for which a thread may stand still. With every CPU busy, our own work
/// costs the program about as much again.
const BUDGET: f64 = 0.015;
const ROUNDS_IN_BURST: u64 = 3;
const SHORT_GAP_NS: f64 = 300e3;
/// The least and the most time from one burst to the next, on average.
const BURST_GAPS_NS: [f64; 2] = [4e6, 40e6];
/// A short run needs its samples more than its speed.
const EAGER_START_NS: u64 = 250 * MILLISECOND;
const EAGER_BURST_GAP_NS: f64 = 7e6;
/// What it takes a thread to get going again after we let it go.
const RESTART_NS: f64 = 25e3;
/// A longer wait for a stop means that the thread was not on a CPU, and lost nothing.
pub(super) const LONGEST_HOLD_NS: u64 = 250_000;
/// Timers fire at the kernel's clock ticks, which commonly are this far apart.
const CLOCK_TICK_NS: u64 = 4 * MILLISECOND;

#[derive(Default)]
pub(super) struct Schedule {
    pub next_round_ns: u64,
    start_ns: u64,
    rounds: u64,
    jitter: Jitter,
    began_ns: u64,
    held_ns: u64,
    mean_hold_ns: f64,
}

impl Schedule {
    pub fn starting_at(start_ns: u64) -> Self {
        Self { start_ns, next_round_ns: start_ns, ..Self::default() }
    }

    pub fn has_begun(&self, now_ns: u64) -> bool {
        now_ns >= self.start_ns
    }

    pub fn begin_round(&mut self, now_ns: u64) {
        self.rounds += 1;
        self.mean_hold_ns +=
            (std::mem::take(&mut self.held_ns) as f64 - self.mean_hold_ns) / self.rounds.min(24) as f64;
        let affordable_ns = ROUNDS_IN_BURST as f64 * (self.mean_hold_ns + RESTART_NS) / BUDGET;
        let longest_ns = if now_ns - self.start_ns < EAGER_START_NS { EAGER_BURST_GAP_NS } else { BURST_GAPS_NS[1] };
        let gap_ns = if self.ends_burst() { affordable_ns.clamp(BURST_GAPS_NS[0], longest_ns) } else { SHORT_GAP_NS };
        (self.began_ns, self.next_round_ns) = (now_ns, now_ns + (gap_ns * (0.5 + self.jitter.draw())) as u64);
    }

    /// A timer has sampled some thread. A burst that is nearly due starts now, so that the threads are seen together.
    pub fn join(&mut self, now_ns: u64) {
        if self.ends_burst() && self.has_begun(now_ns) && self.next_round_ns < now_ns + CLOCK_TICK_NS {
            self.next_round_ns = now_ns;
        }
    }

    /// The user time after which a timer is to fire, at the next clock tick. Each firing costs three stops.
    pub fn timer_ns(&self, now_ns: u64) -> u64 {
        let ticks = match now_ns.checked_sub(self.start_ns) {
            None => 25,
            Some(..EAGER_START_NS) => 1,
            Some(_) => 3,
        };
        ticks * CLOCK_TICK_NS - CLOCK_TICK_NS / 8
    }

    pub fn resumed(&mut self, now_ns: u64) {
        // A sample that comes long after the round was a timer's.
        if now_ns - self.began_ns < MILLISECOND {
            self.held_ns = (now_ns - self.began_ns).min(LONGEST_HOLD_NS);
            // The thread needs time to get somewhere before the next round.
            self.next_round_ns = self.next_round_ns.max(now_ns + (SHORT_GAP_NS / 2.0) as u64);
        }
    }

    pub fn ends_burst(&self) -> bool {
        self.rounds.is_multiple_of(ROUNDS_IN_BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_falls_as_stops_get_dearer() {
        for hold_ns in [30_000, 150_000] {
            let mut schedule = Schedule::default();
            for _ in 0..30_000 {
                let now_ns = schedule.next_round_ns;
                schedule.begin_round(now_ns);
                schedule.resumed(now_ns + hold_ns);
            }
            let stopped = 30_000.0 * (hold_ns as f64 + RESTART_NS) / schedule.next_round_ns as f64;
            assert!((0.8 * BUDGET..1.05 * BUDGET).contains(&stopped), "{stopped}");
        }
    }
}
