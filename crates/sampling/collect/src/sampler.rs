//! Chooses the best source of samples that the machine allows.

use std::time::Duration;

use stallscope_evidence::{Obstacle, Source};
use stallscope_process::Error;

use crate::perf::PerfSampler;
use crate::ptrace::{PtraceSampler, Start};
use crate::{SourceChoice, access};

pub(crate) enum Sampler {
    Perf(Box<PerfSampler>),
    Ptrace(PtraceSampler),
    None,
}

/// How far a process has got when its source is chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It is our fork, and is to be watched from this long after its exec.
    BeforeExec {
        delay: Duration,
    },
    Running,
}

impl Sampler {
    /// Also returns why nothing better was chosen.
    pub fn choose(choice: Option<SourceChoice>, pid: u32, stage: Stage) -> Result<(Self, Option<Obstacle>), Error> {
        let perf = || {
            PerfSampler::open(pid, stage == Stage::BeforeExec { delay: Duration::ZERO })
                .map(|it| Self::Perf(it.into()))
                .map_err(|error| access::explain_perf_refusal(&error, pid))
        };
        let ptrace = || {
            access::ptrace_refusal(pid).map_or(Ok(()), Err)?;
            let start = match stage {
                Stage::BeforeExec { delay } => Start::BeforeExec { delay },
                Stage::Running if choice.is_some() => Start::AtRisk,
                Stage::Running => return Err(Obstacle::AttachingIsUnsafe),
            };
            PtraceSampler::start(pid, start)
                .map(Self::Ptrace)
                .map_err(|error| Obstacle::PtraceFailed { error: error.kind().to_string() })
        };
        let refused = |name| move |reason| Error::SourceRefused { name, reason };
        let asked_for = |name: &str| Some(Obstacle::NotChosen { source_name: name.into() });
        Ok(match choice {
            Some(SourceChoice::Perf) => (perf().map_err(refused("perf"))?, None),
            Some(SourceChoice::Ptrace) => (ptrace().map_err(refused("ptrace"))?, asked_for("ptrace")),
            Some(SourceChoice::Os) => (Self::None, asked_for("os")),
            None => match perf().map_err(|no_perf| (no_perf, ptrace())) {
                Ok(sampler) => (sampler, None),
                Err((no_perf, Ok(sampler))) => (sampler, Some(no_perf)),
                Err((no_perf, Err(no_ptrace))) => (Self::None, Obstacle::all([no_perf, no_ptrace])),
            },
        })
    }

    pub fn source(&self) -> Source {
        match self {
            Self::Perf(perf) => Source::Perf { kernel_samples: perf.kernel_samples },
            Self::Ptrace(_) => Source::Ptrace,
            Self::None => Source::Os,
        }
    }
}
