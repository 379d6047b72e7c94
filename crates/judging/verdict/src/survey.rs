//! Says which resource a machine or a cgroup is short of, who uses it and who suffers.

use stallscope_evidence::{Pressure, Survey, Surveyed};

use crate::finding::reported;
use crate::order::{Order, grouped};
use crate::processes::command_line;
use crate::{
    Basis, Cause, Class, Clue, Detail, Diagnosis, Doubt, Fact, Finding, Form, Location, MemoryReading, Method,
    NoVerdict, Note, Place, Policy, ProcessSummary, RunSummary, Verdict, confidence,
};

const MOST_NAMED: usize = 3;

/// `sampled` is the diagnosis of the process that used the most CPU, if it could be sampled.
pub fn diagnose_survey(survey: &Survey, sampled: Option<&Diagnosis>) -> Diagnosis {
    let policy = &Policy::USUAL;
    let mut findings = Vec::from_iter(
        shortages(survey, policy).into_iter().map(|(class, share)| finding(survey, class, share, policy)),
    );
    findings.retain(|finding| finding.share >= policy.smallest_finding);
    findings.order_by(|a, b| b.share.total_cmp(&a.share));
    let all: f64 = findings.iter().map(|finding| finding.share).sum();
    // One thread may lack a CPU while another lacks the disk, and shares add up to at most 1.
    for finding in &mut findings {
        finding.share = reported(finding.share / all.max(1.0));
        finding.places.iter_mut().for_each(|place| place.share /= all.max(1.0));
    }
    let is_short = findings.first().is_some_and(|first| first.share >= policy.notable_share);
    if !is_short {
        findings.insert(0, finding(survey, Cause::Idle.into(), 1.0 - all, policy));
    }
    let hottest = sampled
        .and_then(|it| Some((it.run.command.as_slice(), it.leading()?)))
        .filter(|(_, it)| it.location().module.is_some());
    let by_cpu = findings.iter_mut().find(|finding| matches!(finding.cause, Cause::CpuStarved | Cause::Idle));
    if let Some((finding, (command, its))) = by_cpu.zip(hottest) {
        finding.facts.push(Fact::SampledUser {
            command: command_line(command),
            class: its.class(),
            hottest: its.location(),
        });
    }

    // A shortage need not last for most of the time to matter, so only the causes' sizes against each other count.
    let shares = findings.iter().map(|it| (it.cause, it.share * if is_short { all.max(1.0) / all } else { 1.0 }));
    let mut doubts = confidence::of_shares(findings[0].cause, shares, true, policy);
    doubts.extend(confidence::raised([
        (findings[0].share < policy.large_share, Doubt::SmallShare { share: findings[0].share, is_grave: false }),
        (survey.pressure.is_none(), Doubt::NoPressure),
        (survey.seconds < policy.brief_seconds, Doubt::BriefRun { is_grave: false }),
    ]));
    let verdict = match survey.seconds < policy.shortest_seconds {
        true => Verdict::withheld(NoVerdict::TooShort { seconds: survey.seconds }),
        false => Verdict::new(findings[0].class(), doubts),
    };
    let mut processes = Vec::from_iter(inside(survey).map(|process| summary(process, policy)));
    processes.order_by(|a, b| (b.cpu_seconds + b.queued_seconds).total_cmp(&(a.cpu_seconds + a.queued_seconds)));
    let run = RunSummary {
        command: Vec::from_iter(survey.cgroup.clone()),
        seconds: Some(survey.seconds),
        threads: None,
        processes: Some(processes.len()),
        samples: sampled.map_or(0, |it| it.run.samples),
        basis: Basis::Os,
        evidence: Method::Survey { has_pressure: survey.pressure.is_some() },
    };
    let reading = if verdict.cause == Cause::Memory { MemoryReading::Limit } else { MemoryReading::NoShortage };
    let notes = Vec::from_iter(Note::of_steal(survey.steal, policy).filter(|_| verdict.detail != Some(Detail::Steal)));
    Diagnosis { processes, notes, ..Diagnosis::of(verdict, findings, reading, run) }
}

fn inside(survey: &Survey) -> impl Iterator<Item = &Surveyed> + Clone {
    survey.processes.iter().filter(|process| process.is_inside)
}

/// Returns the share of the time for which something was stalled for want of CPU, memory and the disk.
fn shortages(survey: &Survey, policy: &Policy) -> [(Class, f64); 3] {
    let sum =
        |time: fn(&Surveyed) -> f64| inside(survey).map(time).sum::<f64>() / survey.seconds.max(f64::MIN_POSITIVE);
    let (running, queued) = (sum(|it| it.cpu_seconds), sum(|it| it.queued_seconds));
    // Without pressure files, a thread that sleeps uninterruptibly in a process that faults from disk lacks memory.
    let Pressure { cpu, memory, io } = survey.pressure.unwrap_or_else(|| Pressure {
        cpu: (queued / running.max(1.0)).min(1.0),
        memory: sum(|it| if is_paging(it) { it.uninterruptible_seconds } else { 0.0 }).min(1.0),
        io: sum(|it| it.uninterruptible_seconds).min(1.0),
    });
    let throttled = survey.quota.map_or(0.0, |quota| quota.throttled_periods as f64 / quota.periods.max(1) as f64);
    let withheld =
        survey.quota.map_or(0.0, |quota| queued / (queued + quota.cpus)) * f64::from(throttled > policy.lasting);
    let outside: f64 =
        survey.processes.iter().filter(|it| !it.is_inside).map(|it| it.cpu_seconds / survey.seconds).sum();
    let stolen = survey.steal.unwrap_or(0.0) * running.min(1.0);
    let (detail, starved) = match () {
        () if throttled > policy.lasting => (Detail::Quota, cpu.max(withheld)),
        () if stolen > cpu => (Detail::Steal, stolen),
        () if outside > (running + queued - f64::from(survey.cpus)).max(policy.large_share * queued) => {
            (Detail::Neighbour, cpu)
        }
        () => (Detail::Oversubscribed, cpu),
    };
    // Waiting for a page that was pushed out counts as pressure on both.
    [(detail.into(), starved), (Detail::Capacity.into(), memory), (Detail::Disk.into(), (io - memory).max(0.0))]
}

