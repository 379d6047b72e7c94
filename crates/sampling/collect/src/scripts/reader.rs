//! A thread of ours for one CPU, which reads a script's frames at the instant of a sample.
//!
//! A sample holds the registers and the C stack, but a script's frames are on the heap and soon change. The sample wakes this
//! thread on the same CPU, so the kernel switches to it before the program runs another instruction. No signal is sent and no
//! system call is broken: to the program it is a preemption like any other.

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, SyncSender};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use stallscope_evidence::Context;
use stallscope_inspect::python;
use stallscope_perf_sys::Ring;
use stallscope_perf_sys::own::monotonic_ns;
use stallscope_process::clock::PromptWaking;

use super::budget::Budget;
use super::interpreters::Interpreters;
use crate::timed::Timed;

/// A switch takes some tens of microseconds. If we come later than this, the scheduler let the program go on first.
const PROMPT_NS: u64 = 100_000;
/// A thread in the kernel gives way only when it is about to leave.
const PROMPT_IN_KERNEL_NS: u64 = 1_000_000;

pub(crate) struct Reading {
    pub at: Timed,
    pub script: Option<python::Stack>,
    pub is_late: bool,
}

pub(super) struct Reader {
    pub cpu: usize,
    pub ring: Ring,
    /// It ends when this is closed.
    pub life: PipeReader,
    /// These processes have run another program since they were last read.
    pub renewed: Receiver<u32>,
    pub readings: SyncSender<Reading>,
}

impl Reader {
    pub fn run(mut self) {
        let mut cpus = CpuSet::new();
        let is_bound = cpus.set(self.cpu).and_then(|()| sched_setaffinity(Pid::from_raw(0), &cpus)).is_ok();
        let (_prompt, mut interpreters) = (PromptWaking::start(), Interpreters::default());
        let (mut prompt, mut late, mut budget) = (0u64, 0u64, Budget::default());
        while self.wait() {
            let mut latest = None;
            self.ring.drain(|bytes| latest = Timed::parse(bytes).or(latest.take()));
            let (Some(at), now_ns) = (latest, monotonic_ns()) else { continue };
            let limit_ns = if at.context == Context::Kernel { PROMPT_IN_KERNEL_NS } else { PROMPT_NS };
            let is_late = !is_bound || now_ns.saturating_sub(at.time_ns) > limit_ns;
            *(if is_late { &mut late } else { &mut prompt }) += 1;
            // Late readings still find each line in its share of the time, so they serve where there are hardly any others.
            if is_late && late < 8 * (prompt + 1) {
                continue;
            }
            self.renewed.try_iter().for_each(|pid| interpreters.forget(pid));
            let is_readable = interpreters.attach(at.pid, at.tid);
            let Some(script) = budget.spend(0, || is_readable.then(|| interpreters.stack(at.pid, at.tid))?) else {
                continue;
            };
            // With the queue full, nobody is taking samples either.
            let _ = self.readings.try_send(Reading { at, script, is_late });
        }
    }

    /// Returns false when it is time to end.
    fn wait(&self) -> bool {
        let mut watched = [self.ring.owner().as_fd(), self.life.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        let _ = poll(&mut watched, PollTimeout::NONE);
        watched.iter().all(|it| it.revents().is_none_or(|events| !events.contains(PollFlags::POLLHUP)))
    }
}
