//! A recording's evidence in more detail than a verdict: by instruction, by thread and by address.

mod branches;
mod heap;
mod instructions;
mod memory;
mod timeline;

pub use branches::{BlockRow, BranchView, EdgeRow};
pub use instructions::{Insight, Pattern, Track};
pub use memory::{MemoryRow, MemoryView, Object, RowKey, SharedLine};
use stallscope_evidence::Recording;

use crate::analysis::Analysis;
use crate::{Account, Diagnosis, Policy, elapsed, off_cpu, ranks, regions};

pub use timeline::{Lane, Timeline};

pub struct Study<'a> {
    pub recording: &'a Recording,
    analysis: Analysis<'a>,
}

pub fn diagnose(recording: &Recording) -> Diagnosis {
    Study::of(recording).diagnosis()
}

impl<'a> Study<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        Self { recording, analysis: Analysis::of(recording, &Policy::USUAL) }
    }

    /// Returns what another policy makes of the evidence, as one program and without trials.
    pub fn judge_under(&self, policy: &Policy) -> Diagnosis {
        self.analysis.judge_under(policy)
    }

    pub fn diagnosis(&self) -> Diagnosis {
        let (recording, analysis @ Analysis { stalls, roles, policy, .. }) = (self.recording, &self.analysis);
        let diagnosis = ranks::diagnose_each(analysis).unwrap_or_else(|| analysis.judge_with_trials().1);
        let rows = || elapsed::off_cpu_rows(recording, stalls, roles, policy);
        let off_cpu = off_cpu::summarize(recording, &diagnosis.findings, rows);
        Diagnosis { regions: regions::summarize(recording, stalls), off_cpu, ..diagnosis }
    }

    /// Returns what `threads` threads did with their time, from `from_ns` on.
    pub fn account(&self, threads: u32, from_ns: u64) -> Account {
        Account::of(&self.analysis, threads, from_ns)
    }
}
