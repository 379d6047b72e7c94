//! What hardware counters say of a run as a whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// By their built-in names. Shares are from 0 to 1, and those that could not be trusted are left out.
    pub metrics: BTreeMap<String, f64>,
    /// On a hybrid CPU, the type of core that ran the most, which they are of.
    pub core: Option<String>,
    /// Its share of the CPU time, if that is known.
    pub core_share: Option<f64>,
}

impl Counters {
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(name).copied()
    }
}

/// What a log of `perf stat`, or of a tool like it, has of a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CounterLog {
    pub tool: &'static str,
    pub counters: Counters,
    pub command: Option<String>,
    pub events: usize,
    pub seconds: Option<f64>,
    /// Whether it is of whole CPUs, and not of a program.
    pub is_of_cpus: bool,
    /// For whole CPUs, an upper bound that is given only if they were nearly idle.
    pub cpu_seconds: Option<f64>,
    /// Of the time on the CPU.
    pub kernel_share: Option<f64>,
    pub faults: Option<f64>,
    /// The least share of the time for which an event was counted.
    pub coverage: f64,
    /// The CPU that it was read for, if one was named or recognised.
    pub cpu: Option<String>,
    /// A perf command that counts all that a verdict needs, unless the log has it.
    pub fuller_command: Option<String>,
    /// What it shows beside its metrics.
    pub observations: Vec<String>,
    pub notes: Vec<String>,
}
