//! Checks what data addresses rest on: that a sample lands just after the instruction that stalled.
//!
//! The result is kept for this model of CPU, and `diagnose` lets its confidence follow.

use std::time::Duration;

use stallscope_collect::SourceChoice;
use stallscope_evidence::Context;
use stallscope_machine::Cpu;
use stallscope_readings::{Check, Status};

use super::loops::Loop;

const NAME: &str = "sample skid";
const WATCH: Duration = Duration::from_millis(350);
const FEWEST_SAMPLES: usize = 50;
/// By chance, about one sample in ten would land there.
const LEAST_SHARE: f64 = 0.5;

pub(super) fn check(cpu: &Cpu) -> Check {
    let (Some(divisions), Some(loads)) = (share_in_place(Loop::Divide), share_in_place(Loop::Load)) else {
        return Check::new(
            NAME,
            Status::Missing,
            "too few samples to check: it needs perf events or ptrace, and a free CPU",
        );
    };
    let passes = divisions.min(loads) >= LEAST_SHARE;
    let shares =
        format!("{:.0}% of samples follow a slow load, and {:.0}% a division", 100.0 * loads, 100.0 * divisions);
    match (passes, stallscope_collect::skid_record::keep(cpu, passes)) {
        (true, Err(error)) if !stallscope_machine::CoreModel::of(cpu).skid_is_checked => {
            Check::new(NAME, Status::Limited, format!("{shares}, but this cannot be kept for `diagnose`: {error}"))
                .fixed_by("set XDG_CACHE_HOME to a folder that you can write")
        }
        (true, _) => {
            Check::new(NAME, Status::Works, format!("{shares}, so `diagnose` can tell which instruction stalls"))
        }
        (false, _) => Check::new(
            NAME,
            Status::Limited,
            format!("only {shares}, so `diagnose` may take a wait for memory for computing"),
        ),
    }
}

fn share_in_place(kind: Loop) -> Option<f64> {
    // The loops make no system call, so attaching by ptrace can break none.
    let recording = [SourceChoice::Perf, SourceChoice::Ptrace].into_iter().find_map(|it| kind.watch(it, WATCH).ok())?;
    let (code, in_place) = kind.addresses();
    let samples =
        recording.samples.iter().filter(|sample| sample.context == Context::User && code.contains(&sample.ip));
    let (hits, misses): (Vec<_>, Vec<_>) = samples.partition(|sample| in_place.contains(&sample.ip));
    let all = hits.len() + misses.len();
    (all >= FEWEST_SAMPLES).then(|| hits.len() as f64 / all as f64)
}
