//! Tells a semaphore that guards a section, as Python's locks do, from one that announces work.

use std::collections::{BTreeMap, BTreeSet};

use stallscope_evidence::{Recording, StackId, State, ThreadId};

use super::calls::is_private;
use crate::Policy;
use crate::order::{Order, set_of};
use crate::places::is_system;
use crate::significance::Precision;

/// A guarded section lies within this many bytes of code from the wait that enters it.
const SECTION_BYTES: u64 = 256;
const MOST_STACKS: usize = 16;

/// The waits that several threads go through, and past which there is mostly one and hardly ever two.
pub(super) fn used_as_locks(
    recording: &Recording,
    policy: &Policy,
    is_semaphore: impl Fn(StackId) -> bool,
) -> Vec<StackId> {
    let stack_of = State::stack;
    let mut waiters = BTreeMap::<StackId, (usize, BTreeSet<ThreadId>)>::new();
    for slice in recording.ticks.iter().flat_map(|tick| &tick.slices) {
        if let Some(stack) = stack_of(slice.state).filter(|&stack| is_semaphore(stack)) {
            let (looks, threads) = waiters.entry(stack).or_default();
            // A thread that contends for a lock wakes now and then, where one that awaits the end never does.
            *looks += usize::from(slice.running_us > 0 || recording.ties.calls.is_empty());
            threads.insert(slice.thread);
        }
    }
    let mut waiters: Vec<_> = waiters.into_iter().collect();
    waiters.retain(|(_, (looks, _))| *looks > 1 || recording.ties.calls.is_empty());
    waiters.order_by_key(|(_, (looks, _))| std::cmp::Reverse(*looks));

    let locks = waiters.into_iter().take(MOST_STACKS).filter_map(|(stack, (_, mut users))| {
        users.extend(threads_just_past(recording, stack));
        let past_counts = recording.ticks.iter().filter_map(|tick| {
            let live = tick.slices.iter().filter(|slice| slice.state != State::Exited && users.contains(&slice.thread));
            let past = live.clone().filter(|slice| stack_of(slice.state) != Some(stack)).count();
            (past < live.count()).then_some(past)
        });
        let past_counts: Vec<usize> = past_counts.collect();
        let share = |is: fn(usize) -> bool| {
            past_counts.iter().filter(|&&past| is(past)).count() as f64 / past_counts.len() as f64
        };
        (users.len() > 1
            && Precision::Least.is_met_by(past_counts.len())
            && share(|past| past == 1) > policy.guarded
            && share(|past| past > 1) < policy.notable_share
            && !has_one_for_each_waiter(recording, stack))
        .then_some(stack)
    });
    locks.collect()
}

/// Python's conditions and queues give each waiter a semaphore of its own, where a lock is one for all.
fn has_one_for_each_waiter(recording: &Recording, stack: StackId) -> bool {
    let (mut apart, mut together) = (0, 0);
    for tick in &recording.ticks {
        let waiting = tick.slices.iter().filter(|slice| slice.state.stack() == Some(stack));
        let futexes = waiting.filter_map(|slice| recording.ties.calls[slice.state.call()?.index()].futex());
        // One that processes share may have another address in each.
        match Vec::from_iter(futexes.filter(|it| is_private(it)).map(|it| it.address)) {
            all if all.len() < 2 => {}
            all if set_of(all.iter().copied()).len() == all.len() => apart += 1,
            _ => together += 1,
        }
    }
    apart > together
}

/// A thread that always gets the semaphore is never seen waiting, only running beside the wait.
fn threads_just_past(recording: &Recording, wait: StackId) -> impl Iterator<Item = ThreadId> {
    let caller = recording.frames_of(wait).find(|frame| !is_system(recording.module(frame.module), None));
    let beside = recording.samples.iter().filter(move |sample| {
        let mut frames = recording.frames_of(sample.stack);
        caller.is_some_and(|caller| {
            frames.any(|frame| frame.module == caller.module && frame.address.abs_diff(caller.address) < SECTION_BYTES)
        })
    });
    let counts = crate::order::grouped(beside.map(|sample| (sample.thread, ())));
    counts.into_iter().filter(|(_, samples)| Precision::Fair.is_met_by(samples.len())).map(|(thread, _)| thread)
}
