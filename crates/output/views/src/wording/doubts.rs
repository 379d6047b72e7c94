//! Why the confidence is not high, in a few words each.

use stallscope_verdict::{Cause, Doubt};

use crate::labels::label;
use crate::units::{count, percent};

pub(crate) fn words(doubt: &Doubt) -> String {
    let name = |cause: Cause| label(cause).replace('\u{a0}', " ");
    match *doubt {
        Doubt::TooLittleEvidence => "there is too little evidence".into(),
        Doubt::SmallShare { share, .. } => format!("it explains only {}", percent(share)),
        Doubt::CloseRival { rival, .. } => format!("{} comes close", name(rival)),
        Doubt::AmbiguousEvidence => "much of the evidence allows another reading".into(),
        Doubt::FewSamples { samples, .. } => format!("there are only {}", count(samples, "sample")),
        Doubt::DependsOnSamples(Cause::Inconclusive) => "half of the samples give no verdict".into(),
        Doubt::DependsOnSamples(cause) => format!("half of the samples say {}", name(cause)),
        Doubt::DependsOnPolicy(Cause::Inconclusive) => "it is near the least that gives a verdict".into(),
        Doubt::DependsOnPolicy(cause) => format!("slightly different thresholds say {}", name(cause)),
        Doubt::NothingElseFound => "nothing else was found, but little proves it".into(),
        Doubt::Gpu => "a GPU's runtime is in the hot stacks, and what the device does is not seen".into(),
        Doubt::UnnamedRuntime => "the runtime has no symbols, so this may be its garbage collector".into(),
        Doubt::IdleWorker => "a thread that did next to nothing may be a worker that was kept idle".into(),
        Doubt::MainThreadWaits => "the main thread waits for something else meanwhile".into(),
        Doubt::UnlikeWorkers => "who waits for whom is a guess".into(),
        Doubt::GuessedWait => "only timing says that the job waits for this".into(),
        Doubt::BesideWork => "a busy thread ends when the sleeping does, and may be the real job".into(),
        Doubt::NoPressure => "there are no pressure files, so the share is an estimate".into(),
        Doubt::HiddenTasks => "the runtime hides what its tasks wait for".into(),
        Doubt::Inferred => "it is inferred from where samples land".into(),
        Doubt::SkidUnchecked => "where samples land is unchecked on this CPU (run `stallscope doctor`)".into(),
        Doubt::NoRegisters => "the samples have no registers".into(),
        Doubt::InWindows { .. } => "much of the run was not sampled".into(),
        Doubt::Unsampled => "without samples, spinning passes for work".into(),
        Doubt::Overruled(cause) => format!("the samples alone say {}", name(cause)),
        Doubt::Disputed(cause) => format!("the counters say {}", name(cause)),
        Doubt::TracerInTheWay => "ptrace holds threads up when every CPU is busy".into(),
        Doubt::Server => "which threads serve requests is a guess".into(),
        Doubt::ShortLivedProcesses => "many processes end before they are sampled".into(),
        Doubt::FileOfSamples => "a file of samples shows no waiting".into(),
        Doubt::BriefRun { .. } => "the run is brief".into(),
        Doubt::LostSamples => "many samples were lost".into(),
        Doubt::Steal(share) => format!("the hypervisor took {} of the time", percent(share)),
        Doubt::MayBeImbalance { .. } => "waiting for a slower rank looks the same".into(),
        Doubt::MissingRanks => "some ranks are missing".into(),
        Doubt::UnsureRanks(confidence) => format!("the ranks' own verdicts have {} confidence", confidence.name()),
        Doubt::CountersAlone => "no samples back the counts".into(),
        Doubt::MissesUnseen => "the counts do not show that the stalls are misses".into(),
        Doubt::NoisyRuns => "the runs are few or their times scatter".into(),
        Doubt::Remainder => "it is what the other causes leave unexplained".into(),
        Doubt::SomeLoss { efficiency } => format!("{} of the ideal is lost", percent(1.0 - efficiency)),
    }
}
