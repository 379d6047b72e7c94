//! A cause with its share of the time, its places and what to try.

use serde::{Deserialize, Serialize};
use stallscope_evidence::{Counters, Location, Quota, Thread, Wait};

use crate::{Advice, Bandwidth, Cause, Class, Clue, Detail, Named, RemoteMemory, Roofline};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    Counters,
    PreciseSamples,
    TimerSamples,
    PtraceSamples,
    #[default]
    Os,
}

/// Both are shares of the elapsed time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Saving {
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub cause: Cause,
    pub detail: Option<Detail>,
    /// It is a share of the elapsed time.
    pub share: f64,
    pub basis: Basis,
    /// The largest comes first.
    pub places: Vec<Place>,
    /// These belong to no one place.
    pub facts: Vec<Fact>,
    /// The largest share comes first.
    pub data: Vec<DataShare>,
    pub advice: Advice,
    pub saving: Option<Saving>,
    /// Whether `tune` has a setting to try for it.
    pub is_tunable: bool,
    pub form: Option<Form>,
    /// For a server that is partly idle, this is the share of the time in which it serves.
    pub serving: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct DataShare {
    pub variable: Named,
    /// It is a share of the elapsed time.
    pub share: f64,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub location: Location,
    pub share: f64,
    pub clue: Option<Clue>,
    pub callee: Option<Callee>,
    /// Whether its command says more than its code does, as for a stripped tool among several.
    pub goes_by_command: bool,
    /// The time is that of this many processes. The location has the command of the one with the most.
    pub processes: usize,
}

/// The holder of a lock is here in `part` of the looks that find others waiting for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub location: Location,
    pub call: Option<String>,
    /// It is None if the holder runs there.
    pub wait: Option<Class>,
    pub part: f64,
}

/// A thread in a deadlock.
#[derive(Clone, Debug, PartialEq)]
pub struct Stuck {
    pub thread: Thread,
    pub wait: Wait,
    pub location: Option<Location>,
    pub awaits: Option<Thread>,
}

/// The library function that a place calls.
#[derive(Clone, Debug)]
pub struct Callee {
    pub name: String,
    /// This is its own share of the time, and None if it has nearly all of the place's.
    pub share: Option<f64>,
}

/// A particular form of a cause, which has no detail of its own in the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    ShortLivedProcesses,
    Terminal,
    Stopped,
    /// A file of samples does not show where this time goes.
    NotRecorded,
    /// A log shows only that the program was off the CPU.
    OffCpu,
    AmongRanks,
    Deadlock,
    /// The kernel does not show the calls in which threads are blocked.
    CallsHidden,
    IdlePool,
    /// Tasks meet at a channel, and not at a lock.
    Channel,
    /// Steps that are alike run with CPUs to spare.
    FewSteps,
    /// It is of a whole machine or cgroup.
    Surveyed,
}

/// Evidence about the run or the machine.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    SpreadThinly {
        functions: usize,
    },
    /// The metrics that concern the finding's cause back it.
    Counted(Counters),
    Streams {
        bandwidth: Bandwidth,
        was_measured: bool,
        roofline: Option<Roofline>,
    },
    Swapped {
        bytes: u64,
    },
    HitMemoryLimit {
        resident_bytes: u64,
    },
    RemoteMemory(RemoteMemory),
    Caches {
        level2: Option<u64>,
        last_level: Option<u64>,
        last_is_measured: bool,
    },
    TakesTurns,
    /// `paused` is the share of the time in which the program's threads stand still for the collector.
    Heap {
        limit_bytes: Option<u64>,
        resident_bytes: u64,
        paused: f64,
    },
    DelayedAcks {
        milliseconds: f64,
    },
    /// The job waits for the blamed code here.
    AwaitedAt {
        location: Location,
        call: Option<String>,
    },
    /// These are the names of a pipeline's two busiest stages, each with the CPUs that it keeps busy.
    SetsPace {
        stages: [(String, f64); 2],
    },
    Lock {
        variable: Option<String>,
        /// It is the monitor of an object of this class.
        monitor: Option<String>,
        holding: Option<Holding>,
    },
    Deadlock(Vec<Stuck>),
    /// Each of these commands is held up for the given part of the time.
    Sufferers(Vec<(String, f64)>),
    /// `hottest` is where samples found the process that uses the most.
    SampledUser {
        command: String,
        class: Class,
        hottest: Location,
    },
    /// These and the next two have averages over the run, in threads.
    LockWaiters {
        waiting: f64,
        working: f64,
    },
    IdleThreads {
        working: f64,
        lanes: usize,
    },
    Queued {
        threads: f64,
        cpus: u32,
    },
    Throttled(Quota),
    Stolen {
        share: f64,
    },
    Faults {
        count: u64,
        per_second: f64,
    },
    SystemTimeOnly {
        has_several_places: bool,
    },
    /// A file has no samples for this share of the time.
    Unsampled {
        share: f64,
        lanes: usize,
    },
    InKernel {
        share: f64,
    },
    CpuUse {
        share: f64,
        is_upper_bound: bool,
    },
    KernelPart {
        share: f64,
        faults: Option<f64>,
    },
    OneRankAlone,
    EveryRankInMpi,
    RanksTakeTurns,
    SlowestRank {
        rank: u32,
        host: String,
        seconds: f64,
        location: Option<Location>,
        median_seconds: f64,
    },
}

impl Place {
    pub(crate) fn plain(location: Location, share: f64, clue: Option<Clue>) -> Self {
        Self {
            goes_by_command: location.module.is_none() && location.command.is_some(),
            location,
            share,
            clue,
            callee: None,
            processes: 1,
        }
    }
}

impl Finding {
    /// Returns a finding with no place or fact, and the usual advice.
    pub(crate) fn plain(Class { cause, detail }: Class, share: f64, basis: Basis) -> Self {
        let (places, facts, data, saving, is_tunable, form, serving) = Default::default();
        let advice = Advice::Usual { level2: None };
        Self { cause, detail, share, basis, places, facts, data, advice, saving, is_tunable, form, serving }
    }

    pub fn class(&self) -> Class {
        Class { cause: self.cause, detail: self.detail }
    }

    pub fn location(&self) -> Location {
        self.places.first().map(|place| place.location.clone()).unwrap_or_default()
    }
}

/// Rounds a share down for the report, so that the shares still add up to at most 1.
pub(crate) fn reported(share: f64) -> f64 {
    (share * 1e4 - 1e-3).floor().max(0.0) / 1e4
}

/// Returns the finding that should be the verdict, from findings with the largest first. A loss goes before work
/// if it has `part` of the work's share.
pub(crate) fn leading<'a>(
    mut findings: impl Iterator<Item = &'a Finding>,
    part: impl Fn(&Finding) -> f64,
) -> Option<&'a Finding> {
    let first = findings.next()?;
    let loss = findings.find(|finding| !finding.cause.is_work()).filter(|_| first.cause.is_work());
    loss.filter(|loss| loss.share >= part(loss) * first.share).or(Some(first))
}
