//! All that the parts of an answer may draw on.

use stallscope_evidence::{Recording, Source};

use crate::counters::Agreement;
use crate::elapsed::Ledger;
use crate::points::Points;
use crate::roles::Roles;
use crate::stalls::Stalls;
use crate::{Basis, Policy};

#[derive(Clone, Copy)]
pub(crate) struct Grounds<'a> {
    pub recording: &'a Recording,
    pub policy: &'a Policy,
    pub points: &'a Points<'a>,
    pub stalls: &'a Stalls,
    pub roles: &'a Roles,
    pub ledger: &'a Ledger,
    pub agreement: Agreement,
}

impl Grounds<'_> {
    pub(super) fn seconds(self) -> f64 {
        self.recording.elapsed_ns() as f64 / 1e9
    }

    pub(super) fn is_file(self) -> bool {
        matches!(self.recording.run.source, Source::File(_))
    }
}

pub(super) fn has_registers(recording: &Recording) -> bool {
    2 * recording.samples.iter().filter(|sample| !sample.registers.is_empty()).count() >= recording.samples.len()
}

pub(super) fn basis_of(source: Source) -> Basis {
    match source {
        Source::File(sampled) if sampled.is_exact => Basis::PreciseSamples,
        Source::Perf { .. } | Source::File(_) => Basis::TimerSamples,
        Source::Ptrace => Basis::PtraceSamples,
        Source::Os => Basis::Os,
    }
}