/// No disk takes longer than this over a page, so fewer faults do not explain the process's waiting.
fn is_paging(process: &Surveyed) -> bool {
    const SLOWEST_PAGE_SECONDS: f64 = 0.01;
    process.major_faults as f64 * SLOWEST_PAGE_SECONDS > process.uninterruptible_seconds
}

fn by_command<'a>(processes: impl Iterator<Item = &'a Surveyed>) -> impl Iterator<Item = (String, Vec<&'a Surveyed>)> {
    grouped(processes.map(|process| (command_line(&process.command), process))).into_iter()
}

fn finding(survey: &Survey, class: Class, share: f64, policy: &Policy) -> Finding {
    let is_outside_to_blame = class.detail == Some(Detail::Neighbour);
    let using =
        survey.processes.iter().filter(|it| it.is_inside != is_outside_to_blame || class.cause == Cause::Waiting);
    let amount = |process: &Surveyed| match class.cause {
        Cause::Memory => process.resident_bytes as f64,
        Cause::Waiting => process.disk_bytes.unwrap_or(0) as f64 / survey.seconds,
        _ => process.cpu_seconds / survey.seconds,
    };
    let mut used = Vec::from_iter(
        by_command(using).map(|(command, all)| (command, all.iter().copied().map(amount).sum::<f64>(), all)),
    );
    used.order_by(|a, b| b.1.total_cmp(&a.1));
    let all: f64 = used.iter().map(|(_, amount, _)| amount).sum();
    let whole = if class.cause == Cause::Idle { (all / f64::from(survey.cpus)).min(share) } else { share };
    let named = used.into_iter().take(MOST_NAMED).filter(|(_, amount, _)| *amount > policy.negligible * all.max(1.0));
    let places = named.map(|(command, amount, processes)| {
        let pids = Vec::from_iter(processes.iter().map(|process| process.pid));
        let clue = match class.cause {
            Cause::Memory => Clue::HoldsMemory { pids, bytes: amount as u64 },
            Cause::Waiting => Clue::UsesDisk { pids, bytes: amount as u64 },
            _ => Clue::TakesCpus { pids, cpus: amount },
        };
        let location = Location { command: Some(command), ..Location::default() };
        Place { processes: processes.len(), ..Place::plain(location, whole * amount / all, Some(clue)) }
    });

    let mut suffering = Vec::from_iter(by_command(inside(survey)).map(|(command, all)| {
        let stalled_seconds = all.iter().map(|it| match class.cause {
            Cause::CpuStarved => it.seconds * it.queued_seconds / (it.queued_seconds + it.cpu_seconds).max(it.seconds),
            Cause::Memory | Cause::Waiting if is_paging(it) == (class.cause == Cause::Memory) => {
                it.uninterruptible_seconds.min(it.seconds)
            }
            _ => 0.0,
        });
        (command, stalled_seconds.sum::<f64>() / all.iter().map(|it| it.seconds).sum::<f64>().max(survey.seconds))
    }));
    suffering.retain(|(_, part)| *part >= policy.negligible);
    suffering.order_by(|a, b| b.1.total_cmp(&a.1));
    suffering.truncate(MOST_NAMED);
    let limit = match class.detail {
        Some(Detail::Quota) => survey.quota.map(Fact::Throttled),
        Some(Detail::Steal) => survey.steal.map(|share| Fact::Stolen { share }),
        Some(Detail::Capacity) if survey.hit_memory_limit => {
            Some(Fact::HitMemoryLimit { resident_bytes: inside(survey).map(|it| it.resident_bytes).sum() })
        }
        _ => None,
    };
    let facts = (!suffering.is_empty()).then_some(Fact::Sufferers(suffering)).into_iter().chain(limit).collect();
    Finding { places: places.collect(), facts, form: Some(Form::Surveyed), ..Finding::plain(class, share, Basis::Os) }
}

fn summary(process: &Surveyed, policy: &Policy) -> ProcessSummary {
    let Surveyed { pid, seconds, cpu_seconds, queued_seconds, uninterruptible_seconds, .. } = *process;
    let cause = match () {
        () if cpu_seconds + queued_seconds + uninterruptible_seconds < policy.negligible * seconds => Some(Cause::Idle),
        () if uninterruptible_seconds > queued_seconds.max(cpu_seconds) => {
            Some(if is_paging(process) { Cause::Memory } else { Cause::Waiting })
        }
        () => (queued_seconds > policy.lesser_loss_against_work * cpu_seconds).then_some(Cause::CpuStarved),
    };
    ProcessSummary {
        pid,
        command: command_line(&process.command),
        from_seconds: 0.0,
        seconds,
        cpu_seconds,
        queued_seconds,
        cause,
    }
}
