//! Why more threads do not help, from runs with several numbers of them.
//!
//! N threads that take T seconds spend N × T. What that exceeds the narrowest run's by is lost, and
//! divided by T it is the speed-up that is missing. `losses` splits it, and `answer` judges it.

mod answer;
mod losses;
mod result;
mod typical;

pub use result::{Fix, Loss, Memory, MemoryRole, Point, Pop, Scaling};

use std::collections::BTreeMap;

use typical::Typical;

use crate::confidence::{self, Half};
use crate::{Account, Cause, Policy};

/// A point is steady at this standard error. Two runs may agree by chance, so they must agree better.
const STEADY: f64 = 0.015;
const STEADY_AFTER_TWO: f64 = 0.004;
const MOST_RUNS: usize = 12;

/// The runs so far.
#[derive(Default)]
pub struct Sweep {
    /// Whether seconds are for each line of progress, and not for a whole run.
    pub is_of_lines: bool,
    /// Whether the command has a place for the number of threads.
    pub has_placeholder: bool,
    pub cores: u32,

    runs: BTreeMap<u32, Vec<(f64, Account)>>,
}

impl Sweep {
    pub fn add(&mut self, threads: u32, seconds: f64, account: Account) {
        self.runs.entry(threads).or_default().push((seconds.max(f64::MIN_POSITIVE), account));
    }

    pub fn is_steady(&self, threads: u32) -> bool {
        self.runs.get(&threads).and_then(|runs| Typical::of(threads, runs.iter())).is_some_and(|it| {
            it.runs >= MOST_RUNS
                || it.error.is_some_and(|error| error <= if it.runs > 2 { STEADY } else { STEADY_AFTER_TWO })
        })
    }

    /// Returns None before any run.
    pub fn judge(&self) -> Option<Scaling> {
        let policy = &Policy::USUAL;
        let mut scaling = self.judge_part(None, policy)?;
        scaling.verdict.put_to_trial(|usual| {
            let cause = |half, policy: &Policy| self.judge_part(half, policy).map(|it| it.verdict.cause);
            let under = |policy: &Policy| cause(None, policy).unwrap_or(Cause::Inconclusive);
            confidence::on_each_half(usual, |half| cause(Some(half), policy))
                .or_else(|| confidence::under_other_policies(usual, policy, under))
        });
        Some(scaling)
    }

    /// Each run has samples of its own, so half of the runs are half of the samples.
    fn judge_part(&self, half: Option<Half>, policy: &Policy) -> Option<Scaling> {
        let is_wanted = move |(number, _): &(u64, _)| half.is_none_or(|half| half.has(*number));
        let typical = self
            .runs
            .iter()
            .filter_map(|(&threads, runs)| Typical::of(threads, (0..).zip(runs).filter(is_wanted).map(|(_, run)| run)));
        let all = Vec::from_iter(typical);
        let (base, widest) = (*all.first()?, *all.last()?);
        let points = all.iter().map(|&it| Point {
            threads: it.threads,
            seconds: it.seconds,
            speedup: base.seconds / it.seconds,
            efficiency: base.spent() / it.spent(),
            runs: it.runs,
            error: it.error,
            lines_per_second: self.is_of_lines.then(|| 1.0 / it.seconds),
            standing_overhead: base.account.share_of(Cause::Overhead) * base.seconds
                / it.seconds
                / f64::from(base.threads),
            losses: losses::split(base, it, self.cores, policy),
        });
        Some(answer::write(base, widest, points.collect(), self.has_placeholder, policy))
    }
}
