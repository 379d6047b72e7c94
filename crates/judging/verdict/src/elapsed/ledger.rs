//! Shares of the elapsed time, by charge.

use std::collections::BTreeMap;

use stallscope_evidence::ThreadId;

use super::left_out::LeftOut;
use crate::Cause;
use crate::charge::Charge;

#[derive(Default)]
pub(crate) struct Ledger {
    /// Shares of the elapsed time, which sum to at most 1.
    pub entries: BTreeMap<Charge, f64>,
    /// How many threads could have been working at once.
    pub lanes: usize,
    pub is_server: bool,
    pub is_team_alike: bool,
    pub left_out: LeftOut,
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
    /// This share is lost while threads of a pool wait for a job.
    pub idle_pool: f64,
    /// It is None where no critical path was followed.
    pub path: Option<Path>,
}

/// What the walk along the critical path found, beyond the charges.
#[derive(Default)]
pub(crate) struct Path {
    /// They are in order of time.
    pub legs: Vec<Leg>,
    /// This much of each cause's share was reached over an edge that is a guess.
    pub guessed: BTreeMap<Cause, f64>,
    /// This much of each cause's share was reached through each first wait for another thread's output.
    pub awaited: BTreeMap<(Cause, Charge), f64>,
    /// For this share the path sleeps, beside a busy thread that ends with the sleeping.
    pub beside_work: f64,
    /// This share is lost because steps that are alike leave CPUs idle.
    pub few_steps: f64,
}

/// A stretch of the path, with the process and the cause that have the most of it.
#[derive(Clone, Copy)]
pub(crate) struct Leg {
    pub from_ns: u64,
    pub to_ns: u64,
    pub process: ThreadId,
    pub cause: Cause,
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
