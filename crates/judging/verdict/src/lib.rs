//! Internal to stallscope: turns evidence into findings. It does no I/O.
//!
//! `points` reads the code under each sample, `running` says what held each sample up, `elapsed`
//! divides the elapsed time among those causes and the threads' waits, `counters` holds that against the
//! hardware's counts, and `report` words it. `hotspots` and `study` are what people look at after the verdict,
//! and `scaling` and `comparison` hold runs against each other.
#![forbid(unsafe_code)]

mod cause;
mod ceilings;
pub mod comparison;
mod counters;
mod data;
mod diagnosis;
mod elapsed;
mod off_cpu;
mod placement;
mod places;
mod points;
mod ranks;
mod regions;
mod report;
mod runtime;
pub mod scaling;
mod sorting;
mod stalls;
mod statistics;
pub mod study;
mod trust;
mod units;

use stallscope_evidence::Recording;

pub use cause::{Cause, Detail};
pub use ceilings::{Bandwidth, RoofedLoop, Roofline};
pub use counters::diagnose_log;
pub use diagnosis::*;
pub use elapsed::Account;
pub use off_cpu::{OffCpuSummary, Waits, WokenBy};
pub use places::is_system_source;
pub use points::culprit;
pub use ranks::{MpiCall, RankAccount, RankFinding, Ranks, diagnose_ranks};
pub use regions::RegionSummary;
pub use report::describe_ending;
pub use trust::{SHORTEST_SECONDS, steal_note};
pub use units::{bytes, count, percent, precise_seconds, rounded, seconds};

pub fn diagnose(recording: &Recording) -> Diagnosis {
    study::Study::of(recording).diagnosis()
}
