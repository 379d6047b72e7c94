//! The virtual machines among the watched processes, whose own structures name the code that they generate.

use std::collections::HashMap;

use stallscope_evidence::{Gap, Mapping, Unread};
use stallscope_inspect::hotspot::{self, HotSpot, Unwound};
use stallscope_inspect::{Remote, own_id};
use stallscope_machine::Arch;
use stallscope_runtimes::HOTSPOT;

use crate::Library;
use crate::unwind::Walk;

/// A machine that is still starting, or that has yet to be loaded, is looked for again after this.
const RETRY_NS: u64 = 20_000_000;

#[derive(Default)]
pub(super) struct Machines {
    by_pid: HashMap<u32, Machine>,
    pub heap_limit_bytes: Option<u64>,
    failure: Option<Unread>,
}

enum Machine {
    Known(Box<HotSpot>),
    NotBefore { time_ns: u64 },
}

/// A process at one time.
#[derive(Clone, Copy)]
pub(super) struct Process<'a> {
    pub pid: u32,
    pub mappings: &'a [Mapping],
    pub now_ns: u64,
}

impl Machines {
    pub fn unwind(&mut self, process: Process, library: &Library, walk: &Walk) -> Option<Unwound> {
        let Process { pid, now_ns, .. } = process;
        if self.by_pid.get(&pid).is_none_or(|it| matches!(it, Machine::NotBefore { time_ns } if now_ns >= *time_ns)) {
            let machine = self.attach(process, library);
            self.by_pid.insert(pid, machine);
        }
        let Some(Machine::Known(machine)) = self.by_pid.get_mut(&pid) else { return None };
        machine.unwind(&Remote(pid), |address| walk.word(address), walk.position(Arch::HOST), now_ns)
    }

    fn attach(&mut self, Process { pid, mappings, now_ns }: Process, library: &Library) -> Machine {
        let own = mappings.iter().find(|it| HOTSPOT.owns(library.entries[it.module.index()].module.file_name()));
        let exports = own.and_then(|it| Some(library.binary(it.module)?.exports(hotspot::EXPORTS, it.bias)));
        match exports.map_or(Ok(None), |exports| HotSpot::new(&Remote(pid), exports)) {
            Ok(Some(machine)) => {
                self.heap_limit_bytes = self.heap_limit_bytes.max(machine.heap_limit(&Remote(pid)));
                Machine::Known(machine.into())
            }
            Ok(None) => Machine::NotBefore { time_ns: now_ns + RETRY_NS },
            Err(why) => {
                // One that has ended meanwhile refused nothing.
                self.failure = Some(why).filter(|_| crate::target::is_alive(pid)).or(self.failure.take());
                Machine::NotBefore { time_ns: u64::MAX }
            }
        }
    }

    pub fn has(&self, pid: u32) -> bool {
        matches!(self.by_pid.get(&pid), Some(Machine::Known(_)))
    }

    pub fn awaited_monitor(&mut self, pid: u32, tid: u32) -> Option<String> {
        let Some(Machine::Known(machine)) = self.by_pid.get_mut(&pid) else { return None };
        machine.awaited_monitor(&Remote(pid), own_id(tid))
    }

    pub fn forget(&mut self, pid: u32) {
        self.by_pid.remove(&pid);
    }

    pub fn note(self) -> Option<Gap> {
        self.failure.map(|why| Gap::UnreadFrames { runtime: HOTSPOT.name.into(), why })
    }
}
