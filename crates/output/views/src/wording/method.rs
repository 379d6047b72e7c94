//! Which evidence was used, and why nothing better was.

use stallscope_evidence::{Obstacle, Sampled};
use stallscope_verdict::{Basis, CounterUse, Method, OffCpuSummary, PreciseCounts, RunSummary, WaitBasis};

use crate::units::count;

/// Returns words that follow "Based on".
pub(crate) fn evidence(RunSummary { samples, processes, basis, evidence, .. }: &RunSummary) -> String {
    let because = |reason: &Option<Obstacle>| reason.as_ref().map(|it| format!(", because {it}")).unwrap_or_default();
    let sampled = count(*samples, if *basis == Basis::PtraceSamples { "ptrace sample" } else { "timer sample" });
    match evidence {
        Method::Timer { has_kernel, precise, counters } => {
            let scope = if *has_kernel { "" } else { " of user code" };
            let counters = match counters {
                CounterUse::Used => ", and hardware counters",
                CounterUse::Unused => "",
                CounterUse::NoneInVm => ": this VM exposes no hardware counters",
                CounterUse::NoneOnMachine => ": this machine exposes no hardware counters",
            };
            format!("{sampled}{scope}{}{counters}", also(*precise))
        }
        Method::Ptrace(reason) => sampled + &because(reason),
        Method::Proc(reason) => format!("/proc and rusage alone{}", because(reason)),
        Method::File { sampled, has_registers, precise } => {
            let scope = match sampled {
                Sampled { is_of_cpus: true, .. } => " of all that ran",
                Sampled { has_time: true, has_kernel: false, .. } => " of user code",
                _ => "",
            };
            let registers = if *has_registers { "" } else { " without registers" };
            format!("a file of {}{scope}{registers}{}", count(sampled.count as usize, "sample"), also(*precise))
        }
        Method::Log { tool, events, cpu } => {
            let source = if *events > 0 { count(*events, "event") } else { "the metrics".into() };
            format!(
                "{source} of a {tool} log{}",
                cpu.as_ref().map(|cpu| format!(", read for {cpu}")).unwrap_or_default()
            )
        }
        Method::Survey { has_pressure } => {
            let samples = if *samples > 0 { format!(", and {sampled} of the busiest process") } else { String::new() };
            format!("/proc{}{samples}", if *has_pressure { " and pressure files" } else { "" })
        }
        Method::Ranks { hosts } => {
            format!("{sampled} of {} on {}", count(processes.unwrap_or(0), "rank"), count(*hosts, "host"))
        }
    }
}

fn also(PreciseCounts { accesses, branches }: PreciseCounts) -> String {
    let amounts = [(accesses, "precise data sample"), (branches, "branch record")].into_iter();
    amounts
        .filter(|(amount, _)| *amount > 0)
        .map(|(amount, noun)| format!(", {}", count(amount as usize, noun)))
        .collect()
}

pub(crate) fn of_waits(waits: &OffCpuSummary) -> String {
    match (&waits.without_bpf, waits.lost) {
        (Some(why), _) => format!("Waits are from switch records and have no wakers, because {why}."),
        _ if waits.basis == WaitBasis::Os => "Waits are from /proc, and have no wakers.".into(),
        (None, 0) => "Waits were summed by eBPF.".into(),
        (None, lost) => {
            format!("Waits were summed by eBPF, whose tables had no room for {}.", count(lost as usize, "wait"))
        }
    }
}
