//! What the detectors made of each sample.

use crate::Clue;
use crate::charge::Charge;

pub(crate) struct Stalls {
    /// One for each sample.
    pub samples: Vec<Judged>,
    pub clues: Vec<Clue>,
}

impl Stalls {
    /// Whether precise samples or branch records gave the charge.
    pub fn is_measured(&self, charge: &Charge) -> bool {
        charge.clue.is_some_and(|clue| self.clues[clue].is_measured())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Judged {
    pub charge: Charge,
    /// The loop, or else the function, as a number that is the same for all its samples.
    pub code: Option<usize>,
    pub follows_syscall: bool,
    /// Whether it is of a collector that runs beside the program.
    pub is_in_background: bool,
    /// Whether it shows the core at work by evidence of its own.
    pub shows_work: bool,
    /// The size of the data among which its access lies.
    pub working_set: Option<u64>,
    pub streaming: Option<Streaming>,
}

/// A loop's walk through more data than the core's own caches hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Streaming {
    /// This is the rate of one thread.
    pub gb_per_second: f64,
    /// All threads together walk this much.
    pub bytes: u64,
    pub writes: bool,
    /// None where its instructions do not show all that an iteration does.
    pub flops_per_byte: Option<f64>,
}
