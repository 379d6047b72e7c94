//! Divides the time of a file of samples, which shows only threads that run.

use std::collections::BTreeMap;

use stallscope_evidence::{Recording, Sampled, ThreadId};

use super::Ledger;
use crate::charge::Charge;
use crate::stalls::Stalls;
use crate::{Cause, Policy};

pub(super) fn divide(recording: &Recording, stalls: &Stalls, facts: Sampled, policy: &Policy) -> Ledger {
    let mut lives = BTreeMap::<ThreadId, (usize, usize, u64)>::new();
    for (index, tick) in recording.ticks.iter().enumerate() {
        for slice in &tick.slices {
            let (_, last, running_us) = lives.entry(slice.thread).or_insert((index, index, 0));
            (*last, *running_us) = (index, *running_us + slice.running_us);
        }
    }
    let busiest = lives.values().map(|(.., running_us)| *running_us).max().unwrap_or(0) as f64;
    let workers = Vec::from_iter(
        lives.iter().filter(|(_, (.., running_us))| *running_us as f64 >= policy.least_worker * busiest),
    );
    let cpus = if recording.run.limits.cpus == 0 { usize::MAX } else { recording.run.limits.cpus as usize };

    let alive = |index: usize| workers.iter().filter(|(_, (first, last, _))| (*first..=*last).contains(&index)).count();
    let lanes = (0..recording.ticks.len()).map(alive).max().unwrap_or(1).clamp(1, cpus);
    let pid = |thread: &ThreadId| recording.threads[thread.index()].pid;
    let is_one_team = workers.iter().all(|(thread, _)| pid(thread) == pid(workers[0].0));

    let (mut start_ns, mut idle_ns) = (0, 0.0);
    for (index, tick) in recording.ticks.iter().enumerate() {
        let length_ns = (tick.end_ns - std::mem::replace(&mut start_ns, tick.end_ns)).max(1) as f64;
        let running = tick.slices.iter().map(|slice| slice.running_us as f64 * 1e3).sum::<f64>() / length_ns;
        let wanted = if is_one_team { lanes } else { alive(index).clamp(1, cpus) } as f64;
        // While one thread of a team works alone, the others' waiting is the whole story. A tick with
        // a sample too many makes up for one with a sample too few.
        idle_ns += length_ns * ((wanted - running) / (wanted - 1.0).max(1.0)).clamp(-0.5, 1.0);
    }
    // Idle CPUs are no program's loss.
    let busy = if facts.is_of_cpus { 1.0 } else { 1.0 - (idle_ns / recording.elapsed_ns().max(1) as f64).max(0.0) };
    let mut ledger = Ledger { lanes, unsampled: 1.0 - busy, ..Ledger::default() };
    ledger.spread(busy, stalls.samples.iter().map(|sample| (sample.charge, 1.0)));
    ledger.add(1.0 - busy, Charge::unplaced(Cause::Inconclusive));
    ledger
}
