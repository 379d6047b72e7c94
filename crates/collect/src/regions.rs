//! The regions that a command names: what went wrong with them, and their part in a recording.

use std::cell::RefCell;
use std::rc::Rc;

use stallscope_evidence::NamedRegion;
use stallscope_profile::Recorder;
use stallscope_regions::{DEEPEST, Heard, Listener, MOST_IN_A_LANE, RegionTotals};

use crate::clock::Clock;

/// `times_open_calls` says whether the report has the time of calls that are still open.
pub(crate) fn notes(heard: &Heard, times_open_calls: bool) -> impl Iterator<Item = String> + use<> {
    let names = |has: fn(&RegionTotals) -> bool| {
        let all = Vec::from_iter(heard.regions.iter().filter(|region| has(region)).map(|region| &*region.path));
        let more = if all.len() > 3 { format!(" and {} more", all.len() - 3) } else { String::new() };
        (!all.is_empty()).then(|| all[..all.len().min(3)].join(", ") + &more)
    };
    let unended = names(|region| region.unended > 0).map(|names| {
        format!("Regions that lacked an end, and ran on until an outer one or their thread ended: {names}.")
    });
    let open = names(|region| region.open > 0)
        .filter(|_| !times_open_calls)
        .map(|names| format!("Regions that were open when counting ended, whose last calls are left out: {names}."));
    let stray = (heard.stray_ends > 0)
        .then(|| format!("Ends that matched no open region of their thread, and were ignored: {}.", heard.stray_ends));
    let skipped = (heard.skipped > 0).then(|| {
        format!(
            "Calls of regions past the limits of {DEEPEST} levels and {MOST_IN_A_LANE} regions a thread, which count for the \
             region around them: {}.",
            heard.skipped
        )
    });
    [unended, open, stray, skipped].into_iter().flatten()
}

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
    pub fn finish(self, recorder: &mut Recorder) -> Vec<String> {
        let (heard, span_ns) = (self.listener.borrow().heard(), self.since.now());
        let notes = notes(&heard, true).collect();
        for RegionTotals { path, calls, open, times_ns, places, .. } in heard.regions {
            let thread_ns = times_ns.iter().map(|[ended_ns, open_ns]| ended_ns.saturating_add(*open_ns)).collect();
            let calls = calls.saturating_add(open);
            recorder.name_region(NamedRegion { path, calls, thread_ns, span_ns, looks: Vec::new() }, places);
        }
        notes
    }
}
