//! Finds the advice of a runtime's own that fits a finding.

use stallscope_evidence::{Recording, StackId};
use stallscope_runtimes::{Advice, Kind, RUNTIMES, Runtime, When, is_among, language_of, runtime_of};

use crate::elapsed::Ledger;
use crate::order::set_of;
use crate::places::is_system_source;
use crate::sorting::heaviest;
use crate::{Cause, Class, Policy, Spent};

pub(super) fn find(recording: &Recording, ledger: &Ledger, class: Class, policy: &Policy) -> Option<&'static Advice> {
    let own = ledger.entries.iter().filter(|(charge, _)| charge.class.cause == class.cause);
    let owners = Vec::from_iter(recording.modules.iter().map(|module| runtime_of(&module.path)));
    let blamed = heaviest(own.filter_map(|(charge, share)| {
        Some((responsible(recording, &owners, charge.site?.stack, class.cause).map(|it| it.name), *share))
    }));
    let is_sampled =
        |prefix: &str| recording.modules.iter().any(|it| !it.code.is_empty() && it.file_name().starts_with(prefix));
    let is_blamed = |runtime: &Runtime| match blamed {
        Some(name) if name.is_some() || class.cause != Cause::Imbalance => name == Some(runtime.name),
        // The code that others wait for need not show the runtime that they wait in, and some time has no stack.
        _ => recording.modules.iter().any(|it| !it.code.is_empty() && runtime.owns(it.file_name())),
    };
    let limits = &recording.run.limits;
    let fits = |runtime: &Runtime, advice: &Advice| match advice.when {
        When::Blamed => is_blamed(runtime),
        When::Beside(module) => is_blamed(runtime) && is_sampled(module),
        When::HeapIsFull => {
            is_blamed(runtime)
                && limits
                    .heap_limit_bytes
                    .is_some_and(|it| limits.peak_resident_bytes as f64 > policy.sure_part * it as f64)
        }
        When::MostlyIn(parts) => {
            class.spent() != Spent::Outside && share_of_scripts_in(recording, parts) > policy.mostly
        }
        When::MostlyUnder(functions) => is_blamed(runtime) && share_under(recording, functions) > policy.mostly,
        When::HasThreadsInSeveralProcesses => {
            matches!(class.cause, Cause::CpuStarved | Cause::Imbalance | Cause::Syscalls)
                && ledger.running + ledger.queued > policy.overcommitted * f64::from(limits.cpus)
                && processes_with_threads_in(recording, &owners, runtime) > 1
        }
    };
    let mut all = RUNTIMES.iter().flat_map(|runtime| runtime.advice.iter().map(move |advice| (runtime, advice)));
    let is_for_class = |advice: &Advice| advice.cause == Advice::ANY_CAUSE || class.is_named(advice.cause);
    all.find(|(runtime, advice)| is_for_class(advice) && fits(runtime, advice)).map(|(_, advice)| advice)
}

/// Returns the innermost runtime on a stack that has advice. A lock is a runtime's only if that is what waits, and not a
/// library that it called.
fn responsible(
    recording: &Recording,
    owners: &[Option<&'static Runtime>],
    stack: StackId,
    cause: Cause,
) -> Option<&'static Runtime> {
    let runtimes = recording.frames_of(stack).map(|frame| {
        let source = recording.module(frame.module).source_at(frame.address);
        owners[frame.module.index()].or_else(|| source.iter().find_map(|it| language_of(it.file.as_deref()?)))
    });
    let mut beyond_system = runtimes.filter(|runtime| runtime.is_none_or(|it| it.kind != Kind::System));
    let has_advice = |runtime: &&Runtime| runtime.advice.iter().any(|it| it.cause.starts_with(cause.name()));
    if cause == Cause::Locks { beyond_system.next()? } else { beyond_system.flatten().find(has_advice) }
}

/// Each sample that has a script's frames counts by the innermost of them.
fn share_of_scripts_in(recording: &Recording, parts: &[&str]) -> f64 {
    let files = recording.samples.iter().filter_map(|sample| {
        let scripts = recording.frames_of(sample.stack).filter(|frame| recording.module(frame.module).is_script());
        let sources = scripts.filter_map(|it| recording.module(it.module).source_at(it.address).first());
        let mut files = sources.filter_map(|source| Some((source, source.file.as_deref()?)));
        // The plumbing's own callees are in the standard library.
        let found =
            files.find(|(source, file)| !is_system_source(source) || parts.iter().any(|part| file.contains(part)));
        found.map(|(_, file)| file)
    });
    let (inside, all) = files.fold((0.0, 1.0), |(inside, all), file| {
        (inside + f64::from(parts.iter().any(|part| file.contains(part))), all + 1.0)
    });
    inside / all
}

fn share_under(recording: &Recording, functions: &[&str]) -> f64 {
    let is_one = Vec::from_iter(recording.frames.iter().map(|frame| {
        let mut names =
            recording.module(frame.module).source_at(frame.address).iter().filter_map(|it| it.function.as_deref());
        names.any(|name| is_among(name, functions))
    }));
    let under = recording
        .samples
        .iter()
        .filter(|it| recording.stacks[it.stack.index()].iter().any(|frame| is_one[frame.index()]));
    under.count() as f64 / recording.samples.len().max(1) as f64
}

fn processes_with_threads_in(recording: &Recording, owners: &[Option<&Runtime>], runtime: &Runtime) -> usize {
    let is_inside = |stack| {
        recording.frames_of(stack).any(|it| owners[it.module.index()].is_some_and(|it| it.name == runtime.name))
    };
    let threads = recording
        .samples
        .iter()
        .filter(|sample| is_inside(sample.stack))
        .map(|it| &recording.threads[it.thread.index()]);
    set_of(threads.filter(|thread| thread.tid != thread.pid).map(|thread| thread.pid)).len()
}
