//! Time as the kernel stamps it on records.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

pub(crate) const MILLISECOND: u64 = 1_000_000;

pub(crate) fn nanoseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

fn read(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(0, |time| nanoseconds(time.into()))
}

/// CPU time that we have used, which unlike elapsed time does not grow while others run.
pub(crate) fn own_cpu_ns() -> u64 {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

/// Nanoseconds since watching began.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    origin_ns: u64,
}

impl Clock {
    pub fn start() -> Self {
        Self { origin_ns: read(ClockId::CLOCK_MONOTONIC) }
    }

    pub fn now(self) -> u64 {
        self.since_start(read(ClockId::CLOCK_MONOTONIC))
    }

    pub fn since_start(self, monotonic_ns: u64) -> u64 {
        monotonic_ns.saturating_sub(self.origin_ns)
    }
}

/// Spreads looks evenly over a range, so that they do not fall in step with a periodic program.
#[derive(Default)]
pub(crate) struct Jitter(f64);

impl Jitter {
    /// A fraction from 0 to 1, by golden-ratio steps.
    pub fn next(&mut self) -> f64 {
        self.0 = (self.0 + 0.618_033_988_749_895).fract();
        self.0
    }
}
