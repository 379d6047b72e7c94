//! Internal to stallscope: turns evidence into findings. It does no I/O.
//!
//! `points` reads the code under each sample, `running` says what held each sample up, `elapsed`
//! divides the elapsed time among those causes and the threads' waits, and `report` words it.
#![forbid(unsafe_code)]

mod cause;
mod diagnosis;
mod elapsed;
mod places;
mod points;
mod report;
mod running;
mod runtime;
mod units;

use stallscope_evidence::Recording;

pub use cause::{Cause, Detail};
pub use diagnosis::*;
pub use units::{count, percent, seconds};

pub fn diagnose(recording: &Recording) -> Diagnosis {
    let points = points::Points::read(recording);
    let roles = runtime::Roles::of(recording);
    let running = running::judge(&points, &roles);
    let ledger = elapsed::divide(recording, &running, &roles);
    report::write(recording, &running, &ledger)
}
