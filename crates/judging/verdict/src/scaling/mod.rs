//! Why more threads do not help, from runs with several numbers of them.
//!
//! N threads that take T seconds spend N × T. What that exceeds the narrowest run's by is lost, and
//! divided by T it is the speed-up that is missing. `losses` splits it, and `answer` words it.

mod answer;
mod losses;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::statistics::Estimate;
use crate::{Account, Bandwidth, Cause, Detail, Location, Roofline, Verdict};

/// The standard error at which a point is steady, after two runs and after more.
const STEADY: [f64; 2] = [0.004, 0.015];
const MOST_RUNS: usize = 12;

/// The runs so far.
#[derive(Default)]
pub struct Sweep {
    pub command: Vec<String>,
    /// Whether seconds are for each line of progress, and not for a whole run.
    pub is_of_lines: bool,
    /// Whether the command has a place for the number of threads.
    pub has_placeholder: bool,
    pub cores: u32,
    pub failures: Vec<Failure>,
    pub notes: Vec<String>,
    runs: BTreeMap<u32, Vec<(f64, Account)>>,
}

/// Its serialized fields are the JSON output.
#[derive(Debug, Serialize)]
pub struct Scaling {
    pub verdict: Verdict,
    /// In order of threads.
    pub points: Vec<Point>,
    pub memory: Memory,
    pub best_fix: Option<Fix>,
    /// None if the widest point still gains.
    pub stops_paying_at: Option<u32>,
    pub pop: Option<Pop>,
    pub roofline: Option<Roofline>,
    pub failures: Vec<Failure>,
    pub command: Vec<String>,
    pub method: String,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub threads: u32,
    /// Words that follow "it".
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Point {
    pub threads: u32,
    pub seconds: f64,
    /// Against the narrowest point.
    pub speedup: f64,
    pub efficiency: f64,
    pub runs: usize,
    /// The standard error of `seconds`, as a share of it.
    pub error: Option<f64>,
    pub lines_per_second: Option<f64>,
    /// The largest first. With `speedup` they add up to the ideal.
    pub losses: Vec<Loss>,
    /// The runtime's overhead that the narrowest run has too, as speed-up.
    #[serde(skip)]
    standing_overhead: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Loss {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub speedup: f64,
    pub location: Location,
    /// The OpenMP region that it is in, or else its caller.
    pub region: Option<Location>,
    pub caller: Option<Location>,
    pub advice: String,
}

#[derive(Debug, Serialize)]
pub struct Memory {
    /// Of the scaling. None only if there is a single point, and that cannot tell.
    pub is_limit: Option<bool>,
    pub summary: String,
    pub bandwidth: Option<Bandwidth>,
}

/// What removing the largest loss at the widest point would give.
#[derive(Debug, Serialize)]
pub struct Fix {
    pub cause: Cause,
    /// How many times as fast as now.
    pub gain: f64,
    pub speedup: f64,
}

/// The POP model's factors at the widest point. Their product is about the efficiency.
#[derive(Debug, Serialize)]
pub struct Pop {
    pub load_balance: f64,
    pub synchronization: f64,
    pub computation: f64,
}

/// A point's runs, and the account of the most typical.
#[derive(Clone, Copy)]
struct Typical<'a> {
    threads: u32,
    seconds: f64,
    runs: usize,
    error: Option<f64>,
    account: &'a Account,
}

impl Sweep {
    pub fn add(&mut self, threads: u32, seconds: f64, account: Account) {
        self.runs.entry(threads).or_default().push((seconds.max(f64::MIN_POSITIVE), account));
    }

    pub fn is_steady(&self, threads: u32) -> bool {
        self.typical(threads).is_some_and(|it| {
            it.runs >= MOST_RUNS || it.error.is_some_and(|error| error <= STEADY[usize::from(it.runs > 2)])
        })
    }

    /// None before any run.
    pub fn judge(&self) -> Option<Scaling> {
        let all = Vec::from_iter(self.runs.keys().filter_map(|&threads| self.typical(threads)));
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
            losses: losses::split(base, it, self.cores),
        });
        Some(answer::write(self, base, widest, points.collect()))
    }

    fn typical(&self, threads: u32) -> Option<Typical<'_>> {
        let runs = self.runs.get(&threads)?;
        // Of two in the middle the quicker is taken, since noise only ever adds time.
        let seconds = -crate::sorting::median(runs.iter().map(|(seconds, _)| -*seconds).collect())?;
        let estimate = Estimate::of(runs.iter().map(|(seconds, _)| *seconds))?;
        let (_, account) = runs.iter().find(|(own, _)| *own == seconds)?;
        Some(Typical {
            threads,
            seconds,
            runs: runs.len(),
            error: estimate.error.map(|error| error / estimate.value),
            account,
        })
    }
}

impl Typical<'_> {
    /// In thread-seconds.
    fn spent(self) -> f64 {
        f64::from(self.threads) * self.seconds
    }
}

impl Point {
    /// How many times as fast it would be without a loss.
    pub fn gain_without(&self, cause: Cause) -> f64 {
        let lost = |cause: Cause| self.losses.iter().find(|loss| loss.cause == cause).map_or(0.0, |loss| loss.speedup);
        let is_work = cause.is_inside_the_core() || matches!(cause, Cause::Overhead | Cause::ExtraWork);
        // With less work there is also less of it to queue for, and to be uneven.
        let in_step = if is_work { lost(Cause::CpuStarved) + lost(Cause::Imbalance) } else { 0.0 };
        let all = self.speedup / self.efficiency - in_step;
        let standing = if cause == Cause::Overhead { self.standing_overhead.min(0.9 * self.speedup) } else { 0.0 };
        all / (all - lost(cause) - standing)
    }
}

impl Loss {
    /// As `spin, common.h:9, in the parallel region at skewed.c:8`.
    pub fn place(&self) -> String {
        let line = |at: &Location| Location { function: None, ..at.clone() };
        match (&self.region, &self.caller) {
            _ if self.location.module.is_none() => String::new(),
            (Some(region), _) if region.function == self.location.function => {
                format!("{}, in a parallel region", self.location)
            }
            (Some(region), _) => format!("{}, in the parallel region at {}", self.location, line(region)),
            (None, Some(caller)) => format!("{}, from {caller}", self.location),
            (None, None) => self.location.to_string(),
        }
    }
}
