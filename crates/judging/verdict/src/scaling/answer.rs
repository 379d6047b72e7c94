//! The verdict on a sweep, and the answer about memory.

use super::result::{Fix, Loss, Memory, MemoryRole, Point, Pop, Scaling};
use super::typical::Typical;
use crate::cause::ShownBy;
use crate::{
    Cause, Class, Detail, Doubt, Fact, MemoryReading, NoVerdict, Note, Policy, Verdict, confidence, placement,
};

pub(super) fn write(
    base: Typical,
    widest: Typical,
    points: Vec<Point>,
    has_placeholder: bool,
    policy: &Policy,
) -> Scaling {
    let (last, account) = (&points[points.len() - 1], widest.account);
    let obstacle = obstacle(base, widest, last, has_placeholder, policy);
    let verdict = obstacle.map_or_else(|| verdict(base, widest, last, policy), Verdict::withheld);
    let is_judged = verdict.cause != Cause::Inconclusive;
    // No fix makes more threads run than there are CPUs.
    let fits = widest.threads <= account.limits.cpus || verdict.cause != Cause::CpuStarved;
    let fix = |loss: &Loss| {
        let gain = last.gain_without(loss.cause);
        Fix { cause: loss.cause, gain, speedup: last.speedup * gain }
    };
    let steal = Note::of_steal([base, widest].iter().filter_map(|it| it.account.limits.steal).reduce(f64::max), policy);
    let needs_fix = verdict.cause != Cause::CpuStarved;
    let crowded = account.crowded_core.clone().map(|crowd| Note::CrowdedCore { crowd, needs_fix });
    let is_remoteness_news = verdict.detail != Some(Detail::Numa) && memory_share(widest) > policy.notable_share;
    let remote = placement::remote_memory(&account.limits.placement, policy).filter(|_| is_remoteness_news);
    Scaling {
        memory: memory(widest, &points, &verdict, policy),
        best_fix: last.losses.first().filter(|loss| loss.cause == verdict.cause && fits).map(fix),
        stops_paying_at: stops_paying_at(&points, policy).filter(|_| is_judged),
        pop: pop(base, widest).filter(|_| is_judged),
        widest: account.diagnosis.clone(),
        notes: [crowded, remote.map(Note::RemoteMemory), steal].into_iter().flatten().collect(),
        verdict,
        points,
    }
}

fn error(base: Typical, widest: Typical) -> Option<f64> {
    Some(base.error?.hypot(widest.error?))
}

/// Returns why the runs say nothing about scaling.
fn obstacle(base: Typical, widest: Typical, last: &Point, has_placeholder: bool, policy: &Policy) -> Option<NoVerdict> {
    let seconds = [base, widest].iter().filter_map(|it| it.account.diagnosis.run.seconds).fold(0.0, f64::max);
    let has_more = (0..2).any(|index| widest.account.threads_seen[index] > base.account.threads_seen[index]);
    let busy_cpus = widest.account.working();
    let responds =
        busy_cpus >= policy.responds * base.account.working() + policy.negligible || last.speedup >= policy.responds;
    if base.threads == widest.threads {
        Some(NoVerdict::OneThreadCount { threads: base.threads })
    } else if seconds < policy.shortest_seconds {
        Some(NoVerdict::RunsTooShort { seconds })
    } else if !has_more && !responds {
        Some(NoVerdict::IgnoresThreadCount { busy_cpus, counts: [base.threads, widest.threads], has_placeholder })
    } else {
        /// The error of a few runs is itself uncertain, so a loss must be this many times as large.
        const CLEAR_ERRORS: f64 = 3.0;
        let hides_loss = |error: f64| 1.0 - last.efficiency < CLEAR_ERRORS * error * last.efficiency;
        let error = error(base, widest).filter(|&error| error > 2.0 * policy.steady_speedup && hides_loss(error))?;
        Some(NoVerdict::TooNoisy { speedup: last.speedup, uncertainty: 2.0 * error })
    }
}

fn verdict(base: Typical, widest: Typical, last: &Point, policy: &Policy) -> Verdict {
    let (account, ideal) = (widest.account, last.speedup / last.efficiency);
    let is_flaw = |loss: &&Loss| {
        loss.speedup >= policy.notable_flaw * ideal && !matches!(loss.cause, Cause::ExtraWork | Cause::CpuStarved)
    };
    let leading = last
        .losses
        .first()
        .filter(|loss| last.efficiency < policy.scales_fairly || last.efficiency < policy.scales_well && is_flaw(loss));
    let class = leading.map_or(Cause::Nothing.into(), |loss| Class { cause: loss.cause, detail: loss.detail });
    let parts = last.losses.iter().map(|loss| (loss.cause, loss.speedup / (ideal - last.speedup)));
    let mut doubts = leading.map_or(Vec::new(), |loss| confidence::of_shares(loss.cause, parts, true, policy));
    let needs_samples = class.cause.shown_by() != ShownBy::Timeline && class.cause != Cause::Locks;
    let steal = account.limits.steal.unwrap_or(0.0);
    doubts.extend(confidence::raised([
        (needs_samples && !account.is_sampled, Doubt::Unsampled),
        (error(base, widest).is_none_or(|error| error > policy.steady_speedup), Doubt::NoisyRuns),
        (steal > policy.heavy_steal, Doubt::Steal(steal)),
        (class.is_in_core() && !account.machine.core().skid_is_checked, Doubt::SkidUnchecked),
        (
            matches!(class.cause, Cause::ExtraWork | Cause::Overhead) || class == Cause::CpuStarved.into(),
            Doubt::Remainder,
        ),
        (leading.is_none() && last.efficiency < policy.scales_well, Doubt::SomeLoss { efficiency: last.efficiency }),
    ]));
    let widest = &account.diagnosis.verdict;
    doubts.extend(
        widest.doubts.iter().filter(|doubt| leading.is_some() && carries_over(doubt, widest.cause == class.cause)),
    );
    Verdict::new(class, doubts)
}

