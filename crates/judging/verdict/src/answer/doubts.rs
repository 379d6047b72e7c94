//! Finds the doubts that one run's evidence raises about its verdict.

use stallscope_evidence::{Recording, Source};

use super::grounds::{Grounds, has_registers};
use crate::cause::ShownBy;
use crate::counters::Agreement;
use crate::roles::Role;
use crate::significance::Precision;
use crate::{Basis, Cause, Clue, Detail, Doubt, Finding, Form, Place, Spent, confidence};

pub(super) fn about(grounds: Grounds, leading: &Finding, findings: &[Finding]) -> Vec<Doubt> {
    if leading.cause == Cause::Inconclusive {
        return vec![Doubt::TooLittleEvidence];
    }
    let Grounds { ledger, policy, .. } = grounds;
    // A server's idle time is no rival of what it does for its requests.
    let judged = 1.0 - if leading.cause == Cause::Idle { 0.0 } else { ledger.share_of(Cause::Idle) };
    let active = findings.iter().filter(|finding| finding.cause != Cause::Idle || leading.cause == Cause::Idle);
    let own = ledger.entries.iter().filter(|(charge, _)| charge.class.cause == leading.cause);
    let is_sure =
        own.filter(|(charge, _)| charge.sure).map(|(_, share)| share).sum::<f64>() >= policy.sure_part * leading.share;
    let mut doubts =
        confidence::of_shares(leading.cause, active.map(|it| (it.cause, it.share / judged)), is_sure, policy);
    if leading.class().is_in_core() {
        doubts.extend(of_samples(grounds, leading));
    }
    doubts.extend(of_unseen_causes(grounds, leading));
    doubts.extend(of_run(grounds, leading));
    doubts
}

/// Causes inside the core are told apart by the very instruction on which each sample lands.
fn of_samples(
    Grounds { recording, stalls, agreement, policy, .. }: Grounds,
    leading: &Finding,
) -> impl Iterator<Item = Doubt> {
    let is_measured = leading.basis == Basis::PreciseSamples && stalls.clues.iter().any(Clue::is_measured);
    let is_confirmed = is_measured || agreement == Agreement::Agree(leading.cause);
    let samples = recording.samples.len();
    let by_counters = match agreement {
        Agreement::Disputed(cause) => Some(Doubt::Disputed(cause)),
        Agreement::Overruled(cause) => Some(Doubt::Overruled(cause)),
        Agreement::Agree(_) | Agreement::Unknown => None,
    };
    // A loop that was timed, and is far slower than its instructions, has lost that time for certain.
    let is_timed = matches!(leading.places.first(), Some(Place { clue: Some(Clue::SlowChoice { .. }), share, .. }) if *share >= policy.sure_part * leading.share);
    let is_inferred = leading.cause.shown_by() == ShownBy::Landing && !is_confirmed && !is_timed
        || leading.detail == Some(Detail::Denormals);
    let own = || stalls.samples.iter().filter(|sample| sample.charge.class.cause == leading.cause);
    let shown = own().filter(|sample| sample.shows_work).count() as f64 / own().count().max(1) as f64;
    let is_left_over = leading.cause.shown_by() == ShownBy::Elimination && !is_confirmed && shown < policy.shown_work;
    let doubts = [
        (is_left_over, Doubt::NothingElseFound),
        (!is_measured && !has_registers(recording), Doubt::NoRegisters),
        // Each half must be worth judging.
        (
            !Precision::Good.is_met_by(samples / 2),
            Doubt::FewSamples { samples, is_grave: !Precision::Good.is_met_by(samples) },
        ),
        (is_inferred, Doubt::Inferred),
        (!is_confirmed && !recording.run.machine.core().skid_is_checked, Doubt::SkidUnchecked),
    ];
    by_counters.into_iter().chain(confidence::raised(doubts))
}

