//! What was watched, and how.

use std::collections::BTreeSet;

use stallscope_evidence::{Hardware, Recording, Source};

use super::grounds::{basis_of, has_registers};
use crate::order::set_of;
use crate::{CounterUse, Method, PreciseCounts, RunSummary};

pub(super) fn summarize(recording: &Recording) -> RunSummary {
    let run = &recording.run;
    let samples = recording.samples.len();
    let Hardware { accesses_seen, edges, .. } = &recording.hardware;
    let precise = PreciseCounts { accesses: *accesses_seen, branches: edges.iter().map(|edge| edge.taken).sum() };
    let evidence = match run.source {
        Source::Perf { kernel_samples } => {
            let counters = match (run.machine.has_pmu, run.machine.cpu.virtualized) {
                (true, _) if run.counters.is_some() => CounterUse::Used,
                (true, _) => CounterUse::Unused,
                (false, true) => CounterUse::NoneInVm,
                (false, false) => CounterUse::NoneOnMachine,
            };
            Method::Timer { has_kernel: kernel_samples, precise, counters }
        }
        Source::Ptrace => Method::Ptrace(run.source_reason.clone()),
        Source::Os => Method::Proc(run.source_reason.clone()),
        Source::File(sampled) => Method::File { sampled, has_registers: has_registers(recording), precise },
    };
    let sampled = set_of(recording.samples.iter().map(|sample| sample.thread.index()));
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
        evidence,
    }
}
