//! The reasons for which a verdict may be wrong.

use serde::{Deserialize, Serialize};

use crate::Cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    Low,
    Medium,
    High,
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    TooLittleEvidence,
    /// `is_grave` says that it is too small to be the story of the run.
    SmallShare {
        share: f64,
        is_grave: bool,
    },
    CloseRival {
        rival: Cause,
        is_grave: bool,
    },
    /// Much of the verdict's time rests on evidence that allows another reading.
    AmbiguousEvidence,
    FewSamples {
        samples: usize,
        is_grave: bool,
    },
    /// Few of the samples of computing show the core at work. The rest only show no other cause.
    NothingElseFound,
    /// A GPU's runtime is in the hot stacks. Its spinning can pass for work, and what the device does is not seen.
    Gpu,
    /// Most of the verdict's time is in a runtime's code that has no names, where its collector cannot be told apart.
    UnnamedRuntime,
    /// CPUs stand idle, and a thread that was taken for a helper waits for a lock or has run the hottest code.
    IdleWorker,
    /// The main thread waits for something outside while others work, and the run may end when that does.
    MainThreadWaits,
    /// The workers are separate processes or run different code, so who waits for whom is a guess.
    UnlikeWorkers,
    /// Only timing says that the job waits for the blamed thread.
    GuessedWait,
    /// The path sleeps while another thread is busy until the end, and that one may be the real job.
    BesideWork,
    /// No pressure files say how long anything was stalled.
    NoPressure,
    /// A runtime moves tasks between threads while CPUs stand idle, and what the tasks wait for is not seen.
    HiddenTasks,
    /// One half of the samples alone gives this other verdict.
    DependsOnSamples(Cause),
    /// A slightly different policy gives this other verdict.
    DependsOnPolicy(Cause),
    /// No sample shows a misprediction, a slow fetch or a denormal number.
    Inferred,
    SkidUnchecked,
    NoRegisters,
    /// Without samples, spinning passes for work, and serial code looks like imbalance.
    Unsampled,
    /// The samples alone pointed to this cause.
    Overruled(Cause),
    /// The counters lean to this cause.
    Disputed(Cause),
    /// With every CPU busy, a round of ptrace holds one thread up, and others may be found waiting for it.
    TracerInTheWay,
    /// Which threads serve requests is a guess.
    Server,
    ShortLivedProcesses,
    /// A file does not show threads that queue for a CPU.
    FileOfSamples,
    BriefRun {
        is_grave: bool,
    },
    LostSamples,
    /// Sampling rested for much of the run. That is grave if it could not begin again.
    InWindows {
        is_grave: bool,
    },
    Steal(f64),
    /// Time inside MPI may be a wait for another rank.
    MayBeImbalance {
        is_grave: bool,
    },
    MissingRanks,
    /// The median rank's own verdict has this confidence.
    UnsureRanks(Confidence),
    CountersAlone,
    /// A log's counts do not show that the stalled loads miss the caches.
    MissesUnseen,
    NoisyRuns,
    /// It is what remains of a loss when the other causes are taken off, or rests on the runtime's own code being seen.
    Remainder,
    /// It scales well only in that no one flaw is notable.
    SomeLoss {
        efficiency: f64,
    },
}

impl Doubt {
    /// Returns the highest confidence that a verdict with this doubt can have.
    pub(crate) fn allows(&self) -> Confidence {
        match *self {
            Self::TooLittleEvidence
            | Self::NoRegisters
            | Self::Unsampled
            | Self::Disputed(_)
            | Self::MissesUnseen
            | Self::InWindows { is_grave: true }
            | Self::SmallShare { is_grave: true, .. }
            | Self::CloseRival { is_grave: true, .. }
            | Self::FewSamples { is_grave: true, .. }
            | Self::BriefRun { is_grave: true }
            | Self::MayBeImbalance { is_grave: true }
            | Self::UnsureRanks(Confidence::Low) => Confidence::Low,
            _ => Confidence::Medium,
        }
    }
}

/// Returns the doubts whose conditions hold.
pub(crate) fn raised<const N: usize>(doubts: [(bool, Doubt); N]) -> impl Iterator<Item = Doubt> {
    doubts.into_iter().filter_map(|(holds, doubt)| holds.then_some(doubt))
}
