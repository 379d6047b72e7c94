//! Divides elapsed time among causes.
//!
//! Time on the CPU is not elapsed time: while one thread computes and another waits for it, the
//! waiting is what makes the program slow. So the run is cut into moments, and each is divided.

mod account;
mod moments;
mod overlap;
mod sampled;
mod shares;
mod team;
mod waits;
mod work;

use std::collections::BTreeMap;

pub use account::Account;
pub(crate) use account::{Headway, Place, Spent};
use stallscope_evidence::{OffCpuRow, OffCpuSums, Recording, Source};
pub(crate) use waits::class_of_wait;

use crate::Cause;
use crate::runtime::Roles;
use crate::stalls::{Charge, Stalls};

/// Long enough to hold a few looks at each thread, short enough to tell phases apart.
const MOMENT_NS: u64 = 40_000_000;

#[derive(Default)]
pub(crate) struct Ledger {
    /// Shares of the elapsed time, which sum to at most 1.
    pub entries: BTreeMap<Charge, f64>,
    /// How many threads could have been working at once.
    pub lanes: usize,
    pub is_server: bool,
    /// Whether much of the run goes to starting brief processes or threads.
    pub churns: bool,
    /// Averages over the run, in threads.
    pub running: f64,
    pub working: f64,
    pub queued: f64,
    pub on_locks: f64,
    pub faults: u64,
    /// In a file of samples, the share of the time for which no sample stands.
    pub unsampled: f64,
}

pub(crate) fn divide(recording: &Recording, running: &Stalls, roles: &Roles) -> Ledger {
    /// A server's brief waits are seen in only a few looks, which must be pooled.
    const SERVER_MOMENT_NS: u64 = 2_000_000_000;
    if let Source::File(facts) = recording.run.source {
        return sampled::divide(recording, running, facts);
    }
    let splitter = work::WorkSplitter::new(recording, running);
    let mut moments = moments::cut(recording, &splitter, roles, MOMENT_NS);
    let team = team::Team::find(recording, running, roles, &moments);
    if team.is_server {
        drop(std::mem::take(&mut moments));
        moments = moments::cut(recording, &splitter, roles, SERVER_MOMENT_NS);
    }
    let overlap = overlap::Overlap::find(recording, running, roles, &team);

    let faults = recording
        .ticks
        .iter()
        .flat_map(|tick| &tick.slices)
        .fold(0u64, |total, slice| total.saturating_add(slice.faults));
    let (lanes, is_server) = (team.lanes, team.is_server);
    let mut ledger = Ledger { lanes, is_server, churns: splitter.churns(), faults, ..Ledger::default() };
    let mut divider =
        shares::Divider { recording, team: &team, overlap: &overlap, arrears_ns: vec![0.0; recording.threads.len()] };
    for moment in &moments {
        divider.divide(moment, moment.length_ns / recording.elapsed_ns() as f64, &mut ledger);
    }
    // Sleeping inside MPI, or leaving other threads idle meanwhile, is communication too.
    let is_in_mpi = |charge: &Charge| charge.site.is_some_and(|site| roles.at(site.stack).mpi);
    for (charge, share) in Vec::from_iter(ledger.entries.extract_if(.., |charge, _| is_in_mpi(charge))) {
        ledger.add(share, Charge { site: charge.site, ..Charge::unplaced(Cause::Communication) });
    }
    ledger
}

/// Each thread's time off the CPU, spread over the stacks at which looks found it.
pub(crate) fn off_cpu_rows(recording: &Recording, running: &Stalls, roles: &Roles) -> Vec<OffCpuRow> {
    let mut sums = OffCpuSums::default();
    for moment in moments::cut(recording, &work::WorkSplitter::new(recording, running), roles, MOMENT_NS) {
        let time_ns = |amount: f64| (amount * moment.length_ns) as u64;
        for part in &moment.parts {
            let row = OffCpuRow { thread: recording.threads[part.thread.index()].clone(), ..OffCpuRow::default() };
            part.waits
                .iter()
                .for_each(|it| sums.add(OffCpuRow { stack: it.stack, blocked_ns: time_ns(it.amount), ..row.clone() }));
            sums.add(OffCpuRow { queued_ns: time_ns(part.queued), ..row });
        }
    }
    sums.into_rows()
}

impl Ledger {
    /// Spreads a share over the charges, in proportion to their amounts.
    pub fn spread(&mut self, share: f64, over: impl Iterator<Item = (Charge, f64)> + Clone) {
        let total: f64 = over.clone().map(|(_, amount)| amount).sum();
        for (charge, amount) in over.filter(|&(_, amount)| amount > 0.0 && share > 0.0) {
            *self.entries.entry(charge).or_default() += share * amount / total;
        }
    }

    pub fn add(&mut self, share: f64, charge: Charge) {
        self.spread(share, [(charge, 1.0)].into_iter());
    }

    pub fn share_of(&self, cause: Cause) -> f64 {
        self.entries
            .iter()
            .filter(|(charge, _)| charge.class.cause == cause)
            .fold(0.0, |total, (_, share)| total + share)
    }
}
