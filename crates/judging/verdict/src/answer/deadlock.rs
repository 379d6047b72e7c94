//! Finds threads that can only be woken by each other.

use std::collections::BTreeMap;

use stallscope_evidence::{Awaited, BlockedCall, Ending, Recording, Slice, State, ThreadId, Timeout, Wait};

use super::grounds::Grounds;
use crate::charge::Site;
use crate::order::{grouped, set_of};
use crate::roles::calls::is_private;
use crate::{Stuck, places};

const MOST_LISTED: usize = 6;

/// A wait can be ended by one thread, or by any thread of some processes.
enum Reason {
    Thread(ThreadId),
    Processes(Vec<ThreadId>),
}

pub(super) fn find(Grounds { recording, roles, policy, .. }: Grounds) -> Option<Vec<Stuck>> {
    // The signal that ends a deadlock makes its threads run once more.
    let elapsed_ns = recording.elapsed_ns() as f64;
    let until_ns = (elapsed_ns - (policy.negligible * elapsed_ns).max(2e6 * policy.moment_ms)) as u64;
    let from_ns = until_ns.checked_sub((policy.lasting * elapsed_ns).max(1e9 * policy.brief_seconds) as u64)?;
    let quiet = Vec::from_iter(recording.ticks.iter().filter(|tick| (from_ns..until_ns).contains(&tick.end_ns)));
    let last = quiet.last().filter(|_| {
        !matches!(recording.run.ending, Ending::Exited(0) | Ending::Gone) && !recording.ties.calls.is_empty()
    })?;
    let ran = set_of(quiet.iter().flat_map(|tick| &tick.slices).filter(|it| it.running_us > 0).map(|it| it.thread));

    let living = Vec::from_iter(last.slices.iter().filter(|slice| slice.state != State::Exited));
    let reason = |slice: &Slice| reason(recording, slice, roles.wait_of(slice)?, &living);
    let mut stuck = BTreeMap::from_iter(
        living.iter().filter(|it| !ran.contains(&it.thread)).filter_map(|&it| Some((it.thread, (it, reason(it)?)))),
    );
    // A sleeper names the owner from when it was last read. The lock may since have gone to any other that wanted it.
    let futex_of = |slice: &Slice| recording.ties.calls[slice.state.call()?.index()].futex().map(|futex| futex.address);
    let slices = recording.ticks.iter().flat_map(|tick| &tick.slices);
    let wanted = set_of(slices.filter(|it| ran.contains(&it.thread)).filter_map(|it| Some((it.thread, futex_of(it)?))));
    let moving_locks = set_of(wanted.into_iter().map(|(_, address)| address));
    stuck.retain(|_, (slice, _)| futex_of(slice).is_none_or(|address| !moving_locks.contains(&address)));
    loop {
        let free = set_of(living.iter().map(|slice| slice.thread).filter(|thread| !stuck.contains_key(thread)));
        let moving = set_of(free.iter().map(|&thread| recording.process_of(thread)));
        let before = stuck.len();
        stuck.retain(|_, (_, reason)| match reason {
            Reason::Thread(other) => !free.contains(other),
            Reason::Processes(others) => !others.iter().any(|other| moving.contains(other)),
        });
        if stuck.len() == before {
            break;
        }
    }

    // Threads that are all parked may be waiting for a signal's handler, unless one of them waits for the others to end.
    let count = |is: fn(Wait) -> bool| stuck.values().filter(|(slice, _)| roles.wait_of(slice).is_some_and(is)).count();
    let holding_up = count(|wait| !matches!(wait, Wait::Condition | Wait::Join | Wait::Child));
    (holding_up > 0 || count(|wait| wait == Wait::Condition) > 1 && count(|wait| wait == Wait::Join) > 0)
        .then_some(())?;

    // Those that hold something up come before those that merely wait for the rest to end.
    let ranked = grouped(stuck.values().map(|it| (matches!(roles.wait_of(it.0), Some(Wait::Join)), it)));
    let described = ranked.into_values().flatten().take(MOST_LISTED).map(|(slice, reason)| {
        let found = slice.state.stack().and_then(|stack| places::locate(recording, Site { stack, just_before: false }));
        let other = match reason {
            Reason::Thread(other) => Some(*other),
            Reason::Processes(others) => others.iter().copied().find(|&it| it != recording.process_of(slice.thread)),
        };
        Stuck {
            thread: recording.threads[slice.thread.index()].clone(),
            wait: roles.wait_of(slice).unwrap_or(Wait::Unknown),
            location: found.map(|found| found.location).filter(|location| location.function.is_some()),
            awaits: other.map(|other| recording.threads[other.index()].clone()),
        }
    });
    Some(Vec::from_iter(described)).filter(|all| !all.is_empty())
}

/// Returns None if a timeout, or anything outside the job, could end the wait.
fn reason(recording: &Recording, slice: &Slice, wait: Wait, living: &[&Slice]) -> Option<Reason> {
    let call: &BlockedCall =
        Some(&recording.ties.calls[slice.state.call()?.index()]).filter(|it| it.timeout == Timeout::Never)?;
    let (own, threads) = (recording.process_of(slice.thread), living.iter().map(|slice| slice.thread));
    let with_tid = |tid: u32| threads.clone().find(|thread| recording.threads[thread.index()].tid == tid);
    let processes = match &call.objects[..] {
        [Awaited::Futex(futex)] if wait == Wait::Lock && futex.owner.is_some() => {
            return futex.owner.filter(|owner| threads.clone().any(|thread| thread == *owner)).map(Reason::Thread);
        }
        [Awaited::Futex(futex)] if wait == Wait::Join => return with_tid(futex.value).map(Reason::Thread),
        [Awaited::Futex(futex)] if is_private(futex) => vec![own],
        [Awaited::Child { pid }] => vec![with_tid(*pid)?],
        // A process that holds both ends may be waiting for a signal's handler to write.
        [Awaited::Pipe(ends)] if ends.peers != [own] && !ends.is_named => ends.peers.clone(),
        // A socket may have a timeout of its own, which is what ended a run that neither `timeout` nor a signal did.
        [Awaited::Socket { ends, .. }]
            if ends.peers != [own] && !matches!(recording.run.ending, Ending::Exited(..=123)) =>
        {
            ends.peers.clone()
        }
        [] if matches!(call.name.as_deref(), Some("wait4" | "waitid")) => {
            let is_child = |it: &ThreadId| {
                recording.ties.lifetimes[it.index()].starter.is_some_and(|it| recording.process_of(it) == own)
            };
            threads.filter(|&thread| thread != own && recording.process_of(thread) == thread).filter(is_child).collect()
        }
        _ => return None,
    };
    let lives = |process: &ThreadId| living.iter().any(|slice| recording.process_of(slice.thread) == *process);
    (!processes.is_empty() && processes.iter().all(lives)).then_some(Reason::Processes(processes))
}
