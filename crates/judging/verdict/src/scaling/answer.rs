//! The verdict on a sweep, and the answer about memory.

use super::{Fix, Loss, Memory, Point, Pop, Scaling, Sweep, Typical};
use crate::cause::Class;
use crate::report::phrase;
use crate::trust::SHORTEST_SECONDS;
use crate::units::{bytes, count, percent, precise_seconds};
use crate::{Cause, Confidence, Detail, Verdict, placement};

/// At the first efficiency it scales well. At the second it does unless one flaw of its own costs `NOTABLE`.
const GOOD: [f64; 2] = [0.9, 0.8];
/// Of the ideal speed-up.
const NOTABLE: f64 = 0.12;
/// Standard errors of the speed-up: for high confidence, and for any verdict on a small loss.
const NOISE: [f64; 2] = [0.04, 0.08];
/// More threads pay if each doubling makes it this much faster.
const PAYING: f64 = 1.2;

pub(super) fn write(sweep: &Sweep, base: Typical, widest: Typical, points: Vec<Point>) -> Scaling {
    let last = &points[points.len() - 1];
    let obstacle = obstacle(sweep, base, widest, last);
    let verdict = match obstacle {
        Some(why) => Verdict { cause: Cause::Inconclusive, detail: None, confidence: Confidence::Low, summary: why },
        None => verdict(base, widest, last),
    };
    let is_judged = verdict.cause != Cause::Inconclusive;
    // No fix makes more threads run than there are CPUs.
    let fits = widest.threads <= widest.account.limits.cpus || verdict.cause != Cause::CpuStarved;
    let fix = |loss: &Loss| {
        let gain = last.gain_without(loss.cause);
        Fix { cause: loss.cause, gain, speedup: last.speedup * gain }
    };
    let diagnosis = &widest.account.diagnosis;
    let steal = [base, widest].iter().filter_map(|it| it.account.limits.steal).fold(0.0, f64::max);
    let steal = crate::steal_note(Some(steal));
    let crowded = widest.account.crowded_core.as_ref().map(|crowd| match verdict.cause {
        Cause::CpuStarved => crowd.clone(),
        _ => format!("{crowd} To fix it, {}", placement::SPREAD),
    });
    let remote =
        placement::remote_memory(&widest.account.limits.placement).filter(|_| verdict.detail != Some(Detail::Numa));
    let remote =
        remote.filter(|_| memory_share(widest) > 0.1).map(|it| format!("{it} To fix it, {}", placement::FIRST_TOUCH));
    let own = (!is_judged && diagnosis.verdict.cause != Cause::Inconclusive).then(|| {
        let place =
            diagnosis.leading().and_then(|it| it.places.first()).map(|it| format!(" It is in {}.", it.location));
        format!("Of the widest run, `diagnose` says: {}{}", diagnosis.verdict.summary, place.unwrap_or_default())
    });
    let failed = sweep
        .failures
        .iter()
        .map(|it| format!("With {} it {}.", count(it.threads as usize, "thread"), it.reason.trim_end_matches('.')));
    Scaling {
        memory: memory(widest, last, &verdict, points.len()),
        best_fix: last.losses.first().filter(|loss| loss.cause == verdict.cause && fits).map(fix),
        stops_paying_at: stops_paying_at(&points).filter(|_| is_judged),
        pop: pop(base, widest).filter(|_| is_judged),
        roofline: diagnosis.roofline.clone(),
        failures: sweep.failures.clone(),
        command: sweep.command.clone(),
        method: format!(
            "{}. {}",
            count(points.iter().map(|it| it.runs).sum(), "run"),
            diagnosis.run.method.replacen("Based on", "The widest has", 1)
        ),
        notes: failed.chain(own).chain(crowded).chain(remote).chain(steal).chain(sweep.notes.iter().cloned()).collect(),
        verdict,
        points,
    }
}

fn error(base: Typical, widest: Typical) -> Option<f64> {
    Some(base.error?.hypot(widest.error?))
}

/// Why the runs say nothing about scaling.
fn obstacle(sweep: &Sweep, base: Typical, widest: Typical, last: &Point) -> Option<String> {
    let (few, many) = (base.threads, widest.threads);
    if few == many {
        return Some(format!(
            "Inconclusive: it ran only with {}, so there is nothing to compare.",
            count(few as usize, "thread")
        ));
    }
    let longest = [base, widest].iter().filter_map(|it| it.account.diagnosis.run.seconds).fold(0.0, f64::max);
    if longest < SHORTEST_SECONDS {
        return Some(format!(
            "Inconclusive: {} is too short to judge. Give it a second of work or more.",
            precise_seconds(longest)
        ));
    }
    let has_more = (0..2).any(|index| widest.account.threads_seen[index] > base.account.threads_seen[index]);
    if !has_more && widest.account.working() < 1.15 * base.account.working() + 0.05 && last.speedup < 1.15 {
        let remedy = match sweep.has_placeholder {
            true => "Check the option that has {n}; if that is right, the input may be too small to split.",
            false => "If it has an option for that, put {n} in the command, as in `-j {n}`.",
        };
        return Some(format!(
            "It ignores the thread count: it keeps {:.1} CPUs busy with the same threads, whether asked for {few} or {many}. {remedy}",
            widest.account.working()
        ));
    }
    let error = error(base, widest)
        .filter(|&error| error > NOISE[1] && 1.0 - last.efficiency < 3.0 * error * last.efficiency)?;
    Some(format!(
        "Too noisy to judge: the speed-up of {:.2} is uncertain by {}. Stop other work, or raise --budget.",
        last.speedup,
        percent(2.0 * error)
    ))
}

