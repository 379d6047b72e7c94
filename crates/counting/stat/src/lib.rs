//! Internal to stallscope: counts events: in total, by interval, or for every N of one of them.
#![forbid(unsafe_code)]

mod cgroups;
mod control;
mod counted;
mod every;
mod figures;
mod ledger;
mod pass;
pub mod reach;
pub mod region_notes;
mod regions;
mod repeat;
mod run;
pub mod target;
mod whole_command;

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::time::Duration;

pub use cgroups::{CgroupSearch, in_cgroups, in_each_cgroup};
pub use control::Control;
pub use repeat::Session;
use stallscope_event_syntax::Event;
use stallscope_evidence::Ending;
use stallscope_pmu::{Plan, Split};
use stallscope_readings::{Note, Stretch, Summary, Table};
pub use whole_command::Counting;

pub use crate::target::Target;

pub struct Options {
    pub events: Vec<Event>,
    pub target: Target,
    /// With another target, it only sets for how long to count.
    pub command: Vec<OsString>,
    pub split: Split,
    pub inherit: bool,
    pub scales: bool,
    /// None leaves it to `control` to switch counting on.
    pub delay: Option<Duration>,
    pub timeout: Option<Duration>,
    pub control: Option<Control>,
    pub interval: Option<Duration>,
    pub interval_count: Option<u64>,
    /// Report after each so many of the first event.
    pub every: Option<u64>,
    /// None repeats until a signal, and reports each run.
    pub runs: Option<u32>,
    pub exact: bool,
    /// Shell lines for before and after each run.
    pub pre: Option<OsString>,
    pub post: Option<OsString>,
}

pub enum Update<'a> {
    Planned(&'a Plan),
    Interval {
        end_ns: u64,
        table: &'a Table,
    },
    Stretches(&'a [Stretch]),
    Total(&'a Summary),
    Note(&'a Note),
    /// The counts are less than was asked for, which scripts must hear of too.
    Warning(&'a str),
}

/// Breaks when nobody reads on.
pub type Listener<'a> = dyn FnMut(Update) -> ControlFlow<()> + 'a;

#[derive(Default)]
pub struct Outcome {
    /// The command's first failure, if it had one.
    pub ending: Option<Ending>,
    /// Whether a process ended before the time for which it was to be counted.
    pub was_cut_short: bool,
    /// Whether a signal asked for no further run.
    pub was_told_to_end: bool,
}
