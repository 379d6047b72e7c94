//! A verdict from a log of counts, with no samples beside it. Its confidence is never high.

use stallscope_evidence::CounterLog;

use super::{LEVEL_ONE, evidence, is_impossible, shares, summary, topdown};
use crate::cause::Class;
use crate::report::{phrase, usual_advice};
use crate::trust::SHORTEST_SECONDS;
use crate::units::{count, percent, seconds};
use crate::{Basis, Cause, Confidence, Detail, Diagnosis, Finding, MemoryAnswer, RunSummary, Verdict};

/// An estimate needs some ten turns on the counters.
const FEWEST_COUNTED_SECONDS: f64 = 0.04;
/// A loss of this size is the verdict even if the rest is unknown. Work must be the most of it.
const TELLING_LOSS: f64 = 0.35;
const SATURATED_BUS: f64 = 0.6;
const STALLED_IPC: f64 = 0.7;
const FLOWING_IPC: f64 = 2.0;
const SECONDS_PER_FAULT: f64 = 1e-6;

pub fn diagnose_log(log: &CounterLog) -> Diagnosis {
    let is_brief = log.seconds.is_some_and(|time| time < SHORTEST_SECONDS);
    let is_thin = log.coverage < 0.9
        && log.cpu_seconds.or(log.seconds).is_some_and(|time| time * log.coverage < FEWEST_COUNTED_SECONDS);
    let findings = if is_brief { Vec::new() } else { findings(log, is_thin) };
    let unknown = 1.0 - findings.iter().map(|finding| finding.share).sum::<f64>();
    let is_close_loss = |loss: &&Finding| loss.cause != Cause::Compute && loss.share >= 0.8 * findings[0].share;
    let leading = findings.iter().find(is_close_loss).or(findings.first());
    let leading = leading
        .filter(|one| unknown < 0.2 || one.share >= if one.cause == Cause::Compute { 0.5 } else { TELLING_LOSS });

    let verdict = leading.map_or_else(
        || {
            let why = match log.seconds {
                Some(time) if is_brief => {
                    format!("{} is too short to judge. Give it a second of work or more.", seconds(time))
                }
                _ if is_thin => "its events were counted too briefly to trust. Run for longer.".into(),
                _ if is_impossible(&log.counters) => "its shares add up to more than the whole. Run for longer.".into(),
                _ if log.fuller_command.is_none() => format!(
                    "this CPU's counters cannot name a cause, but `stallscope diagnose -- COMMAND` can.{}",
                    hint(log)
                ),
                _ => format!("the log has too little to name a cause.{}", hint(log)),
            };
            Verdict {
                cause: Cause::Inconclusive,
                detail: None,
                confidence: Confidence::Low,
                summary: format!("Inconclusive: {why}"),
            }
        },
        |one| Verdict {
            cause: one.cause,
            detail: one.detail,
            confidence: if one.share >= 0.5 && !(one.cause == Cause::Memory && is_memory_doubtful(log)) {
                Confidence::Medium
            } else {
                Confidence::Low
            },
            summary: one.summary.clone(),
        },
    );
    let caveat = match verdict.cause {
        Cause::Memory => Some("Counters cannot tell a line that threads share from main memory"),
        Cause::Compute => Some("Counters cannot tell spinning on a lock from work"),
        Cause::Waiting => Some("Counters cannot tell what it waits for"),
        _ => None,
    };
    let caveat = caveat.map(|caveat| format!("{caveat}. `stallscope diagnose -- COMMAND` can, and finds the place."));
    let cpu = log.cpu.as_ref().map(|cpu| format!(", read for {cpu}")).unwrap_or_default();
    let source = if log.events > 0 { count(log.events, "event") } else { "the metrics".into() };
    let (command, method) =
        (Vec::from_iter(log.command.clone()), format!("Based on {source} of a perf stat log{cpu}."));
    let knows_topdown = LEVEL_ONE.iter().chain(&["memory_bound"]).all(|name| log.counters.metrics.contains_key(*name));
    Diagnosis {
        memory: memory_answer(log, &verdict, &findings),
        run: RunSummary {
            command,
            seconds: log.seconds,
            threads: None,
            processes: None,
            samples: 0,
            basis: Basis::Counters,
            method,
        },
        notes: log.notes.iter().cloned().chain(caveat).collect(),
        topdown: topdown(&log.counters).filter(|_| !is_thin),
        counted: summary(&log.counters).filter(|_| !is_thin),
        next_command: (verdict.confidence == Confidence::Low && !knows_topdown && !is_brief)
            .then(|| log.fuller_command.clone())
            .flatten(),
        ..Diagnosis::of(verdict.clone(), if verdict.cause == Cause::Inconclusive { Vec::new() } else { findings })
    }
}

