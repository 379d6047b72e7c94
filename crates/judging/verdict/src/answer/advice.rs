//! Chooses what to try for each finding.

use stallscope_evidence::{Location, Module, Recording, Source};
use stallscope_runtimes::{Kind, RUNTIMES, language_of, runtime_of};

use super::grounds::Grounds;
use super::runtime_advice;
use crate::elapsed::Ledger;
use crate::places;
use crate::sorting::heaviest;
use crate::{Advice, Cause, Change, Class, Clue, DataShare, Detail, Fact, Place, Policy, Spent, placement};

pub(crate) fn advise(recording: &Recording, ledger: &Ledger, class: Class, policy: &Policy) -> Advice {
    let sampled = || recording.modules.iter().filter(|module| !module.code.is_empty()).map(|module| module.file_name());
    let runtimes = || RUNTIMES.iter().filter(|runtime| sampled().any(|name| runtime.owns(name)));
    let of_runtime = runtime_advice::find(recording, ledger, class, policy);
    let Class { cause, detail } = class;
    let (cpus, is_queueing) = (
        recording.run.limits.cpus,
        cause == Cause::CpuStarved && matches!(detail, None | Some(Detail::Oversubscribed)),
    );
    // Threads that keep meeting at barriers are seldom all ready at once, however many they are.
    let ready = ledger.working + ledger.queued;
    let wanted = || if ready > f64::from(cpus) { ready.max(busy_threads(recording, policy)) } else { ready };
    match (cause, of_runtime) {
        _ if ledger.churns && (cause.spent() == Spent::InKernel || cause == Cause::Inconclusive) => {
            Advice::StartFewerProcesses
        }
        (_, Some(advice)) => Advice::OfRuntime(advice),
        _ if is_queueing && placement::crowded_core(recording, policy).is_some() => Advice::SpreadThreads,
        _ if is_queueing && wanted() > policy.overcommitted * f64::from(cpus) => {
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

/// Returns how many threads usually do a fair part of the work between two looks, while some queue.
fn busy_threads(recording: &Recording, policy: &Policy) -> f64 {
    let counts = recording.ticks.iter().filter_map(|tick| {
        let most = tick.slices.iter().map(|slice| slice.running_us).max().filter(|&most| most > 0)?;
        let busy = tick.slices.iter().filter(|slice| slice.running_us as f64 >= policy.least_worker * most as f64);
        Some((busy.count(), tick.slices.iter().map(|slice| slice.queued_us as f64).sum()))
    });
    heaviest(counts).unwrap_or(0) as f64
}

pub(super) fn change(
    grounds: Grounds,
    class: Class,
    place: &Place,
    data: &[DataShare],
    facts: &[Fact],
) -> Option<Change> {
    const PAGE_BYTES: u64 = 4096;
    let named = Vec::from_iter(data.iter().map(|it| &it.variable));
    let pages = grounds.recording.run.limits.peak_resident_bytes / PAGE_BYTES;
    match facts.iter().find_map(|fact| if let Fact::Faults { count, .. } = fact { Some(*count) } else { None }) {
        Some(faults) => Change::of_faults(faults, pages, &named, grounds.policy),
        None if matches!(class.detail, Some(Detail::Numa | Detail::Tlb)) => None,
        None => Change::of(place.clue.as_ref()?, &named, grounds.points.core.line_bytes),
    }
}

/// The usual advice is to make larger calls, which does not fit all of them.
pub(super) fn of_call(place: &Place, policy: &Policy) -> Option<Advice> {
    let Clue::Calls { name, bytes, .. } = *place.clue.as_ref()? else { return None };
    match name {
        "fsync" | "fdatasync" | "msync" | "sync_file_range" => Some(Advice::SyncLessOften),
        "futex" | "sched_yield" => Some(Advice::WakeLessOften),
        _ => bytes.filter(|&it| it as f64 >= policy.large_call_bytes).map(|_| Advice::CopyLess),
    }
}

pub(super) fn is_installed(place: &Location) -> bool {
    place.module.as_deref().is_some_and(places::is_installed)
}

/// Advice on compilers' flags and on loops is for those who build the code at the place with one.
pub(super) fn fit_to_place(advice: Advice, cause: Cause, place: &Location) -> Advice {
    let has_no_flags = place.module.as_deref().is_some_and(|it| [Module::SCRIPT, Module::GENERATED].contains(&it))
        || place.file.as_deref().and_then(language_of).is_some();
    let runs_programs = place.module.as_deref().and_then(runtime_of).is_some_and(|it| it.runs_programs());
    match advice {
        Advice::OfRuntime(_) => advice,
        _ if !cause.is_read_from_code() => advice,
        _ if (has_no_flags || runs_programs) && cause != Cause::Branches => Advice::DoLessThere,
        _ if place.file.is_none() && is_installed(place) && !runs_programs => {
            Advice::AskLessOfInstalledCode { is_named: place.function.is_some() }
        }
        _ => advice,
    }
}
