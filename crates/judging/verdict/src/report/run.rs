//! What was watched, how, and what the reader should know about the run.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use stallscope_evidence::{Ending, Hardware, Recording, Source};

use super::Facts;
use super::findings::basis_of;
use crate::RunSummary;
use crate::counters::Agreement;
use crate::elapsed::Ledger;
use crate::sorting::grouped;
use crate::units::count;

pub(super) fn summarize(recording: &Recording) -> RunSummary {
    let run = &recording.run;
    let samples = recording.samples.len();
    let because = run.source_reason.as_ref().map(|reason| format!(", because {reason}")).unwrap_or_default();
    let method = match run.source {
        Source::Perf { kernel_samples } => {
            let scope = if kernel_samples { "" } else { " of user code" };
            let counters = match (run.machine.has_pmu, run.machine.cpu.virtualized) {
                (true, _) if run.counters.is_some() => ", and hardware counters",
                (true, _) => "",
                (false, true) => ": this VM exposes no hardware counters",
                (false, false) => ": this machine exposes no hardware counters",
            };
            format!("Based on {}{scope}{}{counters}.", count(samples, "timer sample"), precise(recording))
        }
        Source::Ptrace => format!("Based on {}{because}.", count(samples, "ptrace sample")),
        Source::Os => format!("Based on /proc and rusage alone{because}."),
        Source::File(sampled) => super::file::method(recording, sampled),
    };
    let sampled = BTreeSet::from_iter(recording.samples.iter().map(|sample| sample.thread.index()));
    // A file may name every thread of the machine.
    let is_seen = |index: &usize| !matches!(run.source, Source::File(_)) || sampled.contains(index);
    let real =
        || (0..recording.threads.len()).filter(is_seen).map(|index| &recording.threads[index]).filter(|it| it.pid != 0);
    RunSummary {
        command: run.command.clone(),
        seconds: Some((recording.elapsed_ns() / 1000) as f64 / 1e6),
        threads: Some(real().count()).filter(|&threads| threads > 0),
        processes: Some(real().map(|thread| thread.pid).collect::<BTreeSet<_>>().len()),
        samples,
        basis: basis_of(run.source),
        method,
    }
}

/// Words that follow the timer samples in a list.
pub(super) fn precise(recording: &Recording) -> String {
    let Hardware { accesses_seen, edges, .. } = &recording.hardware;
    let amounts =
        [(*accesses_seen, "precise data sample"), (edges.iter().map(|edge| edge.taken).sum(), "branch record")];
    amounts
        .iter()
        .filter(|(amount, _)| *amount > 0)
        .map(|&(amount, noun)| format!(", {}", count(amount as usize, noun)))
        .collect()
}

pub(super) fn notes(Facts { recording, ledger, agreement, .. }: Facts) -> Vec<String> {
    let run = &recording.run;
    let lost = (run.lost_samples > recording.samples.len() as u64 / 20).then(|| {
        format!(
            "The kernel dropped {}; raise ulimit -l for larger buffers.",
            count(run.lost_samples as usize, "record")
        )
    });
    let steal = crate::steal_note(run.limits.steal).filter(|_| ledger.share_of(crate::Cause::CpuStarved) < 0.3);
    let dispute = match agreement {
        Agreement::Overruled(cause) => {
            Some(format!("The samples alone point to {}; the shares follow the counters.", cause.name()))
        }
        Agreement::Disputed(cause) => Some(format!("The counters point more to {}.", cause.name())),
        Agreement::Agree(_) | Agreement::Unknown => None,
    };
    let crowded =
        crate::placement::crowded_core(recording).map(|crowd| match ledger.share_of(crate::Cause::CpuStarved) {
            ..0.15 => format!("{crowd} To fix it, {}", crate::placement::SPREAD),
            _ => crowd,
        });
    let own = [crowded, one_after_another(recording, ledger), lost, steal, dispute]
        .into_iter()
        .flatten()
        .chain(super::file::notes(recording));
    plain_notes(recording, own)
}

/// No thread is ever seen waiting for another, so no cause stands for this.
fn one_after_another(recording: &Recording, ledger: &Ledger) -> Option<String> {
    let by_process = grouped(recording.samples.iter().map(|it| (recording.threads[it.thread.index()].pid, ())));
    let cpus = recording.run.limits.cpus as usize;
    let is_spread = by_process.values().all(|own| own.len() * 3 < recording.samples.len()) && !by_process.is_empty();
    let keeps_one_busy = (0.8..1.15).contains(&(ledger.running + ledger.queued));
    (is_spread && keeps_one_busy && cpus > 1 && !ledger.is_server).then(|| {
        format!(
            "Its processes run one after another, on 1 of {cpus} CPUs. Those that do not depend on each other could run side by side (make -j, xargs -P)."
        )
    })
}

/// Puts how the run ended before `own`, and what its collection noted after.
pub(crate) fn plain_notes(recording: &Recording, own: impl IntoIterator<Item = String>) -> Vec<String> {
    let run = &recording.run;
    let ending = describe_ending(run.ending).map(|how| match run.ending {
        Ending::Killed(_) => format!("It {how}; this covers the run up to then."),
        _ => format!("It {how}, so this may not be the run you meant to measure."),
    });
    ending.into_iter().chain(own).chain(crate::regions::cost_note(recording)).chain(run.notes.iter().cloned()).collect()
}

/// Words that follow the command's name. None if it did not fail.
pub fn describe_ending(ending: Ending) -> Option<String> {
    match ending {
        Ending::Exited(0) | Ending::StillRunning | Ending::Gone => None,
        Ending::Exited(status) => Some(format!("exited with status {status}")),
        Ending::Killed(signal) => Some(format!("was killed by {}", signal_name(signal))),
    }
}

fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}