/// Time off the CPU and in the kernel comes first, and the counters divide the rest.
fn findings(log: &CounterLog, is_thin: bool) -> Vec<Finding> {
    let on_cpu = log.cpu_seconds.zip(log.seconds).map_or(1.0, |(cpu, elapsed)| (cpu / elapsed).min(1.0));
    let in_kernel = on_cpu * log.kernel_share.unwrap_or(0.0);
    let kernel_seconds = log.cpu_seconds.zip(log.kernel_share).map(|(time, share)| time * share);
    let is_faults =
        log.faults.zip(kernel_seconds).is_some_and(|(faults, time)| faults * SECONDS_PER_FAULT > 0.25 * time);
    let kernel = if is_faults { Cause::PageFaults } else { Cause::Syscalls };
    let faults =
        log.faults.map(|faults| format!(", with {}", count(faults as usize, "page fault"))).unwrap_or_default();
    let off_cpu = if log.is_of_cpus { Cause::Idle } else { Cause::Waiting };
    let outside = [
        (
            Class::from(off_cpu),
            1.0 - on_cpu,
            Some(format!("It used {}{} of one CPU.", if log.is_of_cpus { "at most " } else { "" }, percent(on_cpu))),
        ),
        (
            kernel.into(),
            in_kernel,
            Some(format!(
                "{} of its time on the CPU is in the kernel{faults}.",
                percent(log.kernel_share.unwrap_or(0.0))
            )),
        ),
    ];
    let inside = shares(&log.counters).into_iter().chain(memory_by_traffic(log)).filter(|_| !is_thin);
    let inside =
        inside.map(|(class, share)| (class, share * (on_cpu - in_kernel), evidence(&log.counters, class.cause)));
    let mut findings =
        Vec::from_iter(outside.into_iter().chain(inside).filter(|(_, share, _)| *share >= 0.01).map(finding));
    findings.sort_by(|a, b| b.share.total_cmp(&a.share));
    findings
}

/// For a log that has no stalls, and no verdict without this. Misses can overlap, so the cores must be seen to stall too.
fn memory_by_traffic(log: &CounterLog) -> Option<(Class, f64)> {
    let get = |name: &str| log.counters.metric(name);
    let by_bus =
        get("bus_utilization").filter(|share| *share > SATURATED_BUS).map(|share| (Detail::Bandwidth.into(), share));
    let by_misses = get("miss_cost").zip(get("ipc")).filter(|(cost, ipc)| *cost >= 0.5 && *ipc < STALLED_IPC);
    let (class, share) = by_bus.or(by_misses.map(|(cost, ipc)| (Cause::Memory.into(), cost.min(1.0 - ipc / 2.0))))?;
    let known = shares(&log.counters);
    let has_stalls = ["memory_bound", "l2_miss_stalls", "l3_miss_stalls"].into_iter().any(|name| get(name).is_some());
    (!has_stalls).then(|| (class, share.min(1.0 - known.iter().map(|(_, share)| share).sum::<f64>())))
}

/// Stalls on loads include those that hit L1, which is the likelier reading where instructions flow.
fn is_memory_doubtful(log: &CounterLog) -> bool {
    let get = |name: &str| log.counters.metric(name);
    let sees_misses = ["l2_mpki", "l2_miss_stalls", "l3_miss_stalls"].into_iter().any(|name| get(name).is_some());
    memory_by_traffic(log).is_some() || !sees_misses && get("ipc").is_some_and(|ipc| ipc >= FLOWING_IPC)
}

fn finding((class, share, background): (Class, f64, Option<String>)) -> Finding {
    let (title, rest) = if class.cause == Cause::Waiting { ("Waiting", "is spent off the CPU") } else { phrase(class) };
    Finding {
        cause: class.cause,
        detail: class.detail,
        share: (share * 1e4).floor() / 1e4,
        basis: if class.cause.is_inside_the_core() { Basis::Counters } else { Basis::Os },
        location: Default::default(),
        evidence: Vec::from_iter(background.clone()),
        advice: match class {
            Class { cause: Cause::Waiting, .. } => "find out whether it sleeps, does I/O or is short of CPU.".into(),
            Class { cause: Cause::Compute, detail: None } => "do less work, vectorize it, or use more cores.".into(),
            _ => usual_advice(class, "the L2 cache"),
        },
        summary: format!("{title}: {} of the time {rest}.", percent(share)),
        background,
        places: Vec::new(),
    }
}

/// What IPC alone can tell.
fn hint(log: &CounterLog) -> &'static str {
    let is_small = |name: &str| log.counters.metric(name).is_some_and(|share| share < 0.1);
    match log.counters.metric("ipc") {
        Some(..0.5) if is_small("mispredict_cost") => {
            " The cores mostly stall, and not on branches: on memory, on lines that threads share, or on slow arithmetic."
        }
        Some(..0.5) => " The cores mostly stall.",
        Some(FLOWING_IPC..) => " The cores rarely stall, so memory is unlikely to be the limit.",
        _ => "",
    }
}

fn memory_answer(log: &CounterLog, verdict: &Verdict, findings: &[Finding]) -> MemoryAnswer {
    let share = findings.iter().find(|finding| finding.cause == Cause::Memory).map_or(0.0, |finding| finding.share);
    let leading = findings.iter().find(|finding| finding.cause == verdict.cause).map_or(0.0, |finding| finding.share);
    let is_open = leading < 0.6 && !log.counters.metrics.contains_key("memory_bound") || leading == 0.0;
    MemoryAnswer::by_share(
        if is_open && verdict.cause != Cause::Memory { Cause::Inconclusive } else { verdict.cause },
        share,
    )
}
