//! Turns the ledger into findings and a verdict, in words.

mod advice;
mod file;
mod findings;
mod memory;
mod run;
mod verdict;
mod wording;

pub(crate) use advice::usual_advice;
use stallscope_evidence::Recording;
pub(crate) use wording::phrase;

use crate::counters::{self, Agreement};
use crate::elapsed::Ledger;
use crate::running::Running;
use crate::{Cause, Diagnosis};

/// What the words may draw on.
#[derive(Clone, Copy)]
struct Facts<'a> {
    recording: &'a Recording,
    running: &'a Running,
    ledger: &'a Ledger,
    agreement: Agreement,
}

pub(crate) fn write(recording: &Recording, running: &Running, ledger: &Ledger, agreement: Agreement) -> Diagnosis {
    let facts = Facts { recording, running, ledger, agreement };
    let mut findings = findings::gather(facts);
    let verdict = verdict::reach(facts, &findings);
    let is_too_short = verdict::is_too_short(recording);
    findings.retain(|finding| !is_too_short && (finding.cause != Cause::Idle || verdict.cause == Cause::Idle));
    Diagnosis {
        memory: memory::answer(facts, &verdict),
        run: run::summarize(recording),
        notes: run::notes(facts),
        topdown: recording.run.counters.as_ref().and_then(counters::topdown),
        counted: recording.run.counters.as_ref().and_then(counters::summary),
        next_command: None,
        verdict,
        findings,
    }
}
