//! Cuts each rank out of a recording, and says where it was inside MPI.

use std::collections::BTreeMap;

use stallscope_evidence::{Rank, Recording, Source, StackId, Tick};

use super::combine::combine;
use super::{MpiCall, RankAccount, RankFinding, Ranks};
use crate::analysis::Analysis;
use crate::answer::plain_notes;
use crate::order::{Order, grouped, set_of};
use crate::roles::{Roles, mpi};
use crate::significance::Precision;
use crate::{Cause, Diagnosis, Location, Note, Policy};

/// Samples of different ranks are not taken at the same instant, so briefer waits cannot be matched with work.
const STRETCH_NS: u64 = 8_000_000;

type CallSite = (Option<String>, Location);

/// Returns None if the recording has no ranks.
pub(crate) fn diagnose_each(whole @ Analysis { roles, policy, .. }: &Analysis) -> Option<Diagnosis> {
    let recording = whole.points.recording;
    let ranks = set_of(recording.run.ranks.values());
    let held_up = (ranks.len() > 1).then(|| held_up(recording, roles));
    let mut judged = Vec::from_iter(
        ranks
            .iter()
            .map(|&rank| judge(&cut_out(recording, roles, rank, policy), roles, rank, held_up.as_ref(), policy)),
    );
    if judged.len() == 1 {
        let (mut diagnosis, account) = judged.pop()?;
        diagnosis.notes.push(Note::OneRank { rank: account.rank, size: account.size });
        return Some(Diagnosis {
            ranks: Some(Ranks { load_balance: None, outliers: Vec::new(), each: vec![account] }),
            ..diagnosis
        });
    }
    // Each has the notes of the run, which are said once.
    let shared = plain_notes(recording, [], policy);
    judged.iter_mut().for_each(|(_, account)| account.notes.retain(|note| !shared.contains(note)));
    let accounts = Some(Vec::from_iter(judged.into_iter().map(|(_, account)| account))).filter(|it| !it.is_empty())?;
    Some(match combine(accounts, policy) {
        Ok(diagnosis) => Diagnosis { notes: plain_notes(recording, diagnosis.notes.clone(), policy), ..diagnosis },
        Err(why) => {
            let mut diagnosis = whole.judge_with_trials().1;
            diagnosis.notes.push(Note::RanksNotToldApart(why));
            diagnosis
        }
    })
}

fn judge(
    own: &Recording,
    roles: &Roles,
    rank: &Rank,
    held_up: Option<&BTreeMap<(u32, CallSite), f64>>,
    policy: &Policy,
) -> (Diagnosis, RankAccount) {
    let ((ledger, diagnosis), seconds) = (Analysis::of(own, policy).judge_with_trials(), own.elapsed_ns() as f64 / 1e9);
    let inside = ledger.entries.iter().filter(|(charge, _)| charge.class.cause == Cause::Communication);
    let share_of = |cause| ledger.share_of(cause);
    // A rank that is kept from its CPU while it polls is still inside MPI.
    let polling =
        own.samples.iter().filter(|it| roles.at(it.stack).mpi).count() as f64 / own.samples.len().max(1) as f64;
    let stretched = seconds * (1.0 + polling * share_of(Cause::CpuStarved) / share_of(Cause::Communication).max(1e-9));
    let sites =
        grouped(inside.map(|(charge, share)| (site_of(own, charge.site.map(|site| site.stack)), share * stretched)));
    let mut calls = Vec::from_iter(sites.into_iter().map(|(site, times)| {
        let while_others_work = held_up.map(|all| all.get(&(rank.number, site.clone())).copied().unwrap_or(0.0));
        MpiCall { call: site.0, location: site.1, seconds: times.iter().sum(), while_others_work }
    }));
    calls.order_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let account = RankAccount {
        rank: rank.number,
        size: rank.size,
        host: rank.host.clone(),
        command: own.run.command.clone(),
        seconds,
        mpi_seconds: (own.run.source != Source::Os).then(|| calls.iter().fold(0.0, |sum, call| sum + call.seconds)),
        calls,
        findings: diagnosis
            .findings
            .iter()
            .filter(|it| it.cause != Cause::Communication)
            .map(RankFinding::of)
            .collect(),
        confidence: diagnosis.verdict.confidence,
        basis: diagnosis.run.basis,
        samples: own.samples.len(),
        notes: diagnosis.notes.clone(),
    };
    (diagnosis, account)
}

