//! One verdict from the accounts of a job's ranks.

use std::collections::BTreeSet;

use super::split::{self, Site};
use super::{RankAccount, RankFinding, Ranks};
use crate::cause::Class;
use crate::report::{LOSS_AGAINST_WORK, SMALLEST_FINDING, heaviest, is_work, phrase, usual_advice};
use crate::sorting::{grouped, median};
use crate::units::{count, percent, seconds};
use crate::{Basis, Cause, Confidence, Diagnosis, Finding, MemoryAnswer, Place, RunSummary, Verdict};

const MOST_PLACES: usize = 3;
/// An outlier's work differs from the median by this part of the run, and by this many median deviations.
const OUTLYING: (f64, f64) = (0.1, 5.0);
const LONGEST_SECONDS: f64 = 1e9;

/// The error says why these are not the ranks of one job.
pub fn diagnose_ranks(mut each: Vec<RankAccount>) -> Result<Diagnosis, String> {
    each.sort_by_key(|account| account.rank);
    check(&each)?;
    let elapsed = each.iter().map(|account| account.seconds).fold(f64::MIN_POSITIVE, f64::max);
    let (mean_work, most_work) = mean_and_most(&each, RankAccount::work_seconds);
    let (mean_unhindered, most_unhindered) = mean_and_most(&each, RankAccount::unhindered_seconds);
    let ranks = Ranks { load_balance: Some(mean_work / most_work), outliers: outliers(&each, elapsed), each };
    let (each, sites) = (&ranks.each, split::by_site(&ranks.each));
    let are_sampled = each.iter().all(|account| account.mpi_seconds.is_some());

    // Starvation is charged with what the slowest rank would gain without it, and so with the waits it causes.
    let fed = most_unhindered / most_work;
    let communication = fed * (sites.iter().map(|site| site.communication).sum::<f64>() / elapsed).min(1.0);
    // As with threads, waiting takes all of the time when the ranks achieve no more than one would.
    let weight = each.len() as f64 / (each.len() - 1).max(1) as f64;
    let imbalance = (weight * (fed - mean_unhindered / elapsed - communication)).clamp(0.0, fed - communication);
    let mut findings = own_findings(each, fed - communication - imbalance, 1.0 - fed);
    findings.push(in_mpi(
        Cause::Communication,
        communication,
        &sites,
        |site| fed * site.communication / elapsed,
        &ranks,
    ));
    findings.push(in_mpi(
        Cause::Imbalance,
        imbalance,
        &sites,
        |site| (fed * weight * site.imbalance / elapsed).min(imbalance),
        &ranks,
    ));
    merge_imbalances(&mut findings);
    findings.iter_mut().for_each(|finding| finding.share = (finding.share * 1e4).floor() / 1e4);
    findings.retain(|finding| finding.share >= SMALLEST_FINDING && are_sampled);
    findings.sort_by(|a, b| b.share.total_cmp(&a.share));

    let missing = each[0].size.map_or(0, |size| (size as usize).saturating_sub(each.len()));
    let verdict = verdict(&findings, each, missing > 0);
    Ok(Diagnosis {
        memory: memory(&verdict, &findings),
        run: summary(each, elapsed),
        notes: notes(each, missing),
        ranks: Some(ranks),
        ..Diagnosis::of(verdict, findings)
    })
}

fn mean_and_most(each: &[RankAccount], seconds: fn(&RankAccount) -> f64) -> (f64, f64) {
    (
        each.iter().map(seconds).sum::<f64>() / each.len() as f64,
        each.iter().map(seconds).fold(f64::MIN_POSITIVE, f64::max),
    )
}

fn check(each: &[RankAccount]) -> Result<(), String> {
    let is_time = |time: &f64| (0.0..LONGEST_SECONDS).contains(time);
    let is_share = |share: &f64| (0.0..=1.0).contains(share);
    let is_sound = |it: &RankAccount| {
        let mut shares = it
            .findings
            .iter()
            .flat_map(|it| [&it.share, &it.location_share])
            .chain(it.calls.iter().flat_map(|call| &call.while_others_work));
        it.calls.iter().map(|call| &call.seconds).chain([&it.seconds]).chain(&it.mpi_seconds).all(is_time)
            && shares.all(is_share)
    };
    if let Some(pair) = each.windows(2).find(|pair| pair[0].size != pair[1].size) {
        let [a, b] =
            [&pair[0], &pair[1]].map(|it| it.size.map_or("an unknown number of".into(), |size| size.to_string()));
        Err(format!("they are of different jobs, of {a} and of {b} ranks; give the files of one"))
    } else if let Some(pair) = each.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
        Err(format!("rank {} is there twice; give one file for each rank of one job", pair[0].rank))
    } else if let Some(account) = each.iter().find(|account| !is_sound(account)) {
        Err(format!("the figures of rank {} are impossible; make its file again", account.rank))
    } else if each.len() < 2 {
        Err("there is only one rank's report; give -i the other ranks' too".into())
    } else {
        Ok(())
    }
}

