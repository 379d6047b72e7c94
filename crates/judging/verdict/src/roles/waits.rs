//! Says what a blocked thread waits for, from its call, its stack and what it does at other times.

use stallscope_evidence::{Awaited, BlockedCall, Recording, Side, Slice, State, ThreadId, Timeout, Wait};

use super::calls::kind_of;
use super::role::{Duty, Role};
use crate::order::set_of;

#[derive(Clone, Copy)]
struct Call {
    wait: Wait,
    is_for_signal: bool,
    is_at_ring: bool,
    /// Whether it sleeps on -1, as a mutex of libgomp does.
    is_on_all_ones: bool,
    /// Whether it sleeps on a value that is the ID of no thread.
    names_no_thread: bool,
    has_one_client: bool,
    /// If the call is a poll, and one process holds the other end of all its pipes and sockets, this is that process and
    /// what the wait amounts to there.
    within: Option<(ThreadId, Wait)>,
}

#[derive(Clone, Copy, Default)]
struct Habits {
    /// Whether it has one client alone. When it waits for anything else, it has that client's request in hand.
    serves_one_client: bool,
    /// Whether another thread of the job does so too.
    has_fellows: bool,
    uses_disk: bool,
    process: Option<ThreadId>,
}

pub(super) struct WaitKinds {
    calls: Vec<Call>,
    habits: Vec<Habits>,
}

impl WaitKinds {
    pub fn of(recording: &Recording) -> Self {
        let tids = set_of(recording.threads.iter().map(|thread| thread.tid));
        let calls = Vec::from_iter(recording.ties.calls.iter().map(|call| Call {
            wait: kind_of(call),
            is_for_signal: call.objects.contains(&Awaited::Signals)
                || call.name.as_ref().is_some_and(|it| it.starts_with("sem")),
            has_one_client: has_one_client(call),
            within: within_one_process(call),
            is_on_all_ones: call.futex().is_some_and(|futex| futex.value == u32::MAX),
            names_no_thread: call.futex().is_some_and(|futex| !tids.contains(&futex.value)),
            is_at_ring: call.objects.iter().any(|object| matches!(object, Awaited::Ring { .. })),
        }));
        let mut habits = vec![Habits::default(); recording.threads.len()];
        for slice in recording.ticks.iter().flat_map(|tick| &tick.slices) {
            habits[slice.thread.index()].serves_one_client |=
                slice.state.call().is_some_and(|it| calls[it.index()].has_one_client);
        }
        let has_fellows = habits.iter().filter(|it| it.serves_one_client).count() > 1;
        for (index, (habits, lifetime)) in habits.iter_mut().zip(&recording.ties.lifetimes).enumerate() {
            habits.process = Some(recording.process_of(ThreadId::new(index)));
            habits.has_fellows = has_fellows;
            habits.uses_disk = lifetime.transfers.as_ref().is_some_and(|it| it.disk_bytes > 0);
        }
        Self { calls, habits }
    }

    pub fn serves_one_client(&self, thread: ThreadId) -> bool {
        self.habits[thread.index()].serves_one_client
    }

    /// Returns None if the thread is not blocked. `role` is that of its stack.
    pub fn of_slice(&self, slice: &Slice, role: Role) -> Option<Wait> {
        let Call { wait, is_for_signal, is_at_ring, names_no_thread, is_on_all_ones, within, .. } = match slice.state {
            State::InCall(call, _) => self.calls[call.index()],
            State::Blocked(wait, _) => Call {
                wait,
                is_for_signal: false,
                is_at_ring: false,
                names_no_thread: false,
                is_on_all_ones: false,
                has_one_client: false,
                within: None,
            },
            State::Runnable | State::Exited => return None,
        };
        let Habits { serves_one_client, has_fellows, uses_disk, process } = self.habits[slice.thread.index()];
        let wait = within.filter(|(peer, _)| Some(*peer) == process).map_or(wait, |(_, wait)| wait);
        Some(match wait {
            _ if role.mpi => Wait::Reply,
            _ if role.duty == Some(Duty::DeviceWait) => Wait::Device,
            Wait::Condition | Wait::TimedCondition | Wait::Lock
                if matches!(role.duty, Some(Duty::Collection | Duty::CollectedAllocation | Duty::Pause)) =>
            {
                Wait::Collector
            }
            // The scheduler's own locks and sleeps are those of a thread that has no task.
            Wait::Lock | Wait::Sleep if role.duty == Some(Duty::Scheduling) => Wait::Condition,
            // A futex's value only hints at its purpose, so the names on the stack overrule it.
            Wait::Condition | Wait::TimedCondition | Wait::Join if role.lock => Wait::Lock,
            Wait::Lock | Wait::Join if role.barrier || role.condition && !role.lock => Wait::Condition,
            Wait::Condition if is_on_all_ones && role.in_openmp && !role.barrier => Wait::Lock,
            // musl joins a thread as it takes a lock, and processes share futexes for other ends than to join.
            Wait::Lock if names_no_thread && role.threading && !role.lock && !role.region => Wait::Join,
            Wait::Join if names_no_thread && !role.threading => Wait::Condition,
            Wait::TimedCondition if is_at_ring && uses_disk => Wait::Disk,
            // Processes that each serve a client make their locks of signals and semaphores.
            Wait::Condition if serves_one_client && has_fellows && (is_for_signal || role.semaphore) => Wait::Lock,
            Wait::TimedCondition if serves_one_client && is_for_signal => Wait::Sleep,
            other => other,
        })
    }
}

fn has_one_client(call: &BlockedCall) -> bool {
    let awaited =
        call.objects.iter().filter_map(|it| if let Awaited::Socket { side, .. } = it { Some(*side) } else { None });
    let held = call.held_sockets.iter().copied().filter(|side| matches!(side, Side::Accepted | Side::Listening));
    awaited.eq([Side::Accepted]) || held.eq([Side::Accepted])
}

/// An event loop that watches only its own channels waits for a signal, a timer or another of its threads.
fn within_one_process(call: &BlockedCall) -> Option<(ThreadId, Wait)> {
    let is_poll = call.name.as_ref().is_some_and(|name| name.contains("poll") || name.contains("select"));
    // Nobody holds the other end of a socket that listens.
    let ends = || {
        call.objects.iter().filter_map(|object| match object {
            Awaited::Socket { side: Side::Listening, .. } => None,
            Awaited::Pipe(ends) | Awaited::Socket { ends, .. } => Some(ends),
            _ => None,
        })
    };
    let &[peer] = &ends().next().filter(|_| is_poll && matches!(kind_of(call), Wait::Pipe | Wait::Reply))?.peers[..]
    else {
        return None;
    };
    let wait = match call.timeout {
        _ if call.awaits_signals => Wait::Child,
        Timeout::Never => Wait::Condition,
        _ => Wait::TimedCondition,
    };
    ends().all(|ends| ends.peers == [peer]).then_some((peer, wait))
}
