//! Counters that the program reads itself.

use std::fmt;
use std::time::Instant;

use stallscope_perf_sys::Reading;
use stallscope_perf_sys::own::OwnCounters;

use crate::selection::Selection;
use crate::{Counts, Error};

/// Events and metrics of the thread that opened them, to which they are bound.
///
/// Reads stay in user space where the kernel allows that. In the child of a fork all values are
/// missing, until it opens counters of its own.
pub struct Counters {
    selection: Selection,
    own: OwnCounters,
}

/// A measurement that has begun. Several may overlap.
#[must_use = "`stop` gives the counts"]
pub struct Measurement<'a> {
    counters: &'a Counters,
    readings: Vec<Option<Reading>>,
    started: Instant,
}

impl Counters {
    /// Starts counting. `names` has events as for `stallscope stat -e`, and metrics as for `-M`, between commas.
    ///
    /// The kernel's own work is left out for users who may not count it. This takes milliseconds, so open once.
    pub fn open(names: &str) -> Result<Self, Error> {
        if names.split(',').all(|name| name.trim().is_empty()) {
            return Err(Error::of("name an event or a metric, as in `instructions,ipc`"));
        }
        let selection = Selection::of(names)?;
        let direct = (0..selection.events.len()).map(|event| selection.thread_counters.probes_of(event));
        Ok(Self { own: OwnCounters::open(&selection.thread_counters.probes).choosing(direct.collect()), selection })
    }

    /// Counts what `work` does on this thread.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, Counts) {
        let measurement = self.start();
        let result = std::hint::black_box(work());
        (result, measurement.stop())
    }

    /// Counts from here to [`Measurement::stop`].
    #[inline]
    pub fn start(&self) -> Measurement<'_> {
        let mut measurement = Measurement { counters: self, readings: self.own.blank(), started: Instant::now() };
        self.own.begin(&mut measurement.readings);
        measurement
    }

    /// The cheapest read: the running total of one event, numbered from 0 in the order of the names, without the metrics.
    ///
    /// It is the raw count, without the scale that some PMUs give their events, and only differences mean anything.
    /// None unless the event has had a counter all the time; [`measure`](Self::measure) then gives an estimate or
    /// the reason.
    #[inline(always)]
    pub fn read(&self, event: usize) -> Option<u64> {
        self.own.count(event)
    }
}

impl Measurement<'_> {
    /// What was counted since [`Counters::start`].
    #[inline]
    pub fn stop(mut self) -> Counts {
        self.counters.own.end(&mut self.readings);
        self.counters.selection.counts(&self.readings, self.started.elapsed())
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Counters").finish_non_exhaustive()
    }
}

impl fmt::Debug for Measurement<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Measurement").finish_non_exhaustive()
    }
}
