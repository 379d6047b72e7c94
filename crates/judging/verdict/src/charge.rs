//! The unit of blame: a cause, a place and a clue. Samples and waits each get one, and time is added up by them.

use stallscope_evidence::{StackId, ThreadId};

use crate::{Class, Spent};

/// An index into `Stalls::clues`.
pub(crate) type ClueId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Charge {
    pub class: Class,
    pub site: Option<Site>,
    pub clue: Option<ClueId>,
    /// A process is given by its first thread.
    pub process: Option<ThreadId>,
    /// This is false where the evidence allows another reading.
    pub sure: bool,
}

/// A stack, and whether the time belongs to the instruction before its innermost address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Site {
    pub stack: StackId,
    pub just_before: bool,
}

impl Charge {
    pub fn unplaced(class: impl Into<Class>) -> Self {
        Self { class: class.into(), site: None, clue: None, process: None, sure: true }
    }

    /// Whether a running thread only waits for another. A sample cannot say whether that one's code is serial or
    /// uneven, so all spinning that is not for a lock is charged to imbalance until the timeline is divided.
    pub fn is_busy_waiting(&self) -> bool {
        self.class.spent() == Spent::OnTeammates
    }
}
