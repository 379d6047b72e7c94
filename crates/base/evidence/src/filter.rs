//! Which samples the user asked to see.

use std::ops::Range;

use crate::Thread;

/// An empty list keeps all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub stretches: Vec<Stretch>,
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub names: Vec<String>,
    pub cpus: Vec<u32>,
    /// The samples of blocked time instead of all others.
    pub off_cpu: bool,
    /// Whether to leave out the frames of scripts, and show their interpreter.
    pub native: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stretch {
    /// Nanoseconds on the recording's own clock.
    Clock(Range<u64>),
    /// Nanoseconds from its first sample.
    Elapsed(Range<u64>),
    /// Fractions of its length.
    Part(Range<f64>),
}

impl Filter {
    pub fn keeps_time(&self, span_ns: &Range<u64>, time_ns: u64) -> bool {
        let elapsed_ns = time_ns.saturating_sub(span_ns.start);
        let holds = |stretch: &Stretch| match stretch {
            Stretch::Clock(range) => range.contains(&time_ns),
            Stretch::Elapsed(range) => range.contains(&elapsed_ns),
            Stretch::Part(range) => range.contains(&(elapsed_ns as f64 / ((span_ns.end - span_ns.start) as f64 + 1.0))),
        };
        self.stretches.is_empty() || self.stretches.iter().any(holds)
    }

    pub fn keeps_thread(&self, thread: &Thread) -> bool {
        allows(&self.pids, &thread.pid) && allows(&self.tids, &thread.tid) && allows(&self.names, &thread.name)
    }

    pub fn keeps_cpu(&self, cpu: Option<u32>) -> bool {
        cpu.is_none_or(|cpu| allows(&self.cpus, &cpu))
    }
}

fn allows<T: PartialEq>(list: &[T], value: &T) -> bool {
    list.is_empty() || list.contains(value)
}
