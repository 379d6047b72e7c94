//! What is kept of each rank. A report holds it with its advice and notes in words, and `diagnose -i` reads it again.

use serde::{Deserialize, Serialize};
use stallscope_evidence::Location;

use crate::{Advice, Basis, Cause, Class, Confidence, Detail, Finding, Note};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ranks<A = Advice, N = Note> {
    /// The mean time outside MPI, over the longest. None for one rank.
    pub load_balance: Option<f64>,
    /// Ranks whose time outside MPI is far from the median.
    pub outliers: Vec<u32>,
    pub each: Vec<RankAccount<A, N>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankAccount<A = Advice, N = Note> {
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
    pub findings: Vec<RankFinding<A>>,
    pub confidence: Confidence,
    pub basis: Basis,
    pub samples: usize,
    pub notes: Vec<N>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankFinding<A = Advice> {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub share: f64,
    pub basis: Basis,
    /// Its main place, and the part of `share` that is there.
    pub location: Location,
    pub location_share: f64,
    pub advice: A,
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
    pub(super) fn of(finding @ Finding { cause, detail, share, basis, advice, places, .. }: &Finding) -> Self {
        let location_share = places.first().map_or(0.0, |place| place.share / share);
        Self {
            cause: *cause,
            detail: *detail,
            share: *share,
            basis: *basis,
            location: finding.location(),
            location_share,
            advice: advice.clone(),
        }
    }
}

impl<A, N> Ranks<A, N> {
    /// Converts the advice and the notes, to words or from them.
    pub fn map<B, M>(self, advice: impl Fn(Class, A) -> B, notes: impl Fn(Vec<N>) -> Vec<M>) -> Ranks<B, M> {
        let finding =
            |RankFinding { cause, detail, share, basis, location, location_share, advice: own }| RankFinding {
                cause,
                detail,
                share,
                basis,
                location,
                location_share,
                advice: advice(Class { cause, detail }, own),
            };
        let account = |account: RankAccount<A, N>| {
            let RankAccount {
                rank, size, host, command, seconds, mpi_seconds, calls, confidence, basis, samples, ..
            } = account;
            let (findings, notes) = (account.findings.into_iter().map(finding).collect(), notes(account.notes));
            RankAccount {
                rank,
                size,
                host,
                command,
                seconds,
                mpi_seconds,
                calls,
                findings,
                confidence,
                basis,
                samples,
                notes,
            }
        };
        Ranks {
            load_balance: self.load_balance,
            outliers: self.outliers,
            each: self.each.into_iter().map(account).collect(),
        }
    }
}

impl<A, N> RankAccount<A, N> {
    pub fn busiest_place(&self) -> Option<&Location> {
        self.findings.iter().map(|finding| &finding.location).find(|location| location.module.is_some())
    }

    pub fn work_seconds(&self) -> f64 {
        (self.seconds - self.mpi_seconds.unwrap_or(0.0)).max(0.0)
    }

    pub(super) fn starved_share(&self) -> f64 {
        self.findings.iter().filter(|it| it.cause == Cause::CpuStarved).map(|it| it.share).sum::<f64>().min(1.0)
    }

    /// What its work would take with a CPU whenever it wants one.
    pub(super) fn unhindered_seconds(&self) -> f64 {
        self.work_seconds() * (1.0 - self.starved_share())
    }
}