fn verdict(base: Typical, widest: Typical, last: &Point) -> Verdict {
    let (account, ideal) = (widest.account, last.speedup / last.efficiency);
    let is_flaw =
        |loss: &&Loss| loss.speedup >= NOTABLE * ideal && !matches!(loss.cause, Cause::ExtraWork | Cause::CpuStarved);
    let leading =
        last.losses.first().filter(|loss| last.efficiency < GOOD[1] || last.efficiency < GOOD[0] && is_flaw(loss));
    let class = leading.map_or(Cause::Nothing.into(), |loss| Class { cause: loss.cause, detail: loss.detail });
    let lead = leading.map_or(1.0, |loss| loss.speedup / (ideal - last.speedup));
    let is_weak = lead < 0.4
        || !account.is_sampled
            && !matches!(class.cause, Cause::Nothing | Cause::CpuStarved | Cause::Waiting | Cause::Locks);
    let doubts = [
        lead < 0.6,
        error(base, widest).is_none_or(|error| error > NOISE[0]),
        account.limits.steal.is_some_and(|steal| steal > 0.1),
        class.cause.is_inside_the_core() && !account.machine.core().skid_is_checked,
        // These are what is left, or rest on the runtime's own code being seen.
        matches!(class.cause, Cause::ExtraWork | Cause::Overhead) || class == Cause::CpuStarved.into(),
        class.cause == Cause::Nothing && last.efficiency < GOOD[0],
    ];
    let confidence = match () {
        () if is_weak => Confidence::Low,
        () if doubts.contains(&true) => Confidence::Medium,
        () => Confidence::High,
    };
    let (threads, narrowest) = (widest.threads, base.threads);
    let pace = format!("{threads} threads are {:.2} times as fast as {narrowest}", last.speedup);
    let summary = match leading {
        Some(loss) => format!(
            "{}: {pace}. Of the {:.2} that is missing, this costs {:.2}.",
            phrase(class).0,
            ideal - last.speedup,
            loss.speedup
        ),
        None => format!("{}: {pace}, an efficiency of {}.", phrase(class).0, percent(last.efficiency)),
    };
    Verdict { cause: class.cause, detail: class.detail, confidence, summary }
}

fn memory_share(point: Typical) -> f64 {
    point.account.share_of(Cause::Memory) / point.account.working()
}

fn memory(widest: Typical, last: &Point, verdict: &Verdict, points: usize) -> Memory {
    let (account, own) = (widest.account, &widest.account.diagnosis.memory);
    let bandwidth = own.bandwidth.clone();
    if points == 1 {
        return Memory { is_limit: own.is_limit, summary: own.summary.clone(), bandwidth };
    }
    let lost = last.losses.iter().find(|loss| loss.cause == Cause::Memory).map_or(0.0, |loss| loss.speedup);
    let is_notable = lost >= NOTABLE * last.speedup / last.efficiency
        && !matches!(verdict.cause, Cause::Inconclusive | Cause::Nothing);
    let is_limit = verdict.cause == Cause::Memory || is_notable;
    let first = match memory_share(widest) {
        _ if is_limit && !account.is_sampled => format!(
            "Memory is probably a limit: the same work takes more CPU time, over {} of data. Without samples, spinning looks the same.",
            bytes(account.limits.peak_resident_bytes)
        ),
        _ if verdict.cause == Cause::Memory => {
            "Memory is the limit: the same accesses take longer with more threads.".into()
        }
        _ if is_limit => format!("Memory is a limit too, and costs {lost:.2} of the speed-up."),
        _ if lost >= 0.03 * last.speedup / last.efficiency && verdict.cause != Cause::Inconclusive => {
            format!("Memory is not the main limit: it costs {lost:.2} of the speed-up.")
        }
        share if share >= 0.2 => format!(
            "Memory does not limit the scaling so far, though each thread waits for it {} of its working time.",
            percent(share)
        ),
        _ if verdict.cause == Cause::Sharing => {
            "Main memory is not the limit: the data is in another core's cache.".into()
        }
        _ => "Memory is not the limit.".into(),
    };
    let traffic = bandwidth.as_ref().filter(|_| is_limit || memory_share(widest) >= 0.2);
    let traffic = traffic.map(|it| it.sentence(account.machine.measured.is_some()));
    let remote = placement::remote_memory(&account.limits.placement).filter(|_| verdict.detail == Some(Detail::Numa));
    Memory {
        is_limit: Some(is_limit),
        summary: Vec::from_iter([first].into_iter().chain(traffic).chain(remote)).join(" "),
        bandwidth,
    }
}

fn stops_paying_at(points: &[Point]) -> Option<u32> {
    let pays = |from: &Point, to: &Point| {
        to.speedup / from.speedup >= PAYING.powf((f64::from(to.threads) / f64::from(from.threads)).log2())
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
