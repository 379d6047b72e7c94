//! Says who waits for the code that a finding blames, and which stage sets the pace of a pipeline.

use std::collections::{BTreeMap, BTreeSet};

use stallscope_evidence::{Awaited, ThreadId};

use super::grounds::Grounds;
use super::processes::command_of;
use crate::order::grouped;
use crate::sorting::heaviest;
use crate::{Cause, Fact, Finding, places};

pub(super) fn facts(grounds: Grounds, cause: Cause) -> Option<Fact> {
    pace(grounds, cause).or_else(|| waiter(grounds, cause).filter(|_| cause != Cause::CpuStarved))
}

fn waiter(Grounds { recording, ledger, policy, .. }: Grounds, cause: Cause) -> Option<Fact> {
    let waits = ledger.path.as_ref()?.awaited.iter().filter(|((its, _), _)| *its == cause);
    let waits = Vec::from_iter(waits.map(|((_, wait), share)| (*wait, *share)));
    (!waits.is_empty() && waits.iter().map(|(_, share)| share).sum::<f64>() > policy.mostly * ledger.share_of(cause))
        .then_some(())?;
    let wait = heaviest(waits.into_iter())?;
    let blamed = ledger.entries.iter().filter(|(charge, _)| charge.class.cause == cause);
    let is_elsewhere = heaviest(blamed.map(|(charge, share)| (charge.process, *share)))? != wait.process;
    let found = places::locate(recording, wait.site?).filter(|found| found.location.file.is_some() || is_elsewhere)?;
    let command = wait.process.map(|process| command_of(recording, process));
    Some(Fact::AwaitedAt { location: crate::Location { command, ..found.location }, call: found.through })
}

/// The stages are the programs that pipes join to the blamed one, and that live beside it.
fn pace(Grounds { recording, ledger, policy, .. }: Grounds, cause: Cause) -> Option<Fact> {
    let own = ledger.entries.iter().filter(|(charge, _)| charge.class.cause == cause && !cause.is_wait());
    let blamed = heaviest(own.filter_map(|(charge, share)| Some((charge.process?, *share))))?;
    let (mut joined, mut running_us) = (BTreeSet::new(), BTreeMap::<ThreadId, f64>::new());
    for slice in recording.ticks.iter().flat_map(|tick| &tick.slices) {
        let process = recording.process_of(slice.thread);
        *running_us.entry(process).or_default() += slice.running_us as f64;
        for object in slice.state.call().iter().flat_map(|call| &recording.ties.calls[call.index()].objects) {
            let Awaited::Pipe(ends) = object else { continue };
            joined.extend(ends.peers.iter().flat_map(|&peer| [(process, peer), (peer, process)]));
        }
    }
    let lifetime = |process: ThreadId| &recording.ties.lifetimes[process.index()];
    let is_stage =
        |process: ThreadId| lifetime(process).starter == lifetime(blamed).starter && !lifetime(process).is_fork;
    let joined = grouped(joined.into_iter().filter(|&(one, other)| is_stage(one) && is_stage(other)));
    let (mut stages, mut waiting) = (BTreeSet::new(), vec![blamed]);
    while let Some(stage) = waiting.pop() {
        waiting.extend(joined.get(&stage).filter(|_| stages.insert(stage)).into_iter().flatten());
    }
    let end_ns = lifetime(blamed).end_ns.unwrap_or(recording.elapsed_ns());
    let life_us = end_ns.saturating_sub(lifetime(blamed).start_ns).max(1) as f64 / 1e3;
    let busy = |process: ThreadId| running_us.get(&process).map_or(0.0, |time| time / life_us);
    let next = stages.iter().copied().filter(|&it| it != blamed).max_by(|a, b| busy(*a).total_cmp(&busy(*b)))?;
    (busy(blamed) > busy(next).max(policy.sure_part)).then(|| Fact::SetsPace {
        stages: [blamed, next].map(|it| (recording.threads[it.index()].name.clone(), busy(it))),
    })
}

/// Returns the part of the run that threads in other code would still take, if they wait for the finding's code by turns.
pub(super) fn left_to_other_stages(grounds: Grounds, finding: &Finding) -> Option<f64> {
    let Grounds { recording, ledger, stalls, policy, .. } = grounds;
    let is_awaited = finding.facts.iter().any(|fact| matches!(fact, Fact::AwaitedAt { .. }));
    let own =
        ledger.entries.iter().filter(|(it, _)| is_awaited && it.class.cause == finding.cause && it.class.is_in_core());
    let blamed = heaviest(own.map(|(charge, share)| (*charge, *share)))?;
    let code = stalls.samples.iter().find(|it| it.charge == blamed)?.code?;
    let slices = recording.ticks.iter().flat_map(|tick| &tick.slices);
    let running_us = grouped(slices.map(|slice| (slice.thread, slice.running_us as f64)));
    let by_thread = grouped(recording.samples.iter().map(|sample| sample.thread).zip(&stalls.samples));
    let stages =
        by_thread.iter().filter(|(_, all)| all.iter().all(|it| it.code != Some(code))).filter_map(|(thread, all)| {
            let working = all.iter().filter(|it| it.charge.class.is_in_core() && !it.is_in_background).count();
            let busy = running_us.get(thread)?.iter().sum::<f64>() / 1e6 / grounds.seconds();
            // A thread that never rests may only be filling the time.
            (busy < policy.sure_part).then(|| busy * working as f64 / all.len() as f64)
        });
    let stages = Vec::from_iter(stages);
    let shared_out = stages.iter().sum::<f64>() / f64::from(recording.run.limits.cpus.max(1));
    Some(stages.into_iter().fold(shared_out, f64::max))
}
