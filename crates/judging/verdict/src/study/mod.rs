//! A recording's evidence in more detail than a verdict: by instruction, by thread and by address.

mod branches;
mod heap;
mod instructions;
mod memory;
mod timeline;

pub use branches::{BlockRow, BranchView, EdgeRow};
pub use instructions::{Insight, Track};
pub use memory::{MemoryRow, MemoryView, SharedLine};
use stallscope_evidence::Recording;
pub use timeline::{Lane, Timeline};

use crate::elapsed::Ledger;
use crate::points::Points;
use crate::runtime::Roles;
use crate::stalls::{self, Stalls};
use crate::{Account, Diagnosis, counters, elapsed, off_cpu, placement, ranks, regions, report};

pub struct Study<'a> {
    pub recording: &'a Recording,
    points: Points<'a>,
    roles: Roles,
    running: Stalls,
}

impl<'a> Study<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        let (points, roles) = (Points::read(recording), Roles::of(recording));
        Self { recording, running: stalls::judge(&points, &roles), points, roles }
    }

    pub fn diagnosis(&self) -> Diagnosis {
        let Self { recording, running, roles, .. } = self;
        let diagnosis = ranks::diagnose_each(recording, roles).unwrap_or_else(|| self.judged().1);
        let off_cpu =
            off_cpu::summarize(recording, &diagnosis.findings, || elapsed::off_cpu_rows(recording, running, roles));
        Diagnosis { regions: regions::summarize(recording, running), off_cpu, ..diagnosis }
    }

    pub(crate) fn judged(&self) -> (Ledger, Diagnosis) {
        let Self { recording, running, roles, .. } = self;
        let mut ledger = elapsed::divide(recording, running, roles);
        let agreement =
            recording.run.counters.as_ref().map(|counted| counters::reconcile(counted, running, &mut ledger));
        placement::blame_remote_memory(recording, &mut ledger);
        let diagnosis = report::write(recording, running, &ledger, agreement.unwrap_or(counters::Agreement::Unknown));
        (ledger, diagnosis)
    }

    /// What `threads` threads did with their time, from `from_ns` on.
    pub fn account(&self, threads: u32, from_ns: u64) -> Account {
        Account::of(&self.points, &self.running, &self.roles, self.judged(), threads, from_ns)
    }
}

/// The key that comes up most often, and how often.
fn commonest<K: Ord>(keys: impl Iterator<Item = K>) -> Option<(K, usize)> {
    crate::sorting::grouped(keys.map(|key| (key, ())))
        .into_iter()
        .map(|(key, all)| (key, all.len()))
        .max_by_key(|(_, count)| *count)
}
