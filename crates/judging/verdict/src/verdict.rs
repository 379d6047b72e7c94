//! The one cause that an answer names, or why it names none.

use stallscope_evidence::Obstacle;

use crate::order::Order;
use crate::{Cause, Class, Confidence, Detail, Doubt};

#[derive(Clone, Debug)]
pub struct Verdict {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub confidence: Confidence,
    /// The gravest comes first. There are none if, and only if, the confidence is high.
    pub doubts: Vec<Doubt>,
    pub withheld: Option<NoVerdict>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NoVerdict {
    TooShort {
        seconds: f64,
    },
    TooFewSamples {
        samples: usize,
        seconds: f64,
    },
    NothingSeen,
    NoSamples,
    /// A file's samples do not stand for time.
    NotOfTime(Obstacle),
    RanksUnsampled,
    LogTooShort {
        seconds: f64,
    },
    CountedTooBriefly,
    ImpossibleShares,
    CountersLacking(Option<StallHint>),
    LogLacking(Option<StallHint>),
    OneThreadCount {
        threads: u32,
    },
    RunsTooShort {
        seconds: f64,
    },
    IgnoresThreadCount {
        busy_cpus: f64,
        counts: [u32; 2],
        has_placeholder: bool,
    },
    TooNoisy {
        speedup: f64,
        uncertainty: f64,
    },
}

/// What the instructions per cycle alone can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StallHint {
    Stalls,
    StallsNotOnBranches,
    Flows,
}

impl Verdict {
    /// This is the only way to a confidence: it is the lowest that any doubt allows.
    pub(crate) fn new(Class { cause, detail }: Class, doubts: impl IntoIterator<Item = Doubt>) -> Self {
        let mut doubts = Vec::from_iter(doubts);
        doubts.order_by_key(Doubt::allows);
        let confidence = doubts.first().map_or(Confidence::High, Doubt::allows);
        Self { cause, detail, confidence, doubts, withheld: None }
    }

    /// Trials take time, and only decide whether the confidence is high, so they are run only if nothing else is in doubt.
    pub(crate) fn put_to_trial(&mut self, trials: impl FnOnce(Cause) -> Option<Doubt>) {
        if self.doubts.is_empty() {
            *self = Self::new(self.class(), trials(self.cause));
        }
    }

    pub(crate) fn withheld(why: NoVerdict) -> Self {
        Self { withheld: Some(why), ..Self::new(Cause::Inconclusive.into(), [Doubt::TooLittleEvidence]) }
    }

    pub fn class(&self) -> Class {
        Class { cause: self.cause, detail: self.detail }
    }
}
