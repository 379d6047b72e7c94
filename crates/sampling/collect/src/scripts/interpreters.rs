//! Finds the interpreter in a process, and keeps what is known of it.

use std::collections::HashMap;

use stallscope_evidence::{Gap, Unread};
use stallscope_inspect::python::{self, Python};
use stallscope_inspect::{Remote, own_id};
use stallscope_profile::{exports_of, is_alive};
use stallscope_runtimes::CPYTHON;

use crate::os::maps;

/// Not every holder of these hears of exits, so those that have ended are looked for once there are this many more.
const PROCESSES_BETWEEN_SWEEPS: usize = 256;
const MOST_THREADS: usize = 4096;
/// After this many failures in a row, a thread is tried only once in as many times.
const PATIENCE: u32 = 8;

#[derive(Default)]
pub(crate) struct Interpreters {
    by_pid: HashMap<u32, Process>,
    /// This is the latest reason for which an interpreter could not be read.
    failure: Option<Unread>,
    has_found_one: bool,
    swept_to: usize,
    pub has_cut_stacks: bool,
}

#[derive(Default)]
struct Process {
    python: Option<Python>,
    failures: u32,
    threads: HashMap<u32, Thread>,
}

struct Thread {
    own_id: u32,
    failures: u32,
}

impl Interpreters {
    /// Returns whether it has an interpreter that can be read.
    pub fn attach(&mut self, pid: u32, tid: u32) -> bool {
        if self.by_pid.len() >= self.swept_to + PROCESSES_BETWEEN_SWEEPS {
            self.by_pid.retain(|&pid, _| is_alive(pid));
            self.swept_to = self.by_pid.len();
        }
        let process = self.by_pid.entry(pid).or_default();
        if process.python.is_none() {
            process.failures = process.failures.saturating_add(1);
            // A program may load an interpreter at any time.
            match process.failures.is_power_of_two().then(|| find(tid)).flatten() {
                Some(Ok(python)) => (process.python, self.has_found_one) = (Some(python), true),
                Some(Err(why)) if is_alive(tid) => self.failure = Some(why),
                _ => {}
            }
        }
        process.python.is_some()
    }

    pub fn note(&self) -> Option<Gap> {
        // One that has yet to load its `libpython` seems to export nothing, and one that execs meanwhile to refuse us.
        let may_pass = |why: &Unread| matches!(why, Unread::Embedded | Unread::Refused);
        let why = self.failure.clone().filter(|why| !(may_pass(why) && self.has_found_one))?;
        Some(Gap::UnreadFrames { runtime: CPYTHON.name.into(), why })
    }

    /// The thread must stand still meanwhile. Returns None if it could not be read, and Some(None) if it runs no script.
    pub fn stack(&mut self, pid: u32, tid: u32) -> Option<Option<python::Stack>> {
        self.read(pid, tid, Python::stack).map(|stack| Some(stack).filter(|it| !it.groups.is_empty()))
    }

    pub fn stack_of_blocked(&mut self, pid: u32, tid: u32) -> Option<python::Stack> {
        self.read(pid, tid, Python::stack_of_blocked)
    }

    fn read(
        &mut self,
        pid: u32,
        tid: u32,
        read: fn(&mut Python, &Remote, u32) -> Option<python::Stack>,
    ) -> Option<python::Stack> {
        self.attach(pid, tid).then_some(())?;
        let Process { python, threads, .. } = self.by_pid.get_mut(&pid)?;
        if threads.len() >= MOST_THREADS {
            threads.clear();
        }
        let thread = threads.entry(tid).or_insert_with(|| Thread { own_id: own_id(tid), failures: 0 });
        // A library's own threads run no script, and each try searches all the interpreter's.
        let is_due = thread.failures < PATIENCE || thread.failures.is_multiple_of(PATIENCE) || tid == pid;
        let stack = python.as_mut().filter(|_| is_due).and_then(|python| read(python, &Remote(tid), thread.own_id));
        thread.failures =
            if stack.as_ref().is_some_and(|it| !it.groups.is_empty()) { 0 } else { thread.failures.wrapping_add(1) };
        self.has_cut_stacks |= stack.as_ref().is_some_and(|stack| stack.is_cut);
        stack
    }

    pub fn has(&self, pid: u32) -> bool {
        self.by_pid.get(&pid).is_some_and(|process| process.python.is_some())
    }

    /// It is for a process that has ended, or runs another program.
    pub fn forget(&mut self, pid: u32) {
        self.by_pid.remove(&pid);
    }
}

/// The executable may be only a few lines that call the library.
fn find(tid: u32) -> Option<Result<Python, Unread>> {
    let tries = maps::read(tid).filter(|map| !map.is_data).filter_map(|map| {
        let name = map.path.rsplit('/').next().filter(|name| CPYTHON.owns(name))?;
        Some(Python::new(&Remote(tid), exports_of(tid, &map, python::EXPORTS)?, name))
    });
    tries.min_by_key(|tried| tried.as_ref().err().map(|why| *why == Unread::Embedded))
}
