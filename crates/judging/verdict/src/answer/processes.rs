//! Sums up each process, and joins the legs of the critical path into steps.

use std::collections::BTreeMap;

use stallscope_evidence::{Recording, ThreadId};

use super::grounds::Grounds;
use crate::elapsed::{Leg, class_of_wait};
use crate::order::grouped;
use crate::processes::command_line;
use crate::sorting::{commonest, heaviest};
use crate::{Cause, Parallelism, ProcessSummary, Step};

#[derive(Default)]
struct Totals {
    running_us: f64,
    queued_us: f64,
    end_ns: u64,
    waits: Vec<Cause>,
}

/// A process that ended before any look has only its name.
pub(super) fn command_of(recording: &Recording, process: ThreadId) -> String {
    let words = recording.ties.lifetimes.get(process.index()).map(|it| &it.command).filter(|it| !it.is_empty());
    words.map_or_else(|| recording.threads[process.index()].name.clone(), |words| command_line(words))
}

fn seconds(time_ns: f64) -> f64 {
    (time_ns / 1e3).round() / 1e6
}

/// Returns the processes in the order of their start, and the steps.
pub(super) fn summarize(
    Grounds { recording, stalls, roles, ledger, policy, .. }: Grounds,
) -> (Vec<ProcessSummary>, Vec<Step>) {
    let mut all = BTreeMap::<ThreadId, Totals>::new();
    let slices = recording.ticks.iter().flat_map(|tick| &tick.slices).filter(|_| !recording.ties.lifetimes.is_empty());
    for slice in slices.filter(|slice| recording.threads[slice.thread.index()].pid != 0) {
        let totals = all.entry(recording.process_of(slice.thread)).or_default();
        totals.running_us += slice.running_us as f64;
        totals.queued_us += slice.queued_us as f64;
        totals.end_ns =
            totals.end_ns.max(recording.ties.lifetimes[slice.thread.index()].end_ns.unwrap_or(recording.elapsed_ns()));
        let wait =
            roles.wait_of(slice).filter(|_| slice.running_us > 0 || slice.thread == recording.process_of(slice.thread));
        totals.waits.extend(wait.map(|wait| class_of_wait(wait, &recording.run.limits).cause));
    }
    let judged = recording.samples.iter().zip(&stalls.samples);
    let sampled = grouped(judged.map(|(sample, it)| (recording.process_of(sample.thread), it.charge.class.cause)));
    let blamed = grouped(
        ledger.entries.iter().filter_map(|(charge, share)| Some((charge.process?, (charge.class.cause, *share)))),
    );

    let summaries = Vec::from_iter(all.iter().map(|(process, totals)| {
        let start_ns = recording.ties.lifetimes[process.index()].start_ns;
        let life_ns = totals.end_ns.saturating_sub(start_ns) as f64;
        let on_path = blamed.get(process).filter(|shares| {
            shares.iter().map(|(_, share)| share).sum::<f64>() * recording.elapsed_ns() as f64 > policy.mostly * life_ns
        });
        let blocked_us = life_ns / 1e3 - totals.running_us - totals.queued_us;
        let cause = match on_path {
            Some(shares) => heaviest(shares.iter().copied()),
            None if blocked_us > totals.running_us.max(totals.queued_us) => {
                commonest(totals.waits.iter().copied()).map(|it| it.0)
            }
            None if totals.queued_us > totals.running_us => Some(Cause::CpuStarved),
            None => commonest(sampled.get(process).into_iter().flatten().copied()).map(|it| it.0),
        };
        ProcessSummary {
            pid: recording.threads[process.index()].pid,
            command: command_of(recording, *process),
            from_seconds: seconds(start_ns as f64),
            seconds: seconds(life_ns),
            cpu_seconds: seconds(1e3 * totals.running_us),
            queued_seconds: seconds(1e3 * totals.queued_us),
            cause,
        }
    }));
    let order = Vec::from_iter(all.keys().copied());
    let legs = ledger.path.as_ref().map_or(&[][..], |path| &path.legs);
    let steps = legs.chunk_by(|a, b| a.process == b.process).filter_map(|legs| {
        let process = order.binary_search(&legs[0].process).ok()?;
        let length = |leg: &Leg| (leg.cause, (leg.to_ns - leg.from_ns) as f64);
        Some(Step {
            pid: summaries[process].pid,
            command: summaries[process].command.clone(),
            from_seconds: seconds(legs[0].from_ns as f64),
            to_seconds: seconds(legs[legs.len() - 1].to_ns as f64),
            cause: heaviest(legs.iter().map(length))?,
            process,
        })
    });
    let steps = steps.collect();
    (summaries, steps)
}

/// Returns None unless the path goes through several processes, one after another.
pub(super) fn parallelism(grounds: Grounds, processes: &[ProcessSummary], steps: &[Step]) -> Option<Parallelism> {
    let (limits, elapsed) = (&grounds.recording.run.limits, grounds.seconds());
    let on_path = grouped(steps.iter().map(|step| (step.process, step.to_seconds - step.from_seconds)));
    // A shell or a build tool lives throughout, and is on the path only between its steps.
    let main = on_path
        .iter()
        .filter(|(process, times)| times.iter().sum::<f64>() > grounds.policy.mostly * processes[**process].seconds);
    let lives = Vec::from_iter(main.map(|(process, _)| processes[*process].seconds));
    let longest = Some(lives.iter().copied().fold(0.0, f64::max))
        .filter(|longest| lives.len() > 1 && *longest < (1.0 - grounds.policy.notable_share) * elapsed)?;
    let (busy_cpus, cpus) =
        (grounds.ledger.running, limits.quota.map_or(f64::MAX, |it| it.cpus).min(limits.cpus.into()));
    Some(Parallelism { busy_cpus, cpus, most_saved: (1.0 - (longest / elapsed).max(busy_cpus / cpus)).max(0.0) })
}
