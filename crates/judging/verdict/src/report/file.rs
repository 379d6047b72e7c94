//! What a file of samples allows a diagnosis to say, and what it does not.

use stallscope_evidence::{Level, Recording, Sampled, Source};

use super::Facts;
use super::run::precise;
use crate::Cause;
use crate::units::{count, percent};

pub(super) fn has_registers(recording: &Recording) -> bool {
    2 * recording.samples.iter().filter(|sample| !sample.registers.is_empty()).count() >= recording.samples.len()
}

pub(super) fn why_no_verdict(recording: &Recording) -> Option<String> {
    let Source::File(Sampled { has_time: false, count, .. }) = recording.run.source else { return None };
    Some(match &recording.run.source_reason {
        Some(reason) if count > 0 => {
            format!("Inconclusive: {reason}, which do not stand for time. Record cycles or cpu-clock as well.")
        }
        _ => "Inconclusive: the recording holds no samples.".into(),
    })
}

pub(super) fn method(recording: &Recording, sampled: Sampled) -> String {
    let scope = match sampled {
        Sampled { is_of_cpus: true, .. } => " of all that ran",
        Sampled { has_time: true, has_kernel: false, .. } => " of user code",
        _ => "",
    };
    let registers = if has_registers(recording) { "" } else { " without registers" };
    format!("Based on a file of {}{scope}{registers}{}.", count(sampled.count as usize, "sample"), precise(recording))
}

/// The unexplained time that has no place in the program's code.
pub(super) fn unplaced(Facts { recording, ledger, .. }: Facts) -> Option<String> {
    const WORTH_TELLING: f64 = 0.05;
    let unexplained = ledger.entries.iter().filter(|(charge, _)| charge.class.cause == Cause::Inconclusive);
    let nowhere =
        unexplained.filter(|(it, _)| it.site.is_some_and(|site| recording.stacks[site.stack.index()].is_empty()));
    let (kernel, idle): (f64, _) = (nowhere.map(|(_, share)| share).sum(), percent(ledger.unsampled));
    let waits = (ledger.unsampled >= WORTH_TELLING).then(|| match ledger.lanes {
        1 => format!("It is off the CPU for {idle} of the time, and samples do not say why."),
        lanes => format!("For {idle} of the time some of its {lanes} threads do not run, and samples do not say why."),
    });
    let kernel = (kernel >= WORTH_TELLING)
        .then(|| format!("{} is in the kernel, whose functions `stallscope report` names.", percent(kernel)));
    waits.into_iter().chain(kernel).reduce(|first, second| format!("{first} {second}"))
}

pub(super) fn notes(recording: &Recording) -> Vec<String> {
    let Source::File(sampled) = recording.run.source else { return Vec::new() };
    let hardware = &recording.hardware;
    let levels = Vec::from_iter(hardware.accesses.iter().filter_map(|access| access.level));
    let far = levels.iter().filter(|&&level| level > Level::L2).count();
    let loads = (!levels.is_empty()).then(|| {
        format!(
            "{} of its sampled accesses go past L2; `stallscope report --mem` shows which.",
            percent(far as f64 / levels.len() as f64)
        )
    });
    let judged = hardware.edges.iter().filter_map(|edge| Some((edge.taken as f64, edge.mispredicted? as f64)));
    let (taken, missed) = judged.fold((0.0, 0.0), |sums, edge| (sums.0 + edge.0, sums.1 + edge.1));
    let branches = (taken > 0.0).then(|| {
        format!(
            "{} of its recorded branches are mispredicted; `stallscope report -b` shows which.",
            percent(missed / taken)
        )
    });
    let blind = (sampled.has_time && !has_registers(recording) && levels.is_empty()).then(|| {
        "Without registers, a wait for memory looks like any other access. `stallscope record` keeps them, as does `perf record --user-regs`.".into()
    });
    let waits =
        recording.off_cpu.as_ref().map(|_| "`stallscope report --off-cpu` shows where its threads wait.".into());
    [loads, branches, blind, waits].into_iter().flatten().collect()
}