fn site_of(recording: &Recording, stack: Option<StackId>) -> CallSite {
    stack.map(|stack| mpi::call_site(recording, stack)).unwrap_or_default()
}

/// The rank's own threads, for as long as they lived, without the MPI library's helpers.
fn cut_out(whole: &Recording, roles: &Roles, rank: &Rank, policy: &Policy) -> Recording {
    let (mut running_us, mut parks_in_mpi) = (vec![0u64; whole.threads.len()], vec![false; whole.threads.len()]);
    for slice in whole.ticks.iter().flat_map(|tick| &tick.slices) {
        running_us[slice.thread.index()] = running_us[slice.thread.index()].saturating_add(slice.running_us);
        parks_in_mpi[slice.thread.index()] |= slice.state.stack().is_some_and(|stack| roles.at(stack).mpi);
    }
    // Without a launcher, even processes that ended before a look are the rank's.
    let first = whole.threads.iter().find(|thread| thread.pid != 0);
    let is_alone = first.is_some_and(|first| whole.run.ranks.get(&first.pid) == Some(rank));
    let is_own = Vec::from_iter(whole.threads.iter().enumerate().map(|(index, thread)| {
        let is_helper = thread.tid != thread.pid
            && parks_in_mpi[index]
            && 1e3 * (running_us[index] as f64) < policy.worth_reporting * whole.elapsed_ns() as f64;
        whole.run.ranks.get(&thread.pid).map_or(is_alone, |its| its == rank) && !is_helper
    }));
    let has_own = |tick: &Tick| tick.slices.iter().any(|slice| is_own[slice.thread.index()]);
    let born = whole.ticks.iter().position(has_own).unwrap_or(0);
    let start_ns = born.checked_sub(1).map_or(0, |before| whole.ticks[before].end_ns);

    let mut own = whole.clone();
    own.ticks.truncate(whole.ticks.iter().rposition(has_own).map_or(0, |last| last + 1));
    own.ticks.drain(..born);
    for tick in &mut own.ticks {
        tick.end_ns -= start_ns;
        tick.slices.retain(|slice| is_own[slice.thread.index()]);
    }
    own.samples.retain(|sample| is_own[sample.thread.index()]);
    own.samples.iter_mut().for_each(|sample| sample.time_ns = sample.time_ns.saturating_sub(start_ns));
    own.hardware.accesses.retain(|access| is_own[access.thread.index()]);
    own.run.usage = own.run.usage.filter(|_| is_alone);
    // They are of all ranks, and count polling as work.
    own.run.counters = own.run.counters.filter(|_| is_alone && !whole.samples.iter().any(|it| roles.at(it.stack).mpi));
    own
}

/// For each rank and call site, the share of its samples from stretches that it spent wholly inside MPI,
/// and another rank wholly outside. That shows imbalance which moves from rank to rank.
fn held_up(recording: &Recording, roles: &Roles) -> BTreeMap<(u32, CallSite), f64> {
    let ranked = recording.samples.iter().filter_map(|sample| {
        let rank = recording.run.ranks.get(&recording.threads[sample.thread.index()].pid)?.number;
        Some((sample.time_ns / STRETCH_NS, (rank, sample.stack)))
    });
    let mut counts = BTreeMap::<(u32, StackId), [f64; 2]>::new();
    for stretch in grouped(ranked).into_values().map(grouped) {
        let is_wholly = |stacks: &[StackId], in_mpi| {
            Precision::Least.is_met_by(stacks.len()) && stacks.iter().all(|&it| roles.at(it).mpi == in_mpi)
        };
        let has_worker = stretch.values().any(|stacks| is_wholly(stacks, false));
        for (&rank, stacks) in stretch.iter() {
            let held = f64::from(u8::from(has_worker && is_wholly(stacks, true)));
            for &stack in stacks.iter().filter(|&&stack| roles.at(stack).mpi) {
                let count = counts.entry((rank, stack)).or_default();
                *count = [count[0] + held, count[1] + 1.0];
            }
        }
    }
    let by_site =
        grouped(counts.into_iter().map(|((rank, stack), count)| ((rank, mpi::call_site(recording, stack)), count)));
    let share =
        |counts: Vec<[f64; 2]>| counts.iter().map(|it| it[0]).sum::<f64>() / counts.iter().map(|it| it[1]).sum::<f64>();
    by_site.into_iter().map(|(site, counts)| (site, share(counts))).collect()
}