/// The slowest first. Of two ranks, the slower is the outlier.
fn outliers(each: &[RankAccount], elapsed: f64) -> Vec<u32> {
    let typical = typical_work(each);
    let deviation = lower_median(each.iter().map(|it| (it.work_seconds() - typical).abs()));
    let is_far =
        |it: &&RankAccount| (it.work_seconds() - typical).abs() > (OUTLYING.0 * elapsed).max(OUTLYING.1 * deviation);
    let mut far = Vec::from_iter(each.iter().filter(is_far));
    far.sort_by(|a, b| b.work_seconds().total_cmp(&a.work_seconds()));
    far.into_iter().map(|account| account.rank).collect()
}

fn typical_work(each: &[RankAccount]) -> f64 {
    lower_median(each.iter().map(RankAccount::work_seconds))
}

fn lower_median(values: impl Iterator<Item = f64>) -> f64 {
    -median(values.map(|value| -value).collect()).unwrap_or(0.0)
}

fn finding(class: Class, share: f64, places: Vec<Place>, background: Option<String>, basis: Basis) -> Finding {
    let (title, rest) = phrase(class);
    Finding {
        cause: class.cause,
        detail: class.detail,
        share,
        basis,
        location: places.first().map(|place| place.location.clone()).unwrap_or_default(),
        evidence: places.iter().map(Place::sentence).chain(background.clone()).collect(),
        advice: usual_advice(class, "the L2 cache"),
        summary: format!("{title}: {} of the time {rest}.", percent(share)),
        background,
        places,
    }
}

fn largest(mut places: Vec<Place>) -> Vec<Place> {
    places.sort_by(|a, b| b.share.total_cmp(&a.share));
    places.into_iter().take(MOST_PLACES).filter(|place| place.share >= SMALLEST_FINDING).collect()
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
            Place { location: model.location.clone(), share: there.sum::<f64>().min(share), clue: None }
        });
        Some(Finding {
            advice: model.advice.clone(),
            ..finding(Class { cause, detail }, share, places.collect(), None, model.basis)
        })
    });
    merged.collect()
}

fn in_mpi(cause: Cause, share: f64, sites: &[Site], share_at: impl Fn(&Site) -> f64, ranks: &Ranks) -> Finding {
    let place = |site: &Site| Place {
        location: site.call.location.clone(),
        share: share_at(site),
        clue: Some(format!("in {}", site.call.call.as_deref().unwrap_or("MPI"))),
    };
    let (places, basis) = (largest(sites.iter().map(place).collect()), ranks.each[0].basis);
    if cause == Cause::Communication && is_mostly_in(&places, "MPI_Init") {
        let advice = "give the job more to do, since starting MPI takes as long in a job of any length.".into();
        return Finding { advice, ..finding(cause.into(), share, places, None, basis) };
    } else if cause == Cause::Communication {
        let why = "Every rank spends at least this long inside MPI. Imbalance that moves quickly from rank to rank looks the same.";
        return finding(cause.into(), share, places, Some(why.into()), basis);
    }
    Finding {
        summary: format!("Load imbalance: {} of the time goes to ranks waiting for a slower one.", percent(share)),
        advice: "divide the work more evenly among the ranks, or hand it out as they become free. If their work is equal, look at the slow ranks' hosts and bindings.".into(),
        ..finding(cause.into(), share, places, Some(slowest(ranks)), basis)
    }
}

fn is_mostly_in(places: &[Place], call: &str) -> bool {
    places.first().and_then(|place| place.clue.as_ref()).is_some_and(|clue| clue.contains(call))
}