/// These are causes that no detector names yet, and that pass for another.
fn of_unseen_causes(
    Grounds { recording, ledger, roles, policy, .. }: Grounds,
    leading: &Finding,
) -> impl Iterator<Item = Doubt> {
    let part_where = |is: fn(Role) -> bool| {
        let there = ledger.entries.iter().filter(|(charge, _)| {
            charge.class.cause == leading.cause && charge.site.is_some_and(|site| is(roles.at(site.stack)))
        });
        there.map(|(_, share)| share).sum::<f64>() / leading.share
    };
    let spent = leading.class().spent();
    let in_gpu_runtime = recording.samples.iter().filter(|sample| roles.at(sample.stack).device).count() as f64;
    let is_of_code = matches!(spent, Spent::InCore | Spent::OnTeammates);
    let has_idle_cpus = ledger.running < f64::from(recording.run.limits.cpus) - policy.spare_cpu;
    let may_be_any_wait = has_idle_cpus && (leading.cause.is_work() || spent == Spent::OnTeammates);
    let may_be_worker = ledger.left_out.ran_hottest_code || ledger.left_out.on_locks >= policy.large_share;
    let (path, is_much) = (ledger.path.as_ref(), |share: &f64| *share > (1.0 - policy.sure_part) * leading.share);
    confidence::raised([
        (has_idle_cpus && spent == Spent::InCore && !ledger.is_server && may_be_worker, Doubt::IdleWorker),
        (is_of_code && part_where(|role| role.unnamed_runtime) >= policy.clear_share, Doubt::UnnamedRuntime),
        (
            in_gpu_runtime > policy.notable_share * recording.samples.len() as f64
                || leading.detail == Some(Detail::Device),
            Doubt::Gpu,
        ),
        (
            spent != Spent::Outside
                && !ledger.is_server
                && path.is_none()
                && ledger.left_out.main_thread_waits > policy.clear_share,
            Doubt::MainThreadWaits,
        ),
        (path.and_then(|it| it.guessed.get(&leading.cause)).is_some_and(is_much), Doubt::GuessedWait),
        (spent == Spent::Outside && path.is_some_and(|it| is_much(&it.beside_work)), Doubt::BesideWork),
        (leading.cause == Cause::Imbalance && !ledger.is_team_alike, Doubt::UnlikeWorkers),
        (
            may_be_any_wait && recording.ties.parked.is_empty() && part_where(|role| role.task) >= policy.large_share,
            Doubt::HiddenTasks,
        ),
    ])
}

fn of_run(grounds: Grounds, leading: &Finding) -> impl Iterator<Item = Doubt> {
    let Grounds { recording: Recording { run, samples, .. }, ledger, policy, .. } = grounds;
    let (cause, steal) = (leading.cause, run.limits.steal.unwrap_or(0.0));
    let rested = run.rests_ns.iter().map(|rest| rest.end.saturating_sub(rest.start) as f64 / 1e9).sum::<f64>();
    let never_resumed = run.notes.iter().any(|note| matches!(note, stallscope_evidence::Gap::Unsampled(_)));
    let fills_cpus = ledger.running > f64::from(run.limits.cpus) - policy.spare_cpu;
    confidence::raised([
        (
            run.source == Source::Os
                && matches!(cause, Cause::Imbalance | Cause::Serial)
                && leading.form != Some(Form::FewSteps),
            Doubt::Unsampled,
        ),
        (run.source == Source::Ptrace && cause == Cause::Imbalance && fills_cpus, Doubt::TracerInTheWay),
        (ledger.is_server && cause != Cause::Idle, Doubt::Server),
        (leading.form == Some(Form::CallsHidden), Doubt::TooLittleEvidence),
        (ledger.churns, Doubt::ShortLivedProcesses),
        (cause == Cause::Communication, Doubt::MayBeImbalance { is_grave: false }),
        (grounds.is_file(), Doubt::FileOfSamples),
        (grounds.seconds() < policy.brief_seconds, Doubt::BriefRun { is_grave: false }),
        (run.lost_samples as f64 > policy.large_share * samples.len() as f64, Doubt::LostSamples),
        (rested > policy.large_share * grounds.seconds(), Doubt::InWindows { is_grave: never_resumed }),
        (steal > policy.heavy_steal && leading.detail != Some(Detail::Steal), Doubt::Steal(steal)),
    ])
}
