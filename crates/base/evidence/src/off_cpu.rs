//! Time off the CPU, summed by thread, stack and waker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Obstacle, StackId, Thread};

/// Past this, rows lose their IDs, and past twice this their names and stacks too.
const MOST_ROWS: usize = 10_000;
/// The event of a perf.data whose periods are blocked time. perf has the same name for it.
pub const OFF_CPU_EVENT: &str = "offcpu-time";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OffCpu {
    /// Why eBPF was not used.
    pub without_bpf: Option<Obstacle>,
    /// Empty where the timeline says as much.
    pub rows: Vec<OffCpuRow>,
    /// Waits that are missing from the rows.
    pub lost: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OffCpuRow {
    pub thread: Thread,
    pub stack: Option<StackId>,
    pub waker: Option<Waker>,
    /// How often it left the CPU.
    pub count: u64,
    pub blocked_ns: u64,
    /// From its waking or preemption until it ran again.
    pub queued_ns: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Waker {
    /// With IDs of 0, it is outside our PID namespace.
    Thread(Thread),
    Timer,
    Network,
    Disk,
    Interrupt,
}

/// Adds rows up in bounded memory.
#[derive(Default)]
pub struct OffCpuSums(BTreeMap<(Thread, Option<StackId>, Option<Waker>), [u64; 3]>);

impl OffCpuSums {
    pub fn add(&mut self, OffCpuRow { thread, stack, waker, count, blocked_ns, queued_ns }: OffCpuRow) {
        let mut key = (thread, stack, waker);
        if self.0.len() >= MOST_ROWS && !self.0.contains_key(&key) {
            let waker = if let Some(Waker::Thread(waker)) = &mut key.2 { Some(waker) } else { None };
            waker.into_iter().chain([&mut key.0]).for_each(|thread| (thread.pid, thread.tid) = (0, 0));
        }
        if self.0.len() >= 2 * MOST_ROWS && !self.0.contains_key(&key) {
            key = Default::default();
        }
        let sums = self.0.entry(key).or_default();
        *sums = [sums[0].saturating_add(count), sums[1].saturating_add(blocked_ns), sums[2].saturating_add(queued_ns)];
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.0.keys().filter_map(|(_, stack, _)| *stack)
    }

    pub fn into_rows(self) -> Vec<OffCpuRow> {
        let row = |((thread, stack, waker), [count, blocked_ns, queued_ns]): (_, [u64; 3])| OffCpuRow {
            thread,
            stack,
            waker,
            count,
            blocked_ns,
            queued_ns,
        };
        self.0.into_iter().map(row).collect()
    }
}
