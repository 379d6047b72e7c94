//! A verdict from a log of counts, with no samples beside it. Its confidence is never high.

use stallscope_evidence::{CounterLog, Gap};

use crate::counters::{LEVEL_ONE, shares};
use crate::finding::{leading, reported};
use crate::order::Order;
use crate::{
    Advice, Basis, Cause, Class, Confidence, Detail, Diagnosis, Doubt, Fact, Finding, Form, MemoryReading, Method,
    NoVerdict, Note, Policy, RunSummary, StallHint, Verdict, confidence, is_impossible,
};

pub fn diagnose_log(log: &CounterLog) -> Diagnosis {
    let policy = &Policy::USUAL;
    let all = findings(log, policy);
    let verdict = match choose(log, &all, policy) {
        Ok(leading) => Verdict::new(leading.class(), doubts(log, leading, &all, policy)),
        Err(why) => Verdict::withheld(why),
    };
    let caveat = matches!(verdict.cause, Cause::Memory | Cause::Compute | Cause::Waiting)
        .then_some(Note::BeyondCounters(verdict.cause));
    let knows_topdown = LEVEL_ONE.iter().chain(&["memory_bound"]).all(|name| log.counters.metrics.contains_key(*name));
    let could_count_more = verdict.confidence == Confidence::Low && !knows_topdown && !is_brief(log, policy);
    let run = RunSummary {
        command: Vec::from_iter(log.command.clone()),
        seconds: log.seconds,
        threads: None,
        processes: None,
        samples: 0,
        basis: Basis::Counters,
        evidence: Method::Log { tool: log.tool, events: log.events, cpu: log.cpu.clone() },
    };
    let memory = memory(log, verdict.cause, &all, policy);
    let findings = if verdict.cause == Cause::Inconclusive { Vec::new() } else { all };
    Diagnosis {
        notes: log
            .observations
            .iter()
            .chain(&log.notes)
            .cloned()
            .map(Gap::Worded)
            .map(Note::Gap)
            .chain(caveat)
            .collect(),
        counters: (!is_thin(log, policy)).then(|| log.counters.clone()),
        next_command: log.fuller_command.clone().filter(|_| could_count_more),
        ..Diagnosis::of(verdict, findings, memory, run)
    }
}

fn is_brief(log: &CounterLog, policy: &Policy) -> bool {
    log.seconds.is_some_and(|time| time < policy.shortest_seconds)
}

/// Whether its events shared the counters, and had too few turns on them.
fn is_thin(log: &CounterLog, policy: &Policy) -> bool {
    let counted_seconds = log.cpu_seconds.or(log.seconds).map(|time| time * log.coverage);
    log.coverage < 1.0 - policy.negligible && counted_seconds.is_some_and(|time| time < policy.fewest_counted_seconds)
}

fn choose<'a>(log: &CounterLog, findings: &'a [Finding], policy: &Policy) -> Result<&'a Finding, NoVerdict> {
    let is_mostly_known = findings.iter().map(|finding| finding.share).sum::<f64>() > policy.counted_work;
    let is_telling = |it: &&Finding| it.share >= if it.cause.is_work() { policy.decisive } else { policy.telling_loss };
    let leading = leading(findings.iter(), |_| policy.loss_against_work).filter(|it| is_mostly_known || is_telling(it));
    leading.ok_or_else(|| match log.seconds {
        Some(seconds) if is_brief(log, policy) => NoVerdict::LogTooShort { seconds },
        _ if is_thin(log, policy) => NoVerdict::CountedTooBriefly,
        _ if is_impossible(&log.counters) => NoVerdict::ImpossibleShares,
        _ if log.fuller_command.is_none() => NoVerdict::CountersLacking(hint(log, policy)),
        _ => NoVerdict::LogLacking(hint(log, policy)),
    })
}

fn doubts(log: &CounterLog, leading: &Finding, findings: &[Finding], policy: &Policy) -> Vec<Doubt> {
    let mut doubts = confidence::of_shares(leading.cause, findings.iter().map(|it| (it.cause, it.share)), true, policy);
    // With no samples to back it, a cause that leaves most of the run unexplained is a guess.
    for doubt in &mut doubts {
        if let Doubt::SmallShare { is_grave, .. } = doubt {
            *is_grave = true;
        }
    }
    let misses_unseen = leading.cause == Cause::Memory && is_memory_doubtful(log, policy);
    doubts.extend(confidence::raised([(misses_unseen, Doubt::MissesUnseen), (true, Doubt::CountersAlone)]));
    doubts
}

