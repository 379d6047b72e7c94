//! Internal to stallscope: loads `program/waits.c`, which sums time off the CPU in the kernel, and reads its sums.
#![forbid(unsafe_code)]

mod load;
mod maps;

use std::os::fd::{AsFd, BorrowedFd};

use aya::Ebpf;
use aya::maps::{HashMap, MapData, PerCpuArray, RingBuf};
use maps::{CpuWords, KeyWords, SumWords, ThreadWords};
pub use maps::{NewStack, StackKey, Sum};
use stallscope_evidence::Thread;
use stallscope_perf_sys::own::monotonic_ns;

/// A handler that read the clock just before a period ended is done by then.
const SETTLING_NS: u64 = 2_000_000;

#[derive(Clone, Copy)]
pub struct Settings {
    /// Every thread but the kernel's and ours, and not only those given to `watch`.
    pub watches_all: bool,
    pub watches_children: bool,
    /// Sums are kept apart for each period of 2 to this power of nanoseconds, so that old ones can be taken away.
    pub period_bits: u32,
}

pub struct Tracer {
    /// Dropping it detaches the program.
    program: Option<Ebpf>,
    threads: HashMap<MapData, u32, ThreadWords>,
    sums: HashMap<MapData, KeyWords, SumWords>,
    known_stacks: HashMap<MapData, u64, u32>,
    cpus: PerCpuArray<MapData, CpuWords>,
    stacks: RingBuf<MapData>,
    period_bits: u32,
    harvested_period: u32,
}

impl Tracer {
    /// `blocked_at` is the key that the caller gives its stack, if it is blocked now.
    pub fn watch(&mut self, thread: &Thread, blocked_at: Option<StackKey>) {
        const ONLY_IF_NEW: u64 = 1;
        // One that is there already was started by a watched thread, and is known better.
        let _ = self.threads.insert(thread.tid, maps::seed(thread, blocked_at, monotonic_ns()), ONLY_IF_NEW);
    }

    /// It can be read when there are new stacks.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.stacks.as_fd()
    }

    pub fn new_stacks(&mut self) -> Vec<NewStack> {
        // The ring holds fewer, so this ends however fast it fills.
        const MOST: usize = 512;
        std::iter::from_fn(|| self.stacks.next().map(|record| NewStack::parse(&record))).take(MOST).flatten().collect()
    }

    /// Makes the program send each again.
    pub fn forget_stacks(&mut self) {
        Vec::from_iter(self.known_stacks.keys().flatten()).iter().for_each(|key| _ = self.known_stacks.remove(key));
    }

    /// Takes away the sums of periods that are over.
    pub fn harvest(&mut self) -> Vec<Sum> {
        let period = (monotonic_ns().saturating_sub(SETTLING_NS) >> self.period_bits) as u32;
        match std::mem::replace(&mut self.harvested_period, period) == period {
            true => Vec::new(),
            false => self.take_sums(|own| (period.wrapping_sub(own) as i32) > 0),
        }
    }

    /// Stops, and gives the remaining sums and then the waits that are still going on.
    pub fn finish(&mut self) -> [Vec<Sum>; 2] {
        let end_ns = monotonic_ns();
        // Before detaching, which takes a while and misses wakings meanwhile.
        let mut waiting = Vec::from_iter(self.threads.iter().flatten().filter_map(|(_, it)| Sum::so_far(it, end_ns)));
        let ended = self.take_sums(|_| true);
        // A wait that ended between the two is in both.
        let is_late = |sum: &&Sum| sum.last_ns > end_ns;
        let late = std::collections::BTreeSet::from_iter(ended.iter().filter(is_late).map(|sum| sum.row.thread.tid));
        waiting.retain(|sum| !late.contains(&sum.row.thread.tid));
        self.detach();
        [ended, waiting]
    }

    /// This waits on the kernel for a tenth of a second, in which other work can be done.
    fn detach(&mut self) {
        if let Some(program) = self.program.take() {
            let _ = std::thread::Builder::new().spawn(move || drop(program));
        }
    }

    /// Waits and threads for which the kernel's tables had no room.
    pub fn lost(&self) -> u64 {
        self.cpus.get(&0, 0).map_or(0, |cpus| cpus.iter().map(maps::lost).sum())
    }

    fn take_sums(&mut self, is_due: impl Fn(u32) -> bool) -> Vec<Sum> {
        let keys = Vec::from_iter(self.sums.keys().flatten().filter(|key| is_due(maps::period(key))));
        let take = |key| Some(Sum::parse(key, self.sums.get(&key, 0).ok().filter(|_| self.sums.remove(&key).is_ok())?));
        keys.into_iter().filter_map(take).collect()
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.detach();
    }
}
