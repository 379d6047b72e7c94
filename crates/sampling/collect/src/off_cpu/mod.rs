//! Time off the CPU: summed by eBPF where that is allowed, and else worked out from switch records.

mod switches;

use std::collections::{BTreeSet, HashMap};

use stallscope_bpf::{NewStack, Settings, StackKey, Sum, Tracer};
use stallscope_evidence::{Obstacle, OffCpuRow, Thread};
use stallscope_perf_sys::own::monotonic_ns;
use stallscope_profile::{UnwindStart, read_memory};
use stallscope_stat::target::thread_name;

use crate::os::syscall::{self, Look};

pub(crate) use switches::Switches;

const BLOCKED_STACK_BYTES: usize = 8192;
const MOST_STACKS: usize = 1 << 17;

/// Some waits of a thread, their stack, and when the last of them ended.
pub(crate) type Waited<Stack> = (OffCpuRow, Option<Stack>, u64);

/// A stack that is yet to be unwound.
pub(crate) struct Blocked<Key = StackKey> {
    pub key: Key,
    pub time_ns: u64,
    pub thread: Thread,
    pub start: UnwindStart,
    pub bytes: Vec<u8>,
}

/// `Stack` is what the caller has made of each.
pub(crate) struct KernelSums<Stack> {
    pub tracer: Tracer,
    stacks: HashMap<StackKey, Stack>,
    first_waits: Vec<Blocked>,
}

impl<Key> Blocked<Key> {
    /// None unless the thread is blocked now.
    pub fn look_at(pid: u32, tid: u32, key: Key) -> Option<Self> {
        let Look::Blocked(call) = syscall::look(&format!("/proc/{pid}/task/{tid}")) else { return None };
        let start = UnwindStart::of_blocked(call.ip, call.stack_pointer);
        let (thread, bytes) =
            (Thread { pid, tid, name: thread_name(tid) }, read_memory(tid, call.stack_pointer, BLOCKED_STACK_BYTES));
        Some(Self { key, time_ns: monotonic_ns(), thread, start, bytes })
    }
}

impl<Stack: Clone> KernelSums<Stack> {
    /// The error is words that follow "because".
    pub fn start(settings: Settings) -> Result<Self, Obstacle> {
        Ok(Self { tracer: Tracer::start(settings)?, stacks: HashMap::new(), first_waits: Vec::new() })
    }

    /// A command that is held before its exec, whose wait for that does not count.
    pub fn watch_command(&mut self, pid: u32) {
        self.tracer.watch(&Thread { pid, tid: pid, name: String::new() }, None);
    }

    /// Threads that start meanwhile are either watched with their parent, or found by the second pass.
    pub fn watch_running(&mut self, threads: impl Fn() -> Vec<(u32, u32)>) {
        let first = BTreeSet::from_iter(threads());
        let later = std::iter::once_with(|| threads().into_iter().filter(|thread| !first.contains(thread)));
        for (pid, tid) in first.iter().copied().chain(later.flatten()) {
            let blocked = Blocked::look_at(pid, tid, StackKey::of_first_wait(tid));
            self.tracer.watch(&Thread { pid, tid, name: thread_name(tid) }, blocked.as_ref().map(|it| it.key));
            self.first_waits.extend(blocked);
        }
    }

    /// The caller unwinds each, and hands it to `remember`.
    pub fn new_stacks(&mut self) -> Vec<Blocked> {
        let blocked = |NewStack { key, time_ns, thread, registers, bytes }| {
            let [ip, stack_pointer, frame_pointer, link_register] = registers;
            Blocked {
                key,
                time_ns,
                thread,
                start: UnwindStart { ip, stack_pointer, frame_pointer, link_register, lacks_frame_pointer: false },
                bytes,
            }
        };
        self.first_waits.drain(..).chain(self.tracer.new_stacks().into_iter().map(blocked)).collect()
    }

    pub fn remember(&mut self, key: StackKey, stack: Stack) {
        if self.stacks.len() >= MOST_STACKS {
            self.stacks.clear();
            self.tracer.forget_stacks();
        }
        self.stacks.insert(key, stack);
    }

    /// The sums that are due, or at the end all of them.
    pub fn harvest(&mut self, is_last: bool) -> Vec<Waited<Stack>> {
        let [ended, mut waiting] = if is_last { self.tracer.finish() } else { [self.tracer.harvest(), Vec::new()] };
        // A thread may have woken between our first look and its watch, and have run ever since.
        waiting.retain(|Sum { row, stack, .. }| {
            *stack != Some(StackKey::of_first_wait(row.thread.tid))
                || Blocked::look_at(row.thread.pid, row.thread.tid, ()).is_some()
        });
        let stack = |key: Option<StackKey>| self.stacks.get(&key?).cloned();
        ended.into_iter().chain(waiting).map(|sum| (sum.row, stack(sum.stack), sum.last_ns)).collect()
    }
}
