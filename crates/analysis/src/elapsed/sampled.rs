//! Divides the time of a file of samples, which shows only threads that run.

use std::collections::BTreeMap;

use stallscope_evidence::{Recording, Sampled, ThreadId};

use super::Ledger;
use crate::Cause;
use crate::running::{Charge, Running};

/// A thread that runs for less than this part of the busiest one's time is a helper, and no lane.
const LEAST_WORKER: f64 = 0.1;

pub(super) fn divide(recording: &Recording, running: &Running, facts: Sampled) -> Ledger {
    let mut lives = BTreeMap::<ThreadId, (usize, usize, u64)>::new();
    for (index, tick) in recording.ticks.iter().enumerate() {
        for slice in &tick.slices {
            let (_, last, running_us) = lives.entry(slice.thread).or_insert((index, index, 0));
            (*last, *running_us) = (index, *running_us + slice.running_us);
        }
    }
    let busiest = lives.values().map(|(.., running_us)| *running_us).max().unwrap_or(0) as f64;
    let workers =
        Vec::from_iter(lives.values().filter(|(.., running_us)| *running_us as f64 >= LEAST_WORKER * busiest));
    let cpus = if recording.run.limits.cpus == 0 { usize::MAX } else { recording.run.limits.cpus as usize };

    let (mut start_ns, mut busy_ns, mut lanes) = (0, 0.0, 1);
    for (index, tick) in recording.ticks.iter().enumerate() {
        let alive = workers.iter().filter(|(first, last, _)| (*first..=*last).contains(&index)).count().clamp(1, cpus);
        let running_ns = tick.slices.iter().map(|slice| slice.running_us as f64 * 1e3).sum::<f64>();
        busy_ns += (running_ns / alive as f64).min(1.1 * (tick.end_ns - start_ns) as f64);
        (start_ns, lanes) = (tick.end_ns, lanes.max(alive));
    }
    // Idle CPUs are no program's loss.
    let busy = if facts.is_of_cpus { 1.0 } else { (busy_ns / recording.elapsed_ns().max(1) as f64).min(1.0) };
    let mut ledger = Ledger { lanes, unsampled: 1.0 - busy, ..Ledger::default() };
    ledger.spread(busy, running.samples.iter().map(|sample| (sample.charge, 1.0)));
    ledger.add(1.0 - busy, Charge::unplaced(Cause::Inconclusive));
    ledger
}
