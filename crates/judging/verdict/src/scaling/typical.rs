//! One thread count's runs, and the account of the most typical.

use crate::Account;
use crate::sorting::median;
use crate::statistics::Estimate;

#[derive(Clone, Copy)]
pub(super) struct Typical<'a> {
    pub threads: u32,
    pub seconds: f64,
    pub runs: usize,
    pub error: Option<f64>,
    pub account: &'a Account,
}

impl<'a> Typical<'a> {
    pub fn of(threads: u32, runs: impl Iterator<Item = &'a (f64, Account)> + Clone) -> Option<Self> {
        let times = || runs.clone().map(|(seconds, _)| *seconds);
        // Of two in the middle the quicker is taken, since noise only ever adds time.
        let seconds = -median(times().map(|seconds| -seconds).collect())?;
        let estimate = Estimate::of(times())?;
        let (_, account) = runs.clone().find(|(own, _)| *own == seconds)?;
        Some(Self {
            threads,
            seconds,
            runs: runs.count(),
            error: estimate.error.map(|error| error / estimate.value),
            account,
        })
    }

    /// Returns the thread-seconds that the run took.
    pub fn spent(self) -> f64 {
        f64::from(self.threads) * self.seconds
    }
}
