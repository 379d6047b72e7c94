//! Processes as the units of a job: what each did, and the steps on the critical path.

use serde::Serialize;

use crate::Cause;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub pid: u32,
    pub command: String,
    pub from_seconds: f64,
    pub to_seconds: f64,
    pub cause: Cause,
    /// It is an index into the processes.
    #[serde(skip)]
    pub process: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProcessSummary {
    pub pid: u32,
    pub command: String,
    pub from_seconds: f64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// Its threads together waited this long for a CPU.
    pub queued_seconds: f64,
    /// It is None if nothing was seen of the process but its time.
    pub cause: Option<Cause>,
}

/// What a job of several steps could gain from running more of them at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parallelism {
    pub busy_cpus: f64,
    pub cpus: f64,
    /// With no step waiting for another, at most this share of the time would be saved.
    pub most_saved: f64,
}

/// Returns a command line as it would be typed, but for its quotes.
pub(crate) fn command_line(words: &[String]) -> String {
    words.join(" ")
}
