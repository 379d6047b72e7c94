//! The answer to a sweep. Its serialized fields are part of the JSON output.

use serde::Serialize;
use stallscope_evidence::Location;

use crate::{Advice, Bandwidth, Cause, Class, Detail, Diagnosis, Fact, MemoryReading, Note, Spent, Verdict};

#[derive(Debug)]
pub struct Scaling {
    pub verdict: Verdict,
    /// They are in order of threads.
    pub points: Vec<Point>,
    pub memory: Memory,
    pub best_fix: Option<Fix>,
    /// It is None if the widest point still gains.
    pub stops_paying_at: Option<u32>,
    pub pop: Option<Pop>,
    /// This is what `diagnose` makes of the widest point's typical run.
    pub widest: Diagnosis,
    pub notes: Vec<Note>,
}

#[derive(Debug, Serialize)]
pub struct Memory {
    /// It says whether memory limits the scaling, and is None only if a single point cannot tell.
    pub is_limit: Option<bool>,
    pub bandwidth: Option<Bandwidth>,
    #[serde(skip)]
    pub role: MemoryRole,
    #[serde(skip)]
    pub facts: Vec<Fact>,
}

/// Amounts that are lost are parts of the speed-up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryRole {
    OfOneRun(MemoryReading),
    /// Without samples, more CPU time over this much data is all that speaks for it.
    Probable {
        resident_bytes: u64,
    },
    Limit,
    AlsoLimit {
        lost: f64,
    },
    Lesser {
        lost: f64,
    },
    /// Each thread waits for memory for this share of its work, but no more so with more threads.
    Steady {
        share: f64,
    },
}

#[derive(Debug, Serialize)]
pub struct Point<A = Advice> {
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
    pub losses: Vec<Loss<A>>,
    /// The runtime's overhead that the narrowest run has too, as speed-up.
    #[serde(skip)]
    pub(super) standing_overhead: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Loss<A = Advice> {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub speedup: f64,
    pub location: Location,
    /// The OpenMP region that it is in, or else its caller.
    pub region: Option<Location>,
    pub caller: Option<Location>,
    pub advice: A,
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

impl<A> Point<A> {
    pub fn map_advice<B>(self, convert: impl Fn(Class, A) -> B) -> Point<B> {
        let loss = |Loss { cause, detail, speedup, location, region, caller, advice }| Loss {
            cause,
            detail,
            speedup,
            location,
            region,
            caller,
            advice: convert(Class { cause, detail }, advice),
        };
        let Self { threads, seconds, speedup, efficiency, runs, error, lines_per_second, losses, standing_overhead } =
            self;
        let losses = losses.into_iter().map(loss).collect();
        Point { threads, seconds, speedup, efficiency, runs, error, lines_per_second, losses, standing_overhead }
    }

    /// How many times as fast it would be without a loss.
    pub fn gain_without(&self, cause: Cause) -> f64 {
        /// Some of the narrowest run is always work.
        const MOST_OVERHEAD: f64 = 0.9;
        let lost = |cause: Cause| self.losses.iter().find(|loss| loss.cause == cause).map_or(0.0, |loss| loss.speedup);
        let is_work = matches!(cause.spent(), Spent::InCore | Spent::InRuntime) || cause == Cause::ExtraWork;
        // With less work there is also less of it to queue for, and to be uneven.
        let in_step = if is_work { lost(Cause::CpuStarved) + lost(Cause::Imbalance) } else { 0.0 };
        let all = self.speedup / self.efficiency - in_step;
        let standing =
            if cause == Cause::Overhead { self.standing_overhead.min(MOST_OVERHEAD * self.speedup) } else { 0.0 };
        all / (all - lost(cause) - standing)
    }
}
