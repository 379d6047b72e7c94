//! Internal to stallscope: turns evidence into findings. It does no I/O.
//!
//! `points` reads the code under each sample, `running` says what held each sample up, `elapsed`
//! divides the elapsed time among those causes and the threads' waits, `counters` holds that against the
//! hardware's counts, and `report` words it.
#![forbid(unsafe_code)]

mod cause;
mod counters;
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
pub use counters::diagnose_log;
pub use diagnosis::*;
pub use units::{count, percent, seconds};

pub fn diagnose(recording: &Recording) -> Diagnosis {
    let points = points::Points::read(recording);
    let roles = runtime::Roles::of(recording);
    let running = running::judge(&points, &roles);
    let mut ledger = elapsed::divide(recording, &running, &roles);
    let agreement =
        recording.run.counters.as_ref().map(|counters| counters::reconcile(counters, &running, &mut ledger));
    report::write(recording, &running, &ledger, agreement.unwrap_or(counters::Agreement::Unknown))
}