fn slowest(Ranks { each, load_balance, .. }: &Ranks) -> String {
    let slowest = each.iter().max_by(|a, b| a.work_seconds().total_cmp(&b.work_seconds()));
    let Some(slowest) = slowest.filter(|_| *load_balance < Some(0.9)) else {
        return "The ranks work equally long in all, but at different times.".into();
    };
    let place = slowest.busiest_place().map(|location| format!(", mostly in {location}")).unwrap_or_default();
    let (own, typical) = (seconds(slowest.work_seconds()), seconds(typical_work(each)));
    format!("Rank {} on {} works for {own}{place}; the median rank works for {typical}.", slowest.rank, slowest.host)
}

/// That between ranks and that between each one's threads are one cause. The larger speaks for both.
fn merge_imbalances(findings: &mut Vec<Finding>) {
    let mut both = Vec::from_iter(findings.extract_if(.., |finding| finding.cause == Cause::Imbalance));
    both.sort_by(|a, b| a.share.total_cmp(&b.share));
    let share = both.iter().map(|finding| finding.share).sum();
    findings.extend(both.pop().map(|it| Finding {
        summary: it.summary.replace(&percent(it.share), &percent(share)),
        share,
        ..it
    }));
}

fn verdict(findings: &[Finding], each: &[RankAccount], lacks_ranks: bool) -> Verdict {
    let is_loss = |it: &&Finding| !is_work(it.cause) && it.share >= LOSS_AGAINST_WORK * findings[0].share;
    let Some(leading) = findings.iter().find(is_loss).or(findings.first()) else {
        let summary = "Inconclusive: without samples, a rank that polls cannot be told from one that works.".into();
        return Verdict { cause: Cause::Inconclusive, detail: None, confidence: Confidence::Low, summary };
    };
    let rival = findings.iter().filter(|it| it.cause != leading.cause).map(|it| it.share).fold(0.0, f64::max);
    // A barrier moves no data, so equal time in it may well be imbalance that moves.
    let is_at_barrier = is_mostly_in(&leading.places, "MPI_Barrier");
    let limit = match leading.cause {
        _ if leading.share < 0.3 || each.iter().any(|it| it.seconds < 0.25) => Confidence::Low,
        Cause::Communication if lacks_ranks || is_at_barrier => Confidence::Low,
        _ if lacks_ranks || leading.share < 0.6 || leading.share < 2.0 * rival => Confidence::Medium,
        Cause::Communication => Confidence::Medium,
        _ => Confidence::High,
    };
    let of_ranks = median(each.iter().map(|it| it.confidence).collect())
        .filter(|_| !matches!(leading.cause, Cause::Communication | Cause::Imbalance));
    let confidence = of_ranks.map_or(limit, |theirs| theirs.min(limit));
    Verdict { cause: leading.cause, detail: leading.detail, confidence, summary: leading.summary.clone() }
}

fn memory(verdict: &Verdict, findings: &[Finding]) -> MemoryAnswer {
    let share = findings.iter().find(|finding| finding.cause == Cause::Memory).map_or(0.0, |finding| finding.share);
    MemoryAnswer::by_share(verdict.cause, share)
}

fn summary(each: &[RankAccount], elapsed: f64) -> RunSummary {
    let (samples, hosts) = (
        each.iter().fold(0, |sum: usize, it| sum.saturating_add(it.samples)),
        BTreeSet::from_iter(each.iter().map(|it| &it.host)),
    );
    let kind = if each[0].basis == Basis::PtraceSamples { "ptrace sample" } else { "timer sample" };
    RunSummary {
        command: each[0].command.clone(),
        seconds: Some(elapsed),
        threads: None,
        processes: Some(each.len()),
        samples,
        basis: each[0].basis,
        method: format!(
            "Based on {} of {} on {}.",
            count(samples, kind),
            count(each.len(), "rank"),
            count(hosts.len(), "host")
        ),
    }
}

fn notes(each: &[RankAccount], missing: usize) -> Vec<String> {
    const MOST: usize = 5;
    let missing = (missing > 0).then(|| {
        format!(
            "It covers {} of the job's {} ranks; the others ran on other hosts, or their files were left out. Waiting for those counts as communication. Run every rank under `stallscope diagnose --save 'run-{{rank}}.data'`, and give all the files to `diagnose -i`.",
            each.len(),
            each.len() + missing
        )
    });
    let by_text = grouped(each.iter().flat_map(|it| it.notes.iter().map(move |note| (note, it.rank))));
    let theirs = by_text.into_iter().take(MOST).map(|(note, ranks)| match ranks[..] {
        [only] => format!("Rank {only}: {note}"),
        _ => format!("{}: {note}", count(ranks.len(), "rank")),
    });
    missing.into_iter().chain(theirs).collect()
}
