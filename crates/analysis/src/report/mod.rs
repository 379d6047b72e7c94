//! Turns the ledger into findings and a verdict, in words.

mod advice;
mod findings;
mod memory;
mod run;
mod verdict;
mod wording;

use stallscope_evidence::Recording;

use crate::elapsed::Ledger;
use crate::running::Running;
use crate::{Cause, Diagnosis};

/// What the words may draw on.
#[derive(Clone, Copy)]
struct Facts<'a> {
    recording: &'a Recording,
    running: &'a Running,
    ledger: &'a Ledger,
}

pub(crate) fn write(recording: &Recording, running: &Running, ledger: &Ledger) -> Diagnosis {
    let facts = Facts { recording, running, ledger };
    let mut findings = findings::gather(facts);
    let verdict = verdict::reach(facts, &findings);
    let is_too_short = verdict::is_too_short(recording);
    findings.retain(|finding| !is_too_short && (finding.cause != Cause::Idle || verdict.cause == Cause::Idle));
    Diagnosis {
        memory: memory::answer(facts, &verdict),
        run: run::summarize(recording),
        notes: run::notes(facts),
        verdict,
        findings,
    }
}
