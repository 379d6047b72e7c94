//! Samples by ptrace, for machines that refuse perf events.
//!
//! A thread is attached for one sample at a time: seized, interrupted, read and let go. Between
//! samples nothing is traced, so signals, job control, forks and execs behave as they do without
//! us, and if we die there is nothing to undo.

#[cfg(target_arch = "aarch64")]
mod first_argument;
mod registers;
mod repair;
mod schedule;

use std::collections::HashMap;
use std::fs::{self, File};

use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;
use stallscope_evidence::{State, ThreadId};
use stallscope_profile::{RawSample, Recorder, links_any};

use crate::clock::{Clock, MILLISECOND};
use crate::os::maps;
use crate::tasks::{Task, Tasks};
use registers::Registers;
use repair::Transfer;
use schedule::Schedule;

const STACK_BYTES: usize = 8192;
/// A thread that ran this recently may be running again, unknown to the last look.
const RECENT_TICKS: u32 = 16;
const MOST_THREADS_AT_ONCE: usize = 8;
/// A process that execs a setuid program while traced loses the privilege. Freshly forked ones are
/// about to exec, so they are left alone until they have run this long.
const SETTLED_NS: u64 = 20 * MILLISECOND;

#[derive(Default)]
pub(crate) struct PtraceSampler {
    held: HashMap<u32, Hold>,
    pub schedule: Schedule,
    last_sampled_tid: u32,
    /// Whether each executable, known by process and layout, is safe to trace.
    safe: HashMap<(u32, (u64, u64)), bool>,
    pub skipped_unsafe: bool,
}

enum Hold {
    Interrupted { pid: u32, thread: ThreadId },
    Finishing(Box<Transfer>),
}

impl PtraceSampler {
    /// Interrupts threads that are running now. Their stops arrive through `notice`.
    pub fn start_round(&mut self, now_ns: u64, tasks: &mut Tasks, recorder: &Recorder) {
        self.schedule.begin_round(now_ns);
        if !recorder.wants_samples_at(now_ns) {
            return;
        }

        // A wide program is sampled a few threads at a time, the same ones throughout a burst.
        let mut candidates: Vec<&mut Task> =
            tasks.iter_mut().filter(|task| task.idle_ticks < RECENT_TICKS || task.state == State::Runnable).collect();
        let first = candidates.partition_point(|task| task.tid <= self.last_sampled_tid);
        candidates.rotate_left(first);
        for task in candidates.into_iter().take(4 * MOST_THREADS_AT_ONCE) {
            if self.held.len() >= MOST_THREADS_AT_ONCE {
                break;
            }
            if self.schedule.ends_burst() {
                self.last_sampled_tid = task.tid;
            }
            let tid = Pid::from_raw(task.tid as i32);
            if !self.held.contains_key(&task.tid)
                && self.may_trace(task)
                && task.files.is_runnable()
                && ptrace::seize(tid, Options::PTRACE_O_TRACESYSGOOD).is_ok()
            {
                // This fails only for a thread that has just died, whose exit `notice` then gets.
                let _ = ptrace::interrupt(tid);
                self.held.insert(task.tid, Hold::Interrupted { pid: task.pid, thread: task.id });
            }
        }
    }

    /// Takes a wait status. A stopped thread is running again when this returns.
    pub fn notice(&mut self, tid: u32, status: i32, clock: Clock, recorder: &mut Recorder) {
        let hold = self.held.remove(&tid).filter(|_| libc::WIFSTOPPED(status));
        let transfer = match hold {
            None => return release_straggler(tid, status),
            Some(Hold::Finishing(transfer)) => transfer.proceed(tid, status),
            Some(Hold::Interrupted { pid, thread }) => {
                let time_ns = clock.now();
                let Some(registers) = Registers::read(tid) else { return release_straggler(tid, status) };
                let stack = registers::read_stack(tid, registers.stack_pointer(), STACK_BYTES);
                let transfer = repair::resume(tid, status, registers);
                self.schedule.resumed(clock.now());
                if !recorder.has_code_at(pid, registers.ip()) {
                    maps::record(pid, tid, true, recorder);
                }
                let (context, ip, registers) = (registers.context(), registers.ip(), registers.general());
                recorder.sample(RawSample { time_ns, pid, thread, context, ip, registers, stack: &stack });
                transfer
            }
        };
        self.held.extend(transfer.map(|transfer| (tid, Hold::Finishing(transfer))));
    }

    pub fn awaits_stops(&self) -> bool {
        self.held.values().any(|hold| matches!(hold, Hold::Interrupted { .. }))
    }

    /// Makes threads that are finishing a transfer report, and says whether any thread is still held.
    pub fn recall(&mut self) -> bool {
        for (&tid, hold) in &self.held {
            if let Hold::Finishing(_) = hold {
                let _ = ptrace::interrupt(Pid::from_raw(tid as i32));
            }
        }
        !self.held.is_empty()
    }

    pub fn forget(&mut self, pid: u32) {
        self.safe.retain(|(known, _), _| *known != pid);
    }

    /// Debuggers, and sanitizers at their leak check, use ptrace themselves and fail if it is taken.
    fn may_trace(&mut self, task: &Task) -> bool {
        let Some(reading) = &task.reading else { return false };
        if reading.awaits_exec && task.tid == task.pid && reading.counters.running_ns < SETTLED_NS {
            return false;
        }
        let safe = *self.safe.entry((task.pid, reading.layout)).or_insert_with(|| {
            let path = format!("/proc/{}/exe", task.tid);
            let is_our_fork = reading.awaits_exec && fs::read_link(&path).ok() == std::env::current_exe().ok();
            let traces = |file| links_any(&file, &["ptrace", "__asan_init", "__lsan_init", "__hwasan_init"]);
            is_our_fork || !File::open(path).is_ok_and(traces)
        });
        self.skipped_unsafe |= !safe;
        safe
    }
}

/// Lets go of a thread that stopped for us, if it did, with the signal that it was about to get.
pub(crate) fn release_straggler(tid: u32, status: i32) {
    if libc::WIFSTOPPED(status) {
        repair::detach(tid, status);
    }
}
