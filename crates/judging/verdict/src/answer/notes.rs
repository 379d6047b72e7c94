//! Finds what the reader should know about the run.

use stallscope_evidence::{Ending, Level, Recording, Source};

use super::grounds::{Grounds, has_registers};
use crate::cause::ShownBy;
use crate::counters::Agreement;
use crate::order::grouped;
use crate::{Cause, Clue, DataName, Finding, Note, Policy, placement, places, regions};

pub(super) fn of(grounds: Grounds) -> Vec<Note> {
    let Grounds { recording, ledger, agreement, policy, .. } = grounds;
    let (run, starved) = (&recording.run, ledger.share_of(Cause::CpuStarved));
    let has_lost = run.lost_samples as f64 > policy.negligible * recording.samples.len() as f64;
    let steal = Note::of_steal(run.limits.steal, policy).filter(|_| starved < policy.large_share);
    let dispute = match agreement {
        Agreement::Overruled(cause) => Some(Note::Overruled(cause)),
        Agreement::Disputed(cause) => Some(Note::Disputed(cause)),
        Agreement::Agree(_) | Agreement::Unknown => None,
    };
    let needs_fix = starved < policy.large_share / 2.0;
    let crowded = placement::crowded_core(recording, policy).map(|crowd| Note::CrowdedCore { crowd, needs_fix });
    let own =
        [crowded, one_after_another(grounds), has_lost.then_some(Note::LostRecords(run.lost_samples)), steal, dispute];
    plain_notes(recording, own.into_iter().flatten().chain(of_file(recording)), policy)
}

pub(super) fn of_unnamed_data(findings: &[Finding], verdict: Cause) -> Option<Note> {
    let finding = findings.iter().find(|it| it.cause == verdict && it.cause.shown_by() == ShownBy::Addresses)?;
    let place = finding.places.first().filter(|it| it.clue.as_ref().and_then(Clue::data) == Some(&DataName::Heap))?;
    let is_built_here =
        place.location.module.as_deref().is_some_and(|it| it.starts_with('/') && !places::is_installed(it));
    (is_built_here && place.location.file.is_none()).then_some(Note::UnnamedData)
}

/// Puts how the run ended before `own`, and what its collection noted after.
pub(crate) fn plain_notes(recording: &Recording, own: impl IntoIterator<Item = Note>, policy: &Policy) -> Vec<Note> {
    let run = &recording.run;
    let has_failed = !matches!(run.ending, Ending::Exited(0) | Ending::StillRunning | Ending::Gone);
    let marking = regions::marking_cost(recording, policy).map(|share| Note::CostlyRegions { share });
    let failure = has_failed.then_some(Note::Failed(run.ending));
    failure.into_iter().chain(own).chain(marking).chain(run.notes.iter().cloned().map(Note::Gap)).collect()
}

/// No thread is ever seen waiting for another, so no cause stands for this.
fn one_after_another(Grounds { recording, ledger, policy, .. }: Grounds) -> Option<Note> {
    let by_process = grouped(recording.samples.iter().map(|it| (recording.threads[it.thread.index()].pid, ())));
    let busiest = by_process.values().map(Vec::len).max()? as f64 / recording.samples.len() as f64;
    let keeps_one_busy = (ledger.running + ledger.queued - 1.0).abs() < policy.one_thread - 1.0;
    let cpus = recording.run.limits.cpus;
    (busiest < policy.large_share && keeps_one_busy && cpus > 1 && !ledger.is_server && ledger.path.is_none())
        .then_some(Note::OneAfterAnother { cpus })
}

/// Says what else a file of samples holds, and what it lacks.
fn of_file(recording: &Recording) -> Vec<Note> {
    let Source::File(sampled) = recording.run.source else { return Vec::new() };
    let hardware = &recording.hardware;
    let levels = Vec::from_iter(hardware.accesses.iter().filter_map(|access| access.level));
    let far = levels.iter().filter(|&&level| level > Level::L2).count();
    let judged = hardware.edges.iter().filter_map(|edge| Some((edge.taken as f64, edge.mispredicted? as f64)));
    let (taken, missed) = judged.fold((0.0, 0.0), |sums, edge| (sums.0 + edge.0, sums.1 + edge.1));
    let notes = [
        (!levels.is_empty(), Note::FarAccesses { share: far as f64 / levels.len() as f64 }),
        (taken > 0.0, Note::Mispredicted { share: missed / taken }),
        (sampled.has_time && !has_registers(recording) && levels.is_empty(), Note::NoRegisters),
        (recording.off_cpu.is_some(), Note::HasWaits),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}
