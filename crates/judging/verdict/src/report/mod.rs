//! Turns the ledger into findings and a verdict, in words.

mod advice;
mod file;
mod findings;
mod memory;
mod run;
mod verdict;
mod wording;

pub(crate) use advice::{advise, own_cache, usual_advice};
pub(crate) use findings::{SMALLEST_FINDING, heaviest};
pub use run::describe_ending;
pub(crate) use run::plain_notes;
use stallscope_evidence::Recording;
pub(crate) use verdict::{LOSS_AGAINST_WORK, is_work};
pub(crate) use wording::phrase;

use crate::counters::{self, Agreement};
use crate::elapsed::Ledger;
use crate::stalls::Stalls;
use crate::{Cause, Detail, Diagnosis, Roofline, ceilings};

/// What the words may draw on.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub recording: &'a Recording,
    pub running: &'a Stalls,
    pub ledger: &'a Ledger,
    pub agreement: Agreement,
}

pub(crate) fn write(recording: &Recording, running: &Stalls, ledger: &Ledger, agreement: Agreement) -> Diagnosis {
    let facts = Facts { recording, running, ledger, agreement };
    let mut findings = findings::gather(facts);
    let verdict = verdict::reach(facts, &findings);
    let is_too_short = verdict::is_too_short(recording);
    findings.retain(|finding| !is_too_short && (finding.cause != Cause::Idle || verdict.cause == Cause::Idle));
    let (bandwidth, roofline) = ceilings::find(recording, running);
    let streams = findings.iter_mut().find(|finding| matches!(finding.detail, Some(Detail::Bandwidth | Detail::Numa)));
    if let (Some(finding), Some(bandwidth)) = (streams, &bandwidth) {
        let sentences = [bandwidth.sentence(recording.run.machine.measured.is_some())]
            .into_iter()
            .chain(roofline.iter().map(Roofline::sentence));
        let sentences = Vec::from_iter(sentences).join(" ");
        finding.background = Some(format!("{sentences} {}", finding.background.take().unwrap_or_default()));
        finding.evidence.push(sentences);
    }
    Diagnosis {
        memory: memory::answer(facts, &verdict, bandwidth),
        roofline,
        run: run::summarize(recording),
        notes: run::notes(facts),
        topdown: recording.run.counters.as_ref().and_then(counters::topdown),
        counted: recording.run.counters.as_ref().and_then(counters::summary),
        ..Diagnosis::of(verdict, findings)
    }
}
