//! One verdict from the accounts of a job's ranks.

use std::cmp::Reverse;

use super::findings::{findings, is_mostly_in, longest, lower_median, mean_and_most, typical_work};
use super::{RankAccount, Ranks};
use crate::finding::leading;
use crate::order::{Order, set_of};
use crate::sorting::median;
use crate::{
    Cause, Confidence, Detail, Diagnosis, Doubt, Finding, Form, MemoryReading, Method, NoVerdict, Note, Policy,
    RanksError, RunSummary, Verdict, confidence, significance,
};

const LONGEST_SECONDS: f64 = 1e9;

pub fn diagnose_ranks(each: Vec<RankAccount>) -> Result<Diagnosis, RanksError> {
    combine(each, &Policy::USUAL)
}

pub(super) fn combine(mut each: Vec<RankAccount>, policy: &Policy) -> Result<Diagnosis, RanksError> {
    each.order_by_key(|account| account.rank);
    check(&each)?;
    let elapsed = longest(&each);
    let (mean_work, most_work) = mean_and_most(&each, RankAccount::work_seconds);
    let ranks = Ranks { load_balance: Some(mean_work / most_work), outliers: outliers(&each, elapsed, policy), each };
    let findings = findings(&ranks, policy);
    let missing = ranks.each[0].size.map_or(0, |size| (size as usize).saturating_sub(ranks.each.len()));
    let mut verdict = match leading(findings.iter(), |_| policy.loss_against_work) {
        Some(leading) => Verdict::new(leading.class(), doubts(leading, &findings, &ranks, missing > 0, policy)),
        None => Verdict::withheld(NoVerdict::RanksUnsampled),
    };
    verdict.put_to_trial(|usual| {
        let judge = |policy: &Policy| {
            leading(super::findings::findings(&ranks, policy).iter(), |_| policy.loss_against_work)
                .map_or(Cause::Inconclusive, |it| it.cause)
        };
        confidence::under_other_policies(usual, policy, judge)
    });
    let (memory, run) = (MemoryReading::by_share(verdict.cause, &findings, policy), summary(&ranks.each, elapsed));
    Ok(Diagnosis {
        notes: notes(&ranks.each, missing),
        ranks: Some(ranks),
        ..Diagnosis::of(verdict, findings, memory, run)
    })
}

fn doubts(leading: &Finding, findings: &[Finding], ranks: &Ranks, lacks_ranks: bool, policy: &Policy) -> Vec<Doubt> {
    let mut doubts = confidence::of_shares(leading.cause, findings.iter().map(|it| (it.cause, it.share)), true, policy);
    let (is_communication, each) = (leading.cause == Cause::Communication, &ranks.each);
    // A barrier moves no data, so equal time in it may well be imbalance that moves.
    let is_grave = lacks_ranks || is_mostly_in(&leading.places, "MPI_Barrier");
    // Of two ranks, the less sure one decides.
    let theirs = median(each.iter().map(|it| Reverse(it.confidence)).collect()).map_or(Confidence::High, |it| it.0);
    let is_their_cause = !is_communication && leading.form != Some(Form::AmongRanks);
    let samples = median(each.iter().map(|it| it.samples).collect()).unwrap_or(0);
    let stolen = each.iter().flat_map(|it| &it.findings).filter(|it| it.detail == Some(Detail::Steal));
    let steal = stolen.map(|it| it.share).fold(0.0, f64::max);
    doubts.extend(confidence::raised([
        (each.iter().any(|it| it.seconds < policy.brief_seconds), Doubt::BriefRun { is_grave: true }),
        (is_communication, Doubt::MayBeImbalance { is_grave }),
        (lacks_ranks, Doubt::MissingRanks),
        (is_their_cause && theirs < Confidence::High, Doubt::UnsureRanks(theirs)),
        (
            !is_their_cause && !leads_with(samples / 2, leading, findings),
            Doubt::FewSamples { samples, is_grave: false },
        ),
        (steal > policy.heavy_steal && leading.detail != Some(Detail::Steal), Doubt::Steal(steal)),
    ]));
    doubts
}

/// A rank's report has no samples to halve, so this asks whether so many would still show the lead.
fn leads_with(samples: usize, leading: &Finding, findings: &[Finding]) -> bool {
    let rival = findings.iter().find(|finding| finding.cause != leading.cause).map_or(0.0, |finding| finding.share);
    significance::exceeds(samples as f64 * leading.share, samples as f64 * rival)
}

fn notes(each: &[RankAccount], missing: usize) -> Vec<Note> {
    let missing = (missing > 0).then_some(Note::MissingRanks { seen: each.len(), size: each.len() + missing });
    let theirs = each.iter().flat_map(|it| it.notes.iter().map(|note| (it.rank, note.clone())));
    missing.into_iter().chain([Note::OfRanks(theirs.collect())]).collect()
}

fn check(each: &[RankAccount]) -> Result<(), RanksError> {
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
        Err(RanksError::DifferentJobs { sizes: [pair[0].size, pair[1].size] })
    } else if let Some(pair) = each.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
        Err(RanksError::Twice { rank: pair[0].rank })
    } else if let Some(account) = each.iter().find(|account| !is_sound(account)) {
        Err(RanksError::Impossible { rank: account.rank })
    } else if each.len() < 2 {
        Err(RanksError::OnlyOne)
    } else {
        Ok(())
    }
}

/// The slowest comes first. Of two ranks, the slower is the outlier.
fn outliers(each: &[RankAccount], elapsed: f64, policy: &Policy) -> Vec<u32> {
    let typical = typical_work(each);
    let deviation = lower_median(each.iter().map(|it| (it.work_seconds() - typical).abs()));
    let is_far = |it: &&RankAccount| {
        (it.work_seconds() - typical).abs()
            > (policy.notable_share * elapsed).max(policy.outlying_deviations * deviation)
    };
    let mut far = Vec::from_iter(each.iter().filter(is_far));
    far.order_by(|a, b| b.work_seconds().total_cmp(&a.work_seconds()));
    far.into_iter().map(|account| account.rank).collect()
}

fn summary(each: &[RankAccount], elapsed: f64) -> RunSummary {
    let (samples, hosts) =
        (each.iter().fold(0, |sum: usize, it| sum.saturating_add(it.samples)), set_of(each.iter().map(|it| &it.host)));

    RunSummary {
        command: each[0].command.clone(),
        seconds: Some(elapsed),
        threads: None,
        processes: Some(each.len()),
        samples,
        basis: each[0].basis,
        evidence: Method::Ranks { hosts: hosts.len() },
    }
}