/// Time off the CPU and in the kernel comes first, and the counters divide the rest.
fn findings(log: &CounterLog, policy: &Policy) -> Vec<Finding> {
    let on_cpu = log.cpu_seconds.zip(log.seconds).map_or(1.0, |(cpu, elapsed)| (cpu / elapsed).min(1.0));
    let (off_cpu, kernel_share) =
        (if log.is_of_cpus { Cause::Idle } else { Cause::Waiting }, log.kernel_share.unwrap_or(0.0));
    let kernel_us = log.cpu_seconds.zip(log.kernel_share).map(|(time, share)| 1e6 * time * share);
    let is_faults = log.faults.zip(kernel_us).is_some_and(|(faults, time)| faults * policy.log_fault_us > time);
    let kernel = if is_faults { Cause::PageFaults } else { Cause::Syscalls };
    let outside = [
        (off_cpu.into(), 1.0 - on_cpu, Fact::CpuUse { share: on_cpu, is_upper_bound: log.is_of_cpus }),
        (kernel.into(), on_cpu * kernel_share, Fact::KernelPart { share: kernel_share, faults: log.faults }),
    ];
    let inside = shares(&log.counters, policy)
        .into_iter()
        .chain(memory_by_traffic(log, policy))
        .filter(|_| !is_thin(log, policy));
    let inside = inside
        .map(|(class, share)| (class, share * on_cpu * (1.0 - kernel_share), Fact::Counted(log.counters.clone())));
    let all = outside
        .into_iter()
        .chain(inside)
        .filter(|(_, share, _)| *share >= policy.smallest_finding && !is_brief(log, policy));
    let mut findings = Vec::from_iter(all.map(finding));
    findings.order_by(|a, b| b.share.total_cmp(&a.share));
    findings
}

fn finding((class, share, fact): (Class, f64, Fact)) -> Finding {
    let basis = if class.is_in_core() { Basis::Counters } else { Basis::Os };
    let plain = Finding { facts: vec![fact], ..Finding::plain(class, reported(share), basis) };
    match class {
        Class { cause: Cause::Waiting, .. } => {
            Finding { advice: Advice::FindTheWait, form: Some(Form::OffCpu), ..plain }
        }
        Class { cause: Cause::Compute, detail: None } => Finding { advice: Advice::DoLessWork, ..plain },
        _ => plain,
    }
}

fn hint(log: &CounterLog, policy: &Policy) -> Option<StallHint> {
    let mispredicts_little = log.counters.metric("mispredict_cost").is_some_and(|share| share < policy.notable_share);
    match log.counters.metric("ipc")? {
        ipc if ipc < policy.stalled_ipc && mispredicts_little => Some(StallHint::StallsNotOnBranches),
        ipc if ipc < policy.stalled_ipc => Some(StallHint::Stalls),
        ipc => (ipc >= policy.flowing_ipc).then_some(StallHint::Flows),
    }
}

fn memory(log: &CounterLog, verdict: Cause, findings: &[Finding], policy: &Policy) -> MemoryReading {
    let leading = findings.iter().find(|finding| finding.cause == verdict).map_or(0.0, |finding| finding.share);
    let is_open = leading < policy.clear_share && !log.counters.metrics.contains_key("memory_bound");
    let cause = if is_open && verdict != Cause::Memory { Cause::Inconclusive } else { verdict };
    match MemoryReading::by_share(cause, findings, policy) {
        MemoryReading::Unknown if matches!(hint(log, policy), Some(StallHint::Flows)) => MemoryReading::Unlikely,
        reading => reading,
    }
}

/// For a log that has no stalls, and no verdict without this. Misses can overlap, so the cores must be seen to stall too.
fn memory_by_traffic(log: &CounterLog, policy: &Policy) -> Option<(Class, f64)> {
    let get = |name: &str| log.counters.metric(name);
    let by_bus = get("bus_utilization")
        .filter(|share| *share > policy.saturated_bus)
        .map(|share| (Detail::Bandwidth.into(), share));
    let by_misses =
        get("miss_cost").zip(get("ipc")).filter(|(cost, ipc)| *cost >= policy.decisive && *ipc < policy.stalled_ipc);
    let (class, share) =
        by_bus.or(by_misses.map(|(cost, ipc)| (Cause::Memory.into(), cost.min(1.0 - ipc / policy.flowing_ipc))))?;
    let known = shares(&log.counters, policy);
    let has_stalls = ["memory_bound", "l2_miss_stalls", "l3_miss_stalls"].into_iter().any(|name| get(name).is_some());
    (!has_stalls).then(|| (class, share.min(1.0 - known.iter().map(|(_, share)| share).sum::<f64>())))
}

/// Stalls on loads include those that hit L1, which is the likelier reading where instructions flow.
fn is_memory_doubtful(log: &CounterLog, policy: &Policy) -> bool {
    let get = |name: &str| log.counters.metric(name);
    let sees_misses = ["l2_mpki", "l2_miss_stalls", "l3_miss_stalls"].into_iter().any(|name| get(name).is_some());
    memory_by_traffic(log, policy).is_some() || !sees_misses && get("ipc").is_some_and(|ipc| ipc >= policy.flowing_ipc)
}
