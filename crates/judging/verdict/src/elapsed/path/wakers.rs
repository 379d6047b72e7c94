//! Which threads end another's waits: as eBPF saw it, as shared objects show it, or as timing suggests it.

use foldhash::HashMap;
use stallscope_evidence::{FrameId, FutexWake, Recording, StackId, ThreadId, Waker};

use super::run::Run;
use crate::Policy;
use crate::elapsed::moment::Waited;
use crate::order::{Groups, Order, grouped, set_of};
use crate::significance::Precision;

/// eBPF's stacks and those of looks are unwound differently, so they are matched by this many innermost frames, or by one.
const MATCHED_FRAMES: [usize; 2] = [4, 1];
/// A woken thread runs within this time if it has a CPU.
const WAKING_NS: u64 = 200_000;
/// A condition variable of glibc sleeps on either of two neighbouring words.
const FUTEX_REACH: u64 = 4;
const MOST_WAKERS: usize = 8;

/// Each TID has the part of the blocked time that it ended.
type Shares = Vec<(u32, f64)>;

pub(super) struct Wakers<'a> {
    run: Run<'a>,
    by_stack: HashMap<(u32, &'a [FrameId]), Shares>,
    by_tid: Groups<u32, ThreadId>,
    /// These threads were seen to wait at each pipe or socket.
    by_inode: Groups<u64, ThreadId>,
    by_timing: Groups<ThreadId, ThreadId>,
}

impl<'a> Wakers<'a> {
    pub fn of(run: Run<'a>) -> Self {
        let recording = run.recording;
        let rows = recording.off_cpu.iter().flat_map(|it| &it.rows).filter(|row| row.waker.is_some());
        let keyed = rows.flat_map(|row| {
            row.stack.into_iter().flat_map(move |stack| keys(recording, row.thread.tid, stack).map(|key| (key, row)))
        });
        let by_stack = grouped(keyed).into_iter().map(|(key, rows)| {
            let all: f64 = rows.iter().map(|row| row.blocked_ns as f64).sum();
            let by_waker = grouped(rows.iter().filter_map(|row| match &row.waker {
                Some(Waker::Thread(waker)) => Some((waker.tid, row.blocked_ns as f64 / all.max(1.0))),
                _ => None,
            }));
            (key, Shares::from_iter(by_waker.into_iter().map(|(tid, parts)| (tid, parts.iter().sum()))))
        });
        let slices = recording.ticks.iter().flat_map(|tick| &tick.slices);
        let waits = set_of(slices.filter_map(|it| Some((it.thread, it.state.call()?))));
        let mut by_inode =
            grouped(waits.into_iter().flat_map(|(thread, call)| {
                recording.ties.calls[call.index()].ends().map(move |ends| (ends.own, thread))
            }));
        by_inode.values_mut().for_each(Vec::dedup);
        Self {
            run,
            by_stack: by_stack.collect(),
            by_tid: grouped(recording.threads.iter().enumerate().map(|(index, it)| (it.tid, ThreadId::new(index)))),
            by_inode,
            by_timing: by_timing(recording, run.policy),
        }
    }

    pub fn with_tid(&self, tid: u32) -> &[ThreadId] {
        self.by_tid.get(&tid).filter(|_| tid != 0).map_or(&[], Vec::as_slice)
    }

    /// Returns the threads of the job that eBPF saw end such waits, and the part of the time that they account for.
    /// It is None if eBPF saw no such wait end.
    pub fn seen(&self, thread: ThreadId, waited: &Waited) -> Option<(Vec<ThreadId>, f64)> {
        let recording = self.run.recording;
        let keys = keys(recording, recording.threads[thread.index()].tid, waited.stack?);
        let mut shares = keys.iter().find_map(|key| self.by_stack.get(key))?.clone();
        shares.retain(|(tid, _)| !self.with_tid(*tid).is_empty());
        shares.order_by(|a, b| b.1.total_cmp(&a.1));
        let (covered, most) = (shares.iter().map(|(_, part)| part).sum(), shares.first().map_or(0.0, |it| it.1));
        let telling = shares.iter().filter(|(_, part)| *part >= self.run.policy.notable_share * most);
        Some((telling.flat_map(|(tid, _)| self.with_tid(*tid)).copied().collect(), covered))
    }

    /// Returns the threads that were seen to wake the futex on which it sleeps.
    pub fn at_futex(&self, thread: ThreadId, waited: &Waited) -> Vec<ThreadId> {
        let (recording, Some(futex)) = (self.run.recording, self.run.call_of(waited).and_then(|call| call.futex()))
        else {
            return Vec::new();
        };
        let wakes = &recording.ties.futex_wakes;
        let first = wakes.partition_point(|wake| wake.address < futex.address.saturating_sub(FUTEX_REACH));
        let near = wakes[first..].iter().take_while(|wake| wake.address.abs_diff(futex.address) <= FUTEX_REACH);
        let shares_memory = |wake: &&FutexWake| {
            recording.process_of(wake.thread) == recording.process_of(thread) || !crate::roles::calls::is_private(futex)
        };
        near.filter(shares_memory).map(|wake| wake.thread).filter(|&waker| waker != thread).take(MOST_WAKERS).collect()
    }

    /// Returns the threads of `process` that were seen to wait at this pipe or socket.
    pub fn at_inode(&self, inode: u64, process: ThreadId) -> impl Iterator<Item = ThreadId> {
        let all = self.by_inode.get(&inode).into_iter().flatten().copied();
        all.filter(move |&thread| self.run.recording.process_of(thread) == process).take(MOST_WAKERS)
    }

    pub fn by_timing(&self, thread: ThreadId) -> &[ThreadId] {
        self.by_timing.get(&thread).map_or(&[], Vec::as_slice)
    }
}

fn keys(recording: &Recording, tid: u32, stack: StackId) -> [(u32, &[FrameId]); 2] {
    let frames = &recording.stacks[stack.index()];
    MATCHED_FRAMES.map(|depth| (tid, &frames[..depth.min(frames.len())]))
}

/// Finds the threads that mostly have just woken or blocked when another wakes.
fn by_timing(recording: &Recording, policy: &Policy) -> Groups<ThreadId, ThreadId> {
    let switches = &recording.ties.switches;
    let wakings = switches.iter().enumerate().filter(|(_, switch)| !switch.blocks).map(|(index, switch)| {
        let before = switches[..index].iter().rev().take_while(|it| switch.time_ns - it.time_ns < WAKING_NS);
        (switch.thread, before.take(MOST_WAKERS).map(|it| it.thread).find(|&other| other != switch.thread))
    });
    let followers = grouped(wakings).into_iter().filter(|(_, all)| Precision::Least.is_met_by(all.len()));
    let leaders = followers.flat_map(|(thread, all)| {
        let counted = grouped(all.iter().flatten().map(|&other| (other, ()))).into_iter();
        let usual = counted.filter(|(_, times)| times.len() as f64 > policy.large_share * all.len() as f64);
        Vec::from_iter(usual.map(|(other, _)| (thread, other)))
    });
    grouped(leaders)
}
