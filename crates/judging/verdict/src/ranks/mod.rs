//! Jobs of several ranks. Each rank is judged alone, and then they are held against each other.
//!
//! A rank polls while it waits, so its time inside MPI is never work. The part of it that every rank
//! has is communication; the rest is waiting for a slower rank.

mod account;
mod combine;
mod split;

pub(crate) use account::diagnose_each;
pub use combine::diagnose_ranks;
use serde::{Deserialize, Serialize};

use crate::{Basis, Cause, Confidence, Detail, Finding, Location};

/// It is part of the JSON output, from which `diagnose -i` reads it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ranks {
    /// The mean time outside MPI, over the longest. None for one rank.
    pub load_balance: Option<f64>,
    /// Ranks whose time outside MPI is far from the median.
    pub outliers: Vec<u32>,
    pub each: Vec<RankAccount>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankAccount {
    pub rank: u32,
    /// Of the whole job.
    pub size: Option<u32>,
    pub host: String,
    pub command: Vec<String>,
    pub seconds: f64,
    /// None without samples.
    pub mpi_seconds: Option<f64>,
    pub calls: Vec<MpiCall>,
    /// Outside MPI, but for starvation. Their shares are of `seconds`.
    pub findings: Vec<RankFinding>,
    pub confidence: Confidence,
    pub basis: Basis,
    pub samples: usize,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankFinding {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub share: f64,
    pub basis: Basis,
    /// Its main place, and the part of `share` that is there.
    pub location: Location,
    pub location_share: f64,
    pub advice: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MpiCall {
    pub call: Option<String>,
    pub location: Location,
    pub seconds: f64,
    /// The part of it in which another rank was seen at work. None unless they were watched together.
    pub while_others_work: Option<f64>,
}

impl RankFinding {
    fn of(Finding { cause, detail, share, basis, location, advice, places, .. }: &Finding) -> Self {
        let location_share = places.first().map_or(0.0, |place| place.share / share);
        Self {
            cause: *cause,
            detail: *detail,
            share: *share,
            basis: *basis,
            location: location.clone(),
            location_share,
            advice: advice.clone(),
        }
    }
}

impl RankAccount {
    pub fn busiest_place(&self) -> Option<&Location> {
        self.findings.iter().map(|finding| &finding.location).find(|location| location.module.is_some())
    }

    pub fn work_seconds(&self) -> f64 {
        (self.seconds - self.mpi_seconds.unwrap_or(0.0)).max(0.0)
    }

    fn starved_share(&self) -> f64 {
        self.findings.iter().filter(|it| it.cause == Cause::CpuStarved).map(|it| it.share).sum::<f64>().min(1.0)
    }

    /// What its work would take with a CPU whenever it wants one.
    fn unhindered_seconds(&self) -> f64 {
        self.work_seconds() * (1.0 - self.starved_share())
    }
}
