//! What the user asks to sample.

use stallscope_event_syntax::{Event, Levels};

pub(super) const USUAL_FREQUENCY: u64 = 4000;

#[derive(Clone, Debug, Default)]
pub struct Wish {
    pub events: Vec<Event>,
    /// For all events, instead of their own.
    pub levels: Option<Levels>,
    /// Put the best event for time before them.
    pub time: bool,
    /// Add the CPU's sampling of loads and stores.
    pub memory: bool,
    pub rate: Option<Rate>,
    pub call_graph: Option<CallGraph>,
    /// And where the data came from.
    pub addresses: bool,
    pub weights: bool,
    /// A `branch_sample_type`, or 0.
    pub branches: u64,
    /// A `sample_regs_user`.
    pub registers: u64,
    /// The CPUs to sample whole, or None for threads.
    pub whole_cpus: Option<Vec<u32>>,
    pub inherit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Frequency(u64),
    Period(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallGraph {
    FramePointers,
    /// A copy of this many bytes of the stack.
    Dwarf(u32),
    Branches,
}
