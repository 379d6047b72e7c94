//! The enabled and running times of a group in a cgroup.
//!
//! The kernel's own start anywhere and stand still at times (seen on Linux 6.12 and later), which
//! makes a multiplexed count pass for a whole one. So two `cpu-clock` events take the times.

use std::io;

use stallscope_event_syntax::{Encoding, Modifiers};
use stallscope_perf_sys::{Counter, Kernel, Reading, Request, Site};

pub(crate) const DESCRIPTORS: usize = 2;
/// The two are switched and read one after the other.
const LARGEST_SKEW_NS: u64 = 500_000;

pub(crate) struct Stopwatch<C> {
    outside: C,
    /// It counts only while the group has its counters.
    inside: C,
}

impl<C: Counter> Stopwatch<C> {
    pub fn open<K: Kernel<Counter = C>>(kernel: &K, site: Site, leader: &C) -> io::Result<Self> {
        let clock = Encoding::cpu_clock();
        let request = Request::new(&clock, Modifiers::default());
        Ok(Self { outside: kernel.open(&request, site, None)?, inside: kernel.open(&request, site, Some(leader))? })
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.outside.set_enabled(enabled)
    }

    pub fn time(&self, count: u64) -> io::Result<Reading> {
        let read = |clock: &C| clock.read().map(|reading| reading.unwrap_or_default().count);
        Ok(Reading { count, running_ns: read(&self.inside)?, enabled_ns: read(&self.outside)? })
    }
}

/// Takes out a difference that is too small to be a turn off the counters.
pub(crate) fn without_skew(reading: Reading) -> Reading {
    let is_whole = reading.enabled_ns <= reading.running_ns + LARGEST_SKEW_NS.min(reading.running_ns / 4);
    Reading { enabled_ns: if is_whole { reading.running_ns } else { reading.enabled_ns }, ..reading }
}
