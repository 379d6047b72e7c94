//! The answer. Its serialized fields are the JSON output, which `docs/diagnose.md` describes.

use serde::{Deserialize, Serialize};

use crate::units::percent;
use crate::{Bandwidth, Cause, Detail, OffCpuSummary, Ranks, RegionSummary, Roofline};

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub verdict: Verdict,
    /// Largest share first.
    pub findings: Vec<Finding>,
    pub memory: MemoryAnswer,
    pub run: RunSummary,
    /// Gaps in the evidence and surprises about the run, each with its remedy.
    pub notes: Vec<String>,
    pub topdown: Option<TopDown>,
    pub roofline: Option<Roofline>,
    pub regions: Vec<RegionSummary>,
    pub off_cpu: Option<OffCpuSummary>,
    pub ranks: Option<Ranks>,
    /// A command whose output would settle what a log leaves open.
    pub next_command: Option<String>,
    /// The main figures from hardware counters, as a sentence.
    #[serde(skip)]
    pub counted: Option<String>,
}

/// Shares of the core's issue slots.
#[derive(Clone, Debug, Serialize)]
pub struct TopDown {
    pub frontend_bound: Option<f64>,
    pub bad_speculation: Option<f64>,
    pub backend_bound: Option<f64>,
    pub retiring: Option<f64>,
    pub memory_bound: Option<f64>,
    pub core_bound: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub confidence: Confidence,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    Low,
    Medium,
    High,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub cause: Cause,
    pub detail: Option<Detail>,
    /// Of elapsed time.
    pub share: f64,
    pub basis: Basis,
    pub location: Location,
    pub evidence: Vec<String>,
    pub advice: String,
    #[serde(skip)]
    pub summary: String,
    /// Evidence that belongs to no one place.
    #[serde(skip)]
    pub background: Option<String>,
    /// The first is `location`.
    #[serde(skip)]
    pub places: Vec<Place>,
}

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

#[derive(Clone, Debug)]
pub struct Place {
    pub location: Location,
    pub share: f64,
    /// What was seen there, as words that follow the place's name.
    pub clue: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: Option<String>,
    /// The address in the module, as `objdump` and `addr2line` take it.
    pub offset: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct MemoryAnswer {
    /// None when the evidence cannot tell.
    pub is_limit: Option<bool>,
    pub summary: String,
    pub working_sets: Vec<WorkingSet>,
    /// Of the busiest loop that streams.
    pub bandwidth: Option<Bandwidth>,
    /// The least share of the accesses that go to another NUMA node.
    pub remote_share: Option<f64>,
}

/// Roughly how much data a thread was working through during a stretch of the run.
#[derive(Clone, Debug, Serialize)]
pub struct WorkingSet {
    pub tid: u32,
    pub from_seconds: f64,
    pub to_seconds: f64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct RunSummary {
    pub command: Vec<String>,
    pub seconds: Option<f64>,
    pub threads: Option<usize>,
    pub processes: Option<usize>,
    pub samples: usize,
    pub basis: Basis,
    /// Which evidence was used, and why nothing better was.
    pub method: String,
}

impl Diagnosis {
    /// With nothing else to say.
    pub(crate) fn of(verdict: Verdict, findings: Vec<Finding>) -> Self {
        let (memory, run, notes, topdown, roofline, regions, off_cpu, ranks, next_command, counted) =
            Default::default();
        Self {
            verdict,
            findings,
            memory,
            run,
            notes,
            topdown,
            roofline,
            regions,
            off_cpu,
            ranks,
            next_command,
            counted,
        }
    }

    /// The finding that the verdict is about.
    pub fn leading(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.cause == self.verdict.cause)
    }
}

impl Place {
    pub(crate) fn sentence(&self) -> String {
        let clue = self.clue.as_ref().map(|clue| format!(": {clue}")).unwrap_or_default();
        format!("{} of the time in {}{clue}", percent(self.share), self.location)
    }
}

impl MemoryAnswer {
    /// From the verdict and memory's share alone.
    pub(crate) fn by_share(verdict: Cause, share: f64) -> Self {
        let (is_limit, summary) = match verdict {
            Cause::Memory => (Some(true), "Memory is the limit.".into()),
            Cause::Inconclusive => (None, "Whether memory is the limit is not known.".into()),
            _ if share >= 0.1 => {
                (Some(false), format!("Memory is not the main limit, but takes {} of the time.", percent(share)))
            }
            _ => (Some(false), "Memory is not the limit.".into()),
        };
        Self { is_limit, summary, ..Self::default() }
    }
}

impl Confidence {
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}