/// A loss is named from the widest run's evidence, so it shares that run's doubts about the evidence. Those about its
/// shares do not matter here.
fn carries_over(doubt: &Doubt, is_of_same_cause: bool) -> bool {
    match doubt {
        Doubt::LostSamples | Doubt::ShortLivedProcesses | Doubt::HiddenTasks => true,
        Doubt::FewSamples { .. }
        | Doubt::Gpu
        | Doubt::UnnamedRuntime
        | Doubt::UnlikeWorkers
        | Doubt::Inferred
        | Doubt::Disputed(_)
        | Doubt::Overruled(_) => is_of_same_cause,
        _ => false,
    }
}

fn memory_share(point: Typical) -> f64 {
    point.account.share_of(Cause::Memory) / point.account.working()
}

fn memory(widest: Typical, points: &[Point], verdict: &Verdict, policy: &Policy) -> Memory {
    let (account, own, last) = (widest.account, &widest.account.diagnosis.memory, &points[points.len() - 1]);
    let bandwidth = own.bandwidth.clone();
    if points.len() == 1 {
        return Memory {
            is_limit: own.is_limit,
            role: MemoryRole::OfOneRun(own.reading),
            facts: Vec::new(),
            bandwidth,
        };
    }
    let lost = last.losses.iter().find(|loss| loss.cause == Cause::Memory).map_or(0.0, |loss| loss.speedup);
    let lost_part = if verdict.cause == Cause::Inconclusive { 0.0 } else { lost * last.efficiency / last.speedup };
    let is_limit =
        verdict.cause == Cause::Memory || lost_part >= policy.notable_flaw && verdict.cause != Cause::Nothing;
    let (share, resident_bytes) = (memory_share(widest), account.limits.peak_resident_bytes);
    let stalls_much = share >= 2.0 * policy.notable_share;
    let role = match verdict.cause {
        _ if is_limit && !account.is_sampled => MemoryRole::Probable { resident_bytes },
        Cause::Memory => MemoryRole::Limit,
        _ if is_limit => MemoryRole::AlsoLimit { lost },
        _ if lost_part >= policy.worth_reporting => MemoryRole::Lesser { lost },
        _ if stalls_much => MemoryRole::Steady { share },
        Cause::CpuStarved if verdict.detail.is_some() => MemoryRole::OfOneRun(MemoryReading::BehindStarvation),
        Cause::Sharing => MemoryRole::OfOneRun(MemoryReading::InAnotherCore),
        _ => MemoryRole::OfOneRun(MemoryReading::NoLimit),
    };
    let was_measured = account.machine.measured.is_some();
    let traffic = bandwidth.clone().filter(|_| is_limit || stalls_much);
    let traffic = traffic.map(|bandwidth| Fact::Streams { bandwidth, was_measured, roofline: None });
    let remote =
        placement::remote_memory(&account.limits.placement, policy).filter(|_| verdict.detail == Some(Detail::Numa));
    Memory {
        is_limit: Some(is_limit),
        role,
        facts: traffic.into_iter().chain(remote.map(Fact::RemoteMemory)).collect(),
        bandwidth,
    }
}

fn stops_paying_at(points: &[Point], policy: &Policy) -> Option<u32> {
    let pays = |from: &Point, to: &Point| {
        to.speedup / from.speedup >= policy.paying.powf((f64::from(to.threads) / f64::from(from.threads)).log2())
    };
    let knee = (0..points.len() - 1).find(|&index| !points[index + 1..].iter().any(|to| pays(&points[index], to)))?;
    Some(points[knee].threads)
}

/// Threads that come and go are dealt out to the lanes, the largest first.
fn pop(base: Typical, widest: Typical) -> Option<Pop> {
    let mut lanes = vec![0.0; widest.threads as usize];
    for amount in widest.account.by_thread.iter().filter(|&&amount| amount > 0.0) {
        *lanes.iter_mut().min_by(|a: &&mut f64, b| a.total_cmp(b))? += amount;
    }
    let (useful, most) = (lanes.iter().sum::<f64>(), lanes.iter().copied().fold(0.0, f64::max));
    let computation = base.account.by_thread.iter().sum::<f64>() * base.seconds / (useful * widest.seconds);
    (most > 0.0).then(|| Pop {
        load_balance: useful / lanes.len() as f64 / most,
        synchronization: most.min(1.0),
        computation,
    })
}
