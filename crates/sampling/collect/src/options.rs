//! What to watch, and how.

use std::ffi::OsString;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    /// None takes the best source that works.
    pub source: Option<SourceChoice>,
    pub delay: Duration,
    pub duration: Option<Duration>,
    pub debuginfod: stallscope_profile::Debuginfod,
    /// Whether to add up each thread's waits, for which eBPF is loaded if that is allowed.
    pub wants_waits: bool,
}

impl Options {
    pub fn of(target: Target) -> Self {
        let (source, delay, duration, debuginfod) = Default::default();
        Self { target, source, delay, duration, debuginfod, wants_waits: true }
    }
}

#[derive(Clone, Debug)]
pub enum Target {
    Command(Vec<OsString>),
    Process(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceChoice {
    Perf,
    Ptrace,
    Os,
}
