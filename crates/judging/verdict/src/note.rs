//! Gaps in the evidence and surprises about the run.

use stallscope_evidence::{Ending, Gap};

use crate::{Cause, CrowdedCore, Policy, RemoteMemory, Stuck};

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Gap(Gap),
    Failed(Ending),
    /// `needs_fix` is false if a finding already has the advice for it.
    CrowdedCore {
        crowd: CrowdedCore,
        needs_fix: bool,
    },
    RemoteMemory(RemoteMemory),
    OneAfterAnother {
        cpus: u32,
    },
    Deadlock(Vec<Stuck>),
    LostRecords(u64),
    Steal(f64),
    /// The samples alone pointed to this cause.
    Overruled(Cause),
    /// The counters lean to this cause.
    Disputed(Cause),
    FarAccesses {
        share: f64,
    },
    Mispredicted {
        share: f64,
    },
    NoRegisters,
    /// The code that waits for data has no debug information.
    UnnamedData,
    HasWaits,
    CostlyRegions {
        share: f64,
    },
    /// Counters alone leave open what this cause really is.
    BeyondCounters(Cause),
    OneRank {
        rank: u32,
        size: Option<u32>,
    },
    RanksNotToldApart(RanksError),
    MissingRanks {
        seen: usize,
        size: usize,
    },
    /// Each of these notes comes with the number of its rank.
    OfRanks(Vec<(u32, Note)>),
}

/// Why some accounts are not those of one job's ranks.
#[derive(Clone, Debug, PartialEq)]
pub enum RanksError {
    DifferentJobs { sizes: [Option<u32>; 2] },
    Twice { rank: u32 },
    Impossible { rank: u32 },
    OnlyOne,
}

impl Note {
    pub fn of_steal(steal: Option<f64>, policy: &Policy) -> Option<Self> {
        steal.filter(|&steal| steal > policy.notable_steal).map(Self::Steal)
    }
}
