//! Shares of the elapsed time, by charge.

use std::collections::BTreeMap;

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
