//! The evidence for a finding that concerns the run or the machine, and not one place.

use stallscope_evidence::{Recording, Source, Tick, Wait};
use stallscope_machine::Caches;

use super::grounds::Grounds;
use super::{awaited, delayed_acks, lock};
use crate::charge::Charge;
use crate::{Cause, Class, Detail, Fact, Form, Spent, placement};

/// `places` is the number of functions that the finding's time is in.
pub(super) fn of(grounds: Grounds, class: Class, places: usize) -> Vec<Fact> {
    match class.cause {
        Cause::Inconclusive if grounds.is_file() => missing_from_file(grounds),
        cause if grounds.is_file() && cause != Cause::Memory => Vec::new(),
        cause => {
            let lock = (class == Cause::Locks.into()).then(|| lock::facts(grounds)).flatten();
            let own = background(grounds, class, places)
                .filter(|_| !matches!(form(grounds, class), Some(Form::FewSteps | Form::Channel)));
            [lock, own, awaited::facts(grounds, cause)].into_iter().flatten().collect()
        }
    }
}

fn background(grounds: Grounds, Class { cause, detail }: Class, places: usize) -> Option<Fact> {
    let Grounds { recording: Recording { run, .. }, ledger, policy, .. } = grounds;
    let (limits, Caches { level2, last_level, .. }) = (&run.limits, run.machine.caches.clone());
    Some(match (cause, detail) {
        (_, Some(Detail::Capacity)) if limits.peak_swapped_bytes > 0 => {
            Fact::Swapped { bytes: limits.peak_swapped_bytes }
        }
        (_, Some(Detail::Capacity)) => Fact::HitMemoryLimit { resident_bytes: limits.peak_resident_bytes },
        (_, Some(Detail::Numa)) => Fact::RemoteMemory(placement::remote_memory(&limits.placement, policy)?),
        (Cause::Memory, _) => {
            let last_is_measured = run.machine.measured.as_ref().is_some_and(|it| it.caches.last_level == last_level);
            Fact::Caches { level2, last_level, last_is_measured }
        }
        (_, Some(Detail::Network)) => delayed_acks::find(grounds)?,
        (Cause::Gc, _) => {
            let ticks = &grounds.recording.ticks;
            let is_paused =
                |tick: &&Tick| tick.slices.iter().any(|it| grounds.roles.wait_of(it) == Some(Wait::Collector));
            let paused = ticks.iter().filter(is_paused).count() as f64 / ticks.len().max(1) as f64;
            Fact::Heap { limit_bytes: limits.heap_limit_bytes, resident_bytes: limits.peak_resident_bytes, paused }
        }
        (Cause::Locks, _) if ledger.on_locks < policy.large_share * ledger.share_of(Cause::Locks) => Fact::TakesTurns,
        (Cause::Locks, _) => Fact::LockWaiters { waiting: ledger.on_locks, working: ledger.working },
        (Cause::Imbalance | Cause::Serial, _) => Fact::IdleThreads { working: ledger.working, lanes: ledger.lanes },
        (_, Some(Detail::Quota)) => Fact::Throttled(limits.quota?),
        (_, Some(Detail::Steal)) => Fact::Stolen { share: limits.steal? },
        (Cause::CpuStarved, _) => Fact::Queued { threads: ledger.queued, cpus: limits.cpus },
        (Cause::Communication, _) => Fact::OneRankAlone,
        (Cause::PageFaults, _) => {
            let count = run.usage.map_or(0, |usage| usage.faults).max(ledger.faults);
            Fact::Faults { count, per_second: count as f64 / grounds.seconds() }
        }
        (Cause::Syscalls, _) if run.source != (Source::Perf { kernel_samples: true }) => {
            Fact::SystemTimeOnly { has_several_places: places > 1 }
        }
        _ => return None,
    })
}

/// Returns the unexplained time that has no place in the program's code.
fn missing_from_file(Grounds { recording, ledger, policy, .. }: Grounds) -> Vec<Fact> {
    let unexplained = ledger.entries.iter().filter(|(charge, _)| charge.class.cause == Cause::Inconclusive);
    let nowhere =
        unexplained.filter(|(it, _)| it.site.is_some_and(|site| recording.stacks[site.stack.index()].is_empty()));
    let (in_kernel, unsampled): (f64, _) = (nowhere.map(|(_, share)| share).sum(), ledger.unsampled);
    let facts = [
        (unsampled, Fact::Unsampled { share: unsampled, lanes: ledger.lanes }),
        (in_kernel, Fact::InKernel { share: in_kernel }),
    ];
    facts.into_iter().filter(|(share, _)| *share >= policy.negligible).map(|(_, fact)| fact).collect()
}

pub(super) fn form(grounds: Grounds, Class { cause, detail }: Class) -> Option<Form> {
    let ticks = &grounds.recording.ticks;
    let mostly_waits_on = |kind: Wait| {
        ticks.iter().filter(|tick| tick.slices.iter().any(|it| grounds.roles.wait_of(it) == Some(kind))).count() * 2
            > ticks.len()
    };
    let (ledger, calls) = (grounds.ledger, &grounds.recording.ties.calls);
    let is_mostly = |share: f64| share > grounds.policy.mostly * ledger.share_of(cause);
    let is_at_channel = |charge: &Charge| {
        charge.class.cause == cause && charge.site.is_some_and(|it| grounds.roles.at(it.stack).channel)
    };
    let at_channels = ledger.entries.iter().filter(|(charge, _)| is_at_channel(charge)).map(|(_, share)| share).sum();
    match (cause, detail) {
        _ if cause.spent() == Spent::InKernel && grounds.ledger.churns => Some(Form::ShortLivedProcesses),
        (Cause::Locks, None) if is_mostly(at_channels) => Some(Form::Channel),
        (_, Some(Detail::Pipe)) if mostly_waits_on(Wait::Terminal) => Some(Form::Terminal),
        (Cause::Waiting, None) if mostly_waits_on(Wait::Stopped) => Some(Form::Stopped),
        (Cause::Waiting, None) if !calls.is_empty() && calls.iter().all(|it| it.is_hidden) => Some(Form::CallsHidden),
        (Cause::Serial | Cause::Imbalance, _) if ledger.path.as_ref().is_some_and(|it| is_mostly(it.few_steps)) => {
            Some(Form::FewSteps)
        }
        (Cause::Serial | Cause::Imbalance, _) if ledger.path.is_some() && is_mostly(ledger.idle_pool) => {
            Some(Form::IdlePool)
        }
        (Cause::Inconclusive, _) if grounds.is_file() => Some(Form::NotRecorded),
        _ => None,
    }
}
