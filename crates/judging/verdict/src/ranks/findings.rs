//! Divides a job's time among communication, imbalance and the ranks' own causes.

use super::account::{RankAccount, RankFinding, Ranks};
use super::split::{self, CallTimes};
use crate::finding::reported;
use crate::order::{Order, grouped};
use crate::sorting::{heaviest, median};
use crate::{Advice, Callee, Cause, Class, Fact, Finding, Form, Place, Policy};

const MOST_PLACES: usize = 3;

pub(super) fn longest(each: &[RankAccount]) -> f64 {
    each.iter().map(|account| account.seconds).fold(f64::MIN_POSITIVE, f64::max)
}

pub(super) fn is_mostly_in(places: &[Place], call: &str) -> bool {
    places.first().and_then(|place| place.callee.as_ref()).is_some_and(|callee| callee.name.starts_with(call))
}

fn in_mpi(cause: Cause, share: f64, places: impl Iterator<Item = Place>, ranks: &Ranks, policy: &Policy) -> Finding {
    let plain = Finding {
        places: largest(places.collect(), policy),
        ..Finding::plain(cause.into(), share, ranks.each[0].basis)
    };
    match cause {
        Cause::Communication if is_mostly_in(&plain.places, "MPI_Init") => {
            Finding { advice: Advice::RunLongerJob, ..plain }
        }
        Cause::Communication => Finding { facts: vec![Fact::EveryRankInMpi], ..plain },
        _ => Finding {
            facts: vec![slowest(ranks, policy)],
            advice: Advice::EvenOutRanks,
            form: Some(Form::AmongRanks),
            ..plain
        },
    }
}

fn slowest(Ranks { each, load_balance, .. }: &Ranks, policy: &Policy) -> Fact {
    let slowest = each.iter().max_by(|a, b| a.work_seconds().total_cmp(&b.work_seconds()));
    slowest.filter(|_| *load_balance < Some(1.0 - policy.notable_share)).map_or(Fact::RanksTakeTurns, |it| {
        Fact::SlowestRank {
            rank: it.rank,
            host: it.host.clone(),
            seconds: it.work_seconds(),
            location: it.busiest_place().cloned(),
            median_seconds: typical_work(each),
        }
    })
}

pub(super) fn findings(ranks: &Ranks, policy: &Policy) -> Vec<Finding> {
    let (each, sites, elapsed) = (&ranks.each, split::by_site(&ranks.each), longest(&ranks.each));
    let (_, most_work) = mean_and_most(each, RankAccount::work_seconds);
    let (mean_unhindered, most_unhindered) = mean_and_most(each, RankAccount::unhindered_seconds);
    let are_sampled = each.iter().all(|account| account.mpi_seconds.is_some());

    // Starvation is charged with what the slowest rank would gain without it, and so with the waits it causes.
    let fed = most_unhindered / most_work;
    let communication = fed * (sites.iter().map(|site| site.communication).sum::<f64>() / elapsed).min(1.0);
    // As with threads, waiting takes all of the time when the ranks achieve no more than one would.
    let weight = each.len() as f64 / (each.len() - 1).max(1) as f64;
    let imbalance = (weight * (fed - mean_unhindered / elapsed - communication)).clamp(0.0, fed - communication);
    let mut findings = own_findings(each, fed - communication - imbalance, 1.0 - fed);
    let place = |site: &CallTimes, share| {
        let callee = Callee { name: site.call.call.clone().unwrap_or("MPI".into()), share: None };
        Place { callee: Some(callee), ..Place::plain(site.call.location.clone(), share, None) }
    };
    let communicating = sites.iter().map(|site| place(site, fed * site.communication / elapsed));
    let waiting = sites.iter().map(|site| place(site, (fed * weight * site.imbalance / elapsed).min(imbalance)));
    findings.push(in_mpi(Cause::Communication, communication, communicating, ranks, policy));
    findings.push(in_mpi(Cause::Imbalance, imbalance, waiting, ranks, policy));
    merge_imbalances(&mut findings);
    findings.iter_mut().for_each(|finding| finding.share = reported(finding.share));
    findings.retain(|finding| finding.share >= policy.smallest_finding && are_sampled);
    findings.order_by(|a, b| b.share.total_cmp(&a.share));

    findings
}

pub(super) fn mean_and_most(each: &[RankAccount], seconds: fn(&RankAccount) -> f64) -> (f64, f64) {
    (
        each.iter().map(seconds).sum::<f64>() / each.len() as f64,
        each.iter().map(seconds).fold(f64::MIN_POSITIVE, f64::max),
    )
}

pub(super) fn typical_work(each: &[RankAccount]) -> f64 {
    lower_median(each.iter().map(RankAccount::work_seconds))
}

pub(super) fn lower_median(values: impl Iterator<Item = f64>) -> f64 {
    -median(values.map(|value| -value).collect()).unwrap_or(0.0)
}

fn largest(mut places: Vec<Place>, policy: &Policy) -> Vec<Place> {
    places.order_by(|a, b| b.share.total_cmp(&a.share));
    places.into_iter().take(MOST_PLACES).filter(|place| place.share >= policy.smallest_finding).collect()
}

/// What the ranks do outside MPI, and their starvation, as the given shares of the job.
fn own_findings(each: &[RankAccount], working: f64, starved: f64) -> Vec<Finding> {
    let total = |part: fn(&RankAccount) -> f64| each.iter().map(part).sum::<f64>().max(1e-9);
    let (working, starved) =
        (working / total(RankAccount::unhindered_seconds), starved / total(RankAccount::starved_share));
    let all = each.iter().flat_map(|account| {
        let claimed = account.findings.iter().map(|finding| finding.share).sum::<f64>() - account.starved_share();
        let working = working * account.seconds.min(account.unhindered_seconds() / claimed.max(1e-9));
        let scale = move |cause| if cause == Cause::CpuStarved { starved } else { working };
        account.findings.iter().map(move |it| (it.cause, (it, it.share * scale(it.cause))))
    });
    let merged = grouped(all).into_iter().filter_map(|(cause, parts)| {
        let detail = heaviest(parts.iter().map(|(finding, share)| (finding.detail, *share)))?;
        let (model, _) = parts.iter().filter(|(it, _)| it.detail == detail).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let share = parts.iter().map(|(_, share)| share).sum();
        // A rank's file has only the main place of each cause.
        let places = model.location.module.iter().map(|_| {
            let is_there = |it: &RankFinding| {
                (&it.location.function, it.location.line) == (&model.location.function, model.location.line)
            };
            let there = parts.iter().filter(|(it, _)| is_there(it)).map(|(it, share)| share * it.location_share);
            Place::plain(model.location.clone(), there.sum::<f64>().min(share), None)
        });
        Some(Finding {
            advice: model.advice.clone(),
            places: places.collect(),
            ..Finding::plain(Class { cause, detail }, share, model.basis)
        })
    });
    merged.collect()
}

/// That between ranks and that between each one's threads are one cause. The larger speaks for both.
fn merge_imbalances(findings: &mut Vec<Finding>) {
    let mut both = Vec::from_iter(findings.extract_if(.., |finding| finding.cause == Cause::Imbalance));
    both.order_by(|a, b| a.share.total_cmp(&b.share));
    let share = both.iter().map(|finding| finding.share).sum();
    findings.extend(both.pop().map(|it| Finding { share, ..it }));
}
