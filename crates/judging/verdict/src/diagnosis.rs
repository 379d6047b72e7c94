//! The answer, as values. The views word it.

use serde::Serialize;
use stallscope_evidence::{Counters, Obstacle, Sampled};

use crate::{
    Bandwidth, Basis, Cause, Finding, Note, OffCpuSummary, Parallelism, Policy, ProcessSummary, Ranks, RegionSummary,
    Roofline, Step, Verdict,
};

#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub verdict: Verdict,
    /// The largest share comes first.
    pub findings: Vec<Finding>,
    pub memory: MemoryAnswer,
    pub run: RunSummary,
    pub notes: Vec<Note>,
    /// These are the hardware's metrics, if there are any to trust.
    pub counters: Option<Counters>,
    pub roofline: Option<Roofline>,
    pub regions: Vec<RegionSummary>,
    pub off_cpu: Option<OffCpuSummary>,
    pub ranks: Option<Ranks>,
    /// They are in the order of their start.
    pub processes: Vec<ProcessSummary>,
    /// A server has no critical path, nor has evidence without the facts of its waits.
    pub path: Vec<Step>,
    pub parallelism: Option<Parallelism>,
    /// This command's output would settle what a log leaves open.
    pub next_command: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MemoryAnswer {
    /// It is None when the evidence cannot tell.
    pub is_limit: Option<bool>,
    #[serde(skip)]
    pub reading: MemoryReading,
    pub working_sets: Vec<WorkingSet>,
    /// It is that of the busiest loop that streams.
    pub bandwidth: Option<Bandwidth>,
    /// At least this share of the accesses goes to another NUMA node.
    pub remote_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryReading {
    Limit,
    Unknown,
    /// A log has no stalls on memory, but shows that the cores rarely stall at all.
    Unlikely,
    /// This part of the samples cannot rule it out.
    NotRuledOut {
        part: f64,
    },
    Lesser {
        share: f64,
    },
    /// Waits come first, and the code that runs stalls on memory in this part of the samples.
    BehindWaits {
        part: f64,
    },
    BehindStarvation,
    InAnotherCore,
    FitsCaches {
        bytes: u64,
    },
    NoLimit,
    /// A survey found enough of it, and cannot see stalls on the caches.
    NoShortage,
}

/// Roughly how much data a thread was working through during a stretch of the run.
#[derive(Clone, Debug, Serialize)]
pub struct WorkingSet {
    pub tid: u32,
    pub from_seconds: f64,
    pub to_seconds: f64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    pub command: Vec<String>,
    pub seconds: Option<f64>,
    pub threads: Option<usize>,
    pub processes: Option<usize>,
    pub samples: usize,
    pub basis: Basis,
    #[serde(skip)]
    pub evidence: Method,
}

/// Which evidence was used, and why nothing better was.
#[derive(Clone, Debug)]
pub enum Method {
    Timer { has_kernel: bool, precise: PreciseCounts, counters: CounterUse },
    Ptrace(Option<Obstacle>),
    Proc(Option<Obstacle>),
    File { sampled: Sampled, has_registers: bool, precise: PreciseCounts },
    Log { tool: &'static str, events: usize, cpu: Option<String> },
    Ranks { hosts: usize },
    Survey { has_pressure: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct PreciseCounts {
    pub accesses: u64,
    pub branches: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum CounterUse {
    Used,
    Unused,
    NoneInVm,
    NoneOnMachine,
}

impl Diagnosis {
    /// Returns one with nothing else to say.
    pub(crate) fn of(verdict: Verdict, findings: Vec<Finding>, memory: MemoryReading, run: RunSummary) -> Self {
        let (notes, counters, roofline, regions, off_cpu, ranks, next_command) = Default::default();
        Self {
            verdict,
            findings,
            memory: memory.into(),
            run,
            notes,
            counters,
            roofline,
            regions,
            off_cpu,
            ranks,
            next_command,
            processes: Vec::new(),
            path: Vec::new(),
            parallelism: None,
        }
    }

    /// Returns the finding that the verdict is about.
    pub fn leading(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.cause == self.verdict.cause)
    }
}

impl MemoryReading {
    /// Goes by the verdict and by memory's share among the findings alone.
    pub(crate) fn by_share(verdict: Cause, findings: &[Finding], policy: &Policy) -> Self {
        let notable = findings.iter().find(|it| it.cause == Cause::Memory && it.share >= policy.notable_share);
        match verdict {
            Cause::Memory => Self::Limit,
            Cause::Inconclusive => Self::Unknown,
            _ => notable.map_or(Self::NoLimit, |finding| Self::Lesser { share: finding.share }),
        }
    }
}

impl From<MemoryReading> for MemoryAnswer {
    fn from(reading: MemoryReading) -> Self {
        let is_known = !matches!(
            reading,
            MemoryReading::Unknown
                | MemoryReading::Unlikely
                | MemoryReading::NotRuledOut { .. }
                | MemoryReading::NoShortage
        );
        let is_limit = is_known.then_some(reading == MemoryReading::Limit);
        Self { is_limit, reading, working_sets: Vec::new(), bandwidth: None, remote_share: None }
    }
}
