//! The regions that a command names: and their part in a recording.

use std::cell::RefCell;
use std::rc::Rc;

use stallscope_evidence::{Gap, NamedRegion};
use stallscope_process::clock::Clock;
use stallscope_profile::Recorder;
use stallscope_region_channel::{Listener, RegionTotals};

/// Threads only read the clock for it, since system calls of ours would pass for the program's.
pub(crate) struct RegionWatch {
    pub listener: Rc<RefCell<Listener>>,
    since: Clock,
}

impl RegionWatch {
    pub fn offer() -> Option<Self> {
        Some(Self { listener: RefCell::new(Listener::open(&[], true)?).into(), since: Clock::start() })
    }

    /// Shares are of the time from here.
    pub fn start(&mut self) {
        self.since = Clock::start();
    }

    pub fn label(&self, clock: Clock, recorder: &mut Recorder) {
        let listener = Rc::clone(&self.listener);
        recorder.label_with(move |tid, time_ns| listener.borrow_mut().region_at(tid, clock.origin_ns() + time_ns));
    }

    /// Returns the notes.
    pub fn finish(self, recorder: &mut Recorder) -> Vec<Gap> {
        let (heard, span_ns) = (self.listener.borrow().heard(), self.since.now());
        let notes = stallscope_stat::region_notes::notes(&heard, true).collect();
        for RegionTotals { path, calls, open, times_ns, places, .. } in heard.regions {
            let thread_ns = times_ns.iter().map(|[ended_ns, open_ns]| ended_ns.saturating_add(*open_ns)).collect();
            let calls = calls.saturating_add(open);
            recorder.name_region(NamedRegion { path, calls, thread_ns, span_ns, ..NamedRegion::default() }, places);
        }
        notes
    }
}
