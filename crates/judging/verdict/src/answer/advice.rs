//! Chooses what to try for each finding.

use stallscope_evidence::{Location, Module, Recording, Source};
use stallscope_runtimes::{Kind, RUNTIMES, runtime_of};

use crate::elapsed::Ledger;
use crate::sorting::heaviest;
use crate::{Advice, Cause, Class, Detail, Policy, Spent, placement};

pub(crate) fn advise(
    recording: &Recording,
    ledger: &Ledger,
    Class { cause, detail }: Class,
    policy: &Policy,
) -> Advice {
    let sampled = || recording.modules.iter().filter(|module| !module.code.is_empty()).map(|module| module.file_name());
    let runtimes = || RUNTIMES.iter().filter(|runtime| sampled().any(|name| runtime.owns(name)));
    // A lock is a runtime's only if that is what waits, and not a library that it called or another program of the job.
    let waits = ledger.entries.iter().filter(|(charge, _)| cause == Cause::Locks && charge.class.cause == cause);
    let waiting = heaviest(waits.filter_map(|(charge, share)| {
        let mut modules = recording.frames_of(charge.site?.stack).map(|frame| recording.module(frame.module));
        let is_c_library = |module: &&Module| runtime_of(&module.path).is_some_and(|it| it.kind == Kind::System);
        Some((modules.find(|module| !is_c_library(module))?.file_name(), *share))
    }));
    let of_runtime = runtimes()
        .filter(|runtime| waiting.is_none_or(|name| runtime.owns(name)))
        .flat_map(|runtime| runtime.advice)
        .find(|advice| {
            advice.cause == cause.name()
                && advice.beside.is_none_or(|other| sampled().any(|name| name.starts_with(other)))
        });
    let (cpus, is_queueing) = (
        recording.run.limits.cpus,
        cause == Cause::CpuStarved && matches!(detail, None | Some(Detail::Oversubscribed)),
    );
    match (cause, of_runtime) {
        _ if ledger.churns && (cause.spent() == Spent::InKernel || cause == Cause::Inconclusive) => {
            Advice::StartFewerProcesses
        }
        (_, Some(advice)) => Advice::OfRuntime(advice),
        _ if is_queueing && placement::crowded_core(recording, policy).is_some() => Advice::SpreadThreads,
        _ if is_queueing && ledger.working + ledger.queued > policy.overcommitted * f64::from(cpus) => {
            let variable =
                runtimes().filter(|it| it.kind == Kind::OpenMp).find_map(|it| it.thread_counts.first().copied());
            Advice::RunFewerThreads {
                cpus,
                variable,
                fills_them: ledger.working > (1.0 - policy.notable_share) * f64::from(cpus),
            }
        }
        (Cause::Inconclusive, _) if matches!(recording.run.source, Source::File(_)) => Advice::DiagnoseLive,
        (Cause::Inconclusive, _) if recording.run.source != Source::Os => Advice::LiveLonger,
        _ => Advice::Usual { level2: recording.run.machine.caches.level2 },
    }
}

pub(super) fn is_installed(place: &Location) -> bool {
    place.module.as_deref().is_some_and(|path| {
        ["/usr/bin/", "/usr/sbin/", "/usr/lib", "/bin/", "/sbin/", "/lib"].iter().any(|folder| path.starts_with(folder))
            || ["/site-packages/", "/dist-packages/"].iter().any(|folder| path.contains(folder))
    })
}

pub(super) fn for_installed_code(cause: Cause, place: &Location) -> Option<Advice> {
    let applies = cause.is_read_from_code() && place.file.is_none() && is_installed(place);
    applies.then_some(Advice::AskLessOfInstalledCode { is_named: place.function.is_some() })
}
