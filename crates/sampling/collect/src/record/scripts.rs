//! Reads scripts' frames beside the samples of `record`.

use stallscope_evidence::Gap;
use stallscope_profile::SavedScripts;
use stallscope_runtimes::CPYTHON;

use crate::scripts::{self, Interpreters, Reading, ScriptTimers};

#[derive(Default)]
pub(super) struct Scripts {
    interpreters: Interpreters,
    timers: ScriptTimers,
    saved: SavedScripts,
}

impl Scripts {
    pub fn note_mapping(&mut self, pid: u32, path: &str) {
        if CPYTHON.owns(path.rsplit('/').next().unwrap_or_default()) {
            self.look_at(pid);
        }
    }

    pub fn look_at(&mut self, pid: u32) {
        if self.interpreters.attach(pid, pid) {
            self.timers.watch(pid);
        }
        self.interpreters.forget(pid);
    }

    pub fn drain(&mut self) {
        for Reading { at, script, .. } in self.timers.drain() {
            self.saved.add(at.tid, at.time_ns, at.context, at.ip, script.as_ref());
        }
    }

    pub fn finish(self) -> (SavedScripts, Vec<Gap>) {
        let notes = self
            .interpreters
            .note()
            .into_iter()
            .chain(self.timers.notes())
            .chain(self.timers.has_cut_stacks.then(scripts::note_of_cut_stacks));
        (self.saved.finish(), notes.collect())
    }
}
