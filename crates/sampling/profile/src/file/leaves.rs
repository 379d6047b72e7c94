//! Sums by the innermost frame of each stack.
//!
//! A large program has nearly as many of those as samples. Looking each up in a table would miss the cache every time, so
//! they are listed and sorted instead, which also lets the naming and the views go through memory in order.

use foldhash::HashMap;
use stallscope_evidence::{CallId, Frame, ThreadId};

use super::SampleFile;
use super::chain::Step;

/// So many fit a core's own cache.
const MOST_RECENT: usize = 1 << 14;
/// A shorter list is not worth merging before the end.
const FEWEST_TO_MERGE: usize = 1 << 19;

/// All that tells tallies apart, but for the innermost frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Setting {
    pub caller: Option<CallId>,
    pub task: ThreadId,
    pub cpu: Option<u16>,
    pub event: u16,
    pub is_exact: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub frame: Frame,
    pub setting: Setting,
    pub samples: u64,
    pub period: u64,
}

impl Leaf {
    /// Sorting and merging must agree on this.
    fn key(&self) -> (Frame, Setting) {
        (self.frame, self.setting)
    }
}

#[derive(Default)]
pub(super) struct Leaves {
    recent: HashMap<(Step, Setting), (u64, u64)>,
    listed: Vec<Leaf>,
    /// So many at the list's start are distinct and in order.
    merged: usize,
}

impl Leaves {
    #[inline]
    pub fn add(&mut self, step: Step, setting: Setting, period: u64, file: &SampleFile) {
        let (samples, sum) = self.recent.entry((step, setting)).or_default();
        (*samples, *sum) = (*samples + 1, sum.saturating_add(period));
        if self.recent.len() >= MOST_RECENT - MOST_RECENT / 8 {
            self.list_recent(file);
            if self.listed.len() > FEWEST_TO_MERGE.max(2 * self.merged) {
                self.merge();
            }
        }
    }

    pub fn distinct(&self) -> usize {
        self.merged
    }

    pub fn finish(mut self, file: &SampleFile) -> Vec<Leaf> {
        self.list_recent(file);
        self.merge();
        self.listed
    }

    fn list_recent(&mut self, file: &SampleFile) {
        self.listed.extend(self.recent.drain().map(|((step, setting), (samples, period))| {
            let frame = file.history.locate(step.space, file.address_of(step), &file.library);
            Leaf { frame, setting, samples, period }
        }));
    }

    fn merge(&mut self) {
        self.listed.sort_unstable_by_key(Leaf::key);
        add_up_equal(&mut self.listed);
        self.merged = self.listed.len();
    }
}

/// Each list is in order, and so is the result.
pub(super) fn unite(lists: Vec<Vec<Leaf>>) -> Vec<Leaf> {
    let mut lists = lists.into_iter();
    let mut all = lists.next().unwrap_or_default();
    lists.for_each(|list| all.extend(list));
    // This sort finds the runs that are in order already.
    all.sort_by_key(Leaf::key);
    add_up_equal(&mut all);
    all
}

fn add_up_equal(sorted: &mut Vec<Leaf>) {
    sorted.dedup_by(|later, kept| {
        let is_same = later.key() == kept.key();
        if is_same {
            (kept.samples, kept.period) = (kept.samples + later.samples, kept.period.saturating_add(later.period));
        }
        is_same
    });
}
