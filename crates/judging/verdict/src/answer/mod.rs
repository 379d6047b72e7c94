//! Turns the ledger into findings and a verdict.

mod advice;
mod awaited;
mod data;
mod deadlock;
mod delayed_acks;
mod doubts;
mod facts;
mod findings;
mod grounds;
mod lock;
mod memory;
mod notes;
mod processes;
mod run;
mod runtime_advice;
mod verdict;

use crate::{
    Cause, Detail, Diagnosis, Fact, Finding, Form, MemoryAnswer, Note, Saving, Verdict, ceilings, placement, tuning,
};

pub(crate) use advice::advise;
pub(crate) use grounds::Grounds;
pub(crate) use notes::plain_notes;

/// Returns the cause that `write` would give its verdict.
pub(crate) fn cause(grounds: Grounds) -> Cause {
    verdict::choose(grounds, &findings::outline(grounds)).map_or(Cause::Inconclusive, |leading| leading.cause)
}

pub(crate) fn write(grounds: Grounds) -> Diagnosis {
    let Grounds { recording, stalls, ledger, policy, .. } = grounds;
    let mut findings = findings::gather(grounds);
    let mut deadlock = deadlock::find(grounds);
    let is_blocked = |finding: &&mut Finding| matches!(finding.cause, Cause::Locks | Cause::Waiting);
    if let Some(finding) = findings.first_mut().filter(is_blocked).filter(|_| deadlock.is_some()) {
        (finding.form, finding.facts) = (Some(Form::Deadlock), Vec::from_iter(deadlock.take().map(Fact::Deadlock)));
    }
    let verdict = match verdict::choose(grounds, &findings) {
        Ok(leading) => Verdict::new(leading.class(), doubts::about(grounds, leading, &findings)),
        Err(why) => Verdict::withheld(why),
    };
    let is_too_short = verdict::is_too_short(grounds);
    findings.retain(|finding| !is_too_short && (finding.cause != Cause::Idle || verdict.cause == Cause::Idle));
    let lanes = if ledger.lanes > 1 { ledger.lanes } else { recording.run.limits.cpus as usize };
    let savings = Vec::from_iter(findings.iter().map(|finding| {
        Saving::of(finding, &findings, lanes, awaited::left_to_other_stages(grounds, finding).unwrap_or(0.0))
    }));
    for (finding, saving) in findings.iter_mut().zip(savings).filter(|(it, _)| it.form != Some(Form::Deadlock)) {
        finding.saving = saving;
        finding.is_tunable = !tuning::settings_for(recording, std::slice::from_ref(finding)).is_empty();
    }
    let (bandwidth, roofline) = ceilings::find(recording, stalls, policy);
    let streams = findings.iter_mut().find(|finding| matches!(finding.detail, Some(Detail::Bandwidth | Detail::Numa)));
    if let (Some(finding), Some(bandwidth)) = (streams, bandwidth.clone()) {
        let was_measured = recording.run.machine.measured.is_some();
        finding.facts.insert(0, Fact::Streams { bandwidth, was_measured, roofline: roofline.clone() });
    }
    let reading = memory::reading(grounds, verdict.cause, &findings);
    let remote_share = placement::remote_share(&recording.run.limits.placement);
    let (processes, path) = processes::summarize(grounds);
    Diagnosis {
        parallelism: processes::parallelism(grounds, &processes, &path),
        processes,
        path,
        memory: MemoryAnswer { working_sets: memory::working_sets(grounds), bandwidth, remote_share, ..reading.into() },
        roofline,
        notes: deadlock
            .map(Note::Deadlock)
            .into_iter()
            .chain(notes::of_unnamed_data(&findings, verdict.cause))
            .chain(notes::of(grounds))
            .collect(),
        counters: recording.run.counters.clone(),
        ..Diagnosis::of(verdict, findings, reading, run::summarize(recording))
    }
}
