//! Samples by ptrace, for machines that refuse perf events. `docs/ptrace.md` explains the method.
//!
//! No sample may land in a system call, because to a call an interrupt is a signal. So a thread is followed from its
//! birth and stops before each call, and is interrupted only between calls. One that makes too many calls for that
//! gets a timer on its user time, which can fire only in its own code. Where neither is safe, it is let go.

mod adoption;
mod allowance;
mod calls;
mod conditions;
mod detour;
mod dispatch;
mod message;
mod programs;
mod registers;
mod request;
mod schedule;
mod serve;
mod start;
mod status;
mod stops;
mod thread;
mod tracer;

pub(crate) use start::Start;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use message::{Message, Snapshot};
use stallscope_evidence::{FutexWake, Obstacle, Release};
use stallscope_inspect::python;
use stallscope_process::clock::{Clock, GRACE};
use stallscope_process::{helper, tree};
use stallscope_profile::{RawSample, Recorder};

use crate::os::{maps, status_of};
use crate::tasks::Tasks;

pub(crate) struct PtraceSampler {
    line: UnixStream,
    unread: Vec<u8>,
    pub start: Start,
    /// It goes with the next sample.
    script: Option<Option<python::Stack>>,
    pub has_cut_stacks: bool,
    /// By TID, when on our clock each thread was let go, and why.
    released: BTreeMap<u32, (u64, Release)>,
}

impl PtraceSampler {
    pub fn start(pid: u32, start: Start) -> io::Result<Self> {
        let mut line = helper::start(c"sample-tracer", |line| _ = serve::serve(line, pid, start))?;
        let mut first = Message::Attached { errno: 0 }.encode();
        line.read_exact(&mut first)?;
        if let Some(Message::Attached { errno: errno @ 1.. }) = Message::decode(&mut &first[..]) {
            return Err(io::Error::from_raw_os_error(errno));
        }
        line.set_nonblocking(true)?;
        Ok(Self { line, unread: Vec::new(), start, script: None, has_cut_stacks: false, released: BTreeMap::new() })
    }

    pub fn drain(&mut self, clock: Clock, tasks: &mut Tasks, recorder: &mut Recorder) {
        // What arrived before the error is kept, and the error only says that no more has.
        let _ = self.line.read_to_end(&mut self.unread);
        let mut rest = &self.unread[..];
        while let Some(message) = Message::decode(&mut rest) {
            match message {
                Message::Script(script) => {
                    self.has_cut_stacks |= script.as_ref().is_some_and(|script| script.is_cut);
                    self.script = Some(script);
                }
                Message::Sample(snapshot) => record(snapshot, self.script.take(), clock, tasks, recorder),
                Message::Released { time_ns, tid, reason } => {
                    self.released.insert(tid, (clock.since_start(time_ns), reason));
                    tasks.stop_sampling(tid);
                }
                Message::Ended { time_ns, tid } => tasks.note_end(tid, clock.since_start(time_ns), recorder),
                // A thread that began and ended between two looks stays unseen.
                Message::Wakes { tid, .. } if tasks.get(tid).is_none() && status_of(tid).is_none() => {}
                Message::Wakes { pid, tid, address } => {
                    let thread = tasks.ensure(pid, tid, recorder).id;
                    recorder.ties.futex_wake(FutexWake { address, thread });
                }
                Message::Attached { .. } => {}
            }
        }
        self.unread.drain(..self.unread.len() - rest.len());
    }

    /// Takes the last samples. The tracer ends by itself once it has let every thread go.
    pub fn stop(&mut self, clock: Clock, tasks: &mut Tasks, recorder: &mut Recorder) {
        let _ = self.line.shutdown(Shutdown::Write);
        let _ = self.line.set_nonblocking(false).and(self.line.set_read_timeout(Some(GRACE)));
        self.drain(clock, tasks, recorder);
    }

    pub fn released_at(&self) -> BTreeMap<u32, u64> {
        self.released.iter().map(|(&tid, &(time_ns, _))| (tid, time_ns)).collect()
    }

    /// Words that follow "because", if any thread was let go.
    pub fn why_released(&self) -> Option<Obstacle> {
        Obstacle::all(
            BTreeSet::from_iter(self.released.values().map(|&(_, reason)| reason)).into_iter().map(Obstacle::Released),
        )
    }
}

/// A sample may come before any look has found the process's parent. Only a parent that is listed first is tied to its child.
fn ensure_ancestors(pid: u32, tasks: &mut Tasks, recorder: &mut Recorder) {
    const MOST: usize = 64;
    let parent = |&pid: &u32| Some(pid).filter(|_| tasks.get(pid).is_none()).and_then(tree::parent_of);
    let line = Vec::from_iter(std::iter::successors(Some(pid), parent).take(MOST));
    // The line of an orphan leads out of the job.
    if line.last().is_some_and(|&oldest| tasks.get(oldest).is_some()) {
        line.iter().skip(1).rev().for_each(|&ancestor| _ = tasks.ensure(ancestor, ancestor, recorder));
    }
}

fn record(
    snapshot: Snapshot,
    script: Option<Option<python::Stack>>,
    clock: Clock,
    tasks: &mut Tasks,
    recorder: &mut Recorder,
) {
    let Snapshot { time_ns, running_ns, pid, tid, context, ip, registers, stack } = snapshot;
    if !recorder.has_code_at(pid, ip) {
        maps::record(pid, tid, true, recorder);
    }
    // A process that has ended meanwhile has taken its mappings with it.
    if recorder.has_code_at(pid, ip) {
        ensure_ancestors(pid, tasks, recorder);
        let task = tasks.ensure(pid, tid, recorder);
        task.is_sampled = true;
        let (time_ns, thread) = (clock.since_start(time_ns), task.id);
        let sample = RawSample { time_ns, running_ns, pid, thread, context, ip, registers, stack: &stack };
        script.iter().for_each(|script| recorder.script_reading(&sample, script.as_ref()));
        recorder.sample(sample);
    }
}
