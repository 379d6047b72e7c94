//! A stretch of the run, and how each thread spent it.

use stallscope_evidence::{StackId, ThreadId, Wait, WaitId};

use super::work::Work;
use crate::Policy;

pub(crate) struct Moment {
    pub start_ns: u64,
    pub length_ns: f64,
    pub parts: Vec<Part>,
    /// Whether a thread ended in it.
    pub has_exits: bool,
}

/// One thread's moment. Amounts are fractions of the moment.
#[derive(Clone)]
pub(crate) struct Part {
    pub thread: ThreadId,
    pub running: f64,
    pub queued: f64,
    /// Sums to `running`.
    pub work: Vec<Work>,
    /// A collector did this beside the program. It is no part of `running`, since it costs only the CPU that it takes from others.
    pub collecting: Vec<Work>,
    pub waits: Vec<Waited>,
}

#[derive(Clone, Copy)]
pub(crate) struct Waited {
    pub wait: Wait,
    pub stack: Option<StackId>,
    pub call: Option<WaitId>,
    pub process: Option<ThreadId>,
    pub amount: f64,
}

impl Moment {
    pub fn waits(&self) -> impl Iterator<Item = (&Part, &Waited)> + Clone {
        self.parts.iter().flat_map(|part| part.waits.iter().map(move |waited| (part, waited)))
    }

    pub fn of_threads(&self, is_wanted: impl Fn(ThreadId) -> bool) -> Self {
        Self { parts: self.parts.iter().filter(|part| is_wanted(part.thread)).cloned().collect(), ..*self }
    }

    /// Whether no one thread did nearly all of its work.
    pub fn is_shared_out(&self, policy: &Policy) -> bool {
        let amounts = self.parts.iter().map(Part::useful_amount);
        amounts.clone().fold(0.0, f64::max) < policy.alone * amounts.sum::<f64>()
    }
}

impl Part {
    pub fn lived(&self) -> f64 {
        self.running + self.collected() + self.queued + self.waited(|_| true)
    }

    pub fn collected(&self) -> f64 {
        self.collecting.iter().map(|work| work.amount).sum()
    }

    pub fn useful_amount(&self) -> f64 {
        self.useful().map(|work| work.amount).sum()
    }

    pub fn waited(&self, is_wanted: impl Fn(Wait) -> bool) -> f64 {
        self.waits.iter().filter(|waited| is_wanted(waited.wait)).map(|waited| waited.amount).sum()
    }

    pub fn useful(&self) -> impl Iterator<Item = &Work> + Clone {
        self.work.iter().filter(|work| work.is_useful())
    }
}
