//! The accesses of a loop, and the samples that show them.

use stallscope_disasm::{Cycle, Motion, Snapshot};
use stallscope_evidence::Frame;

/// An access that moves through memory, or keeps writing one place.
pub(crate) struct Walker {
    /// The access, then its copies in an unrolled loop.
    pub sites: Vec<usize>,
    /// This is the address of the first of them.
    pub instruction: Frame,
    pub motion: Motion,
    /// Bytes from one iteration to the next.
    pub stride: Option<u64>,
    /// Bytes from the start of one run to the next, where samples show many runs.
    pub outer_stride: Option<u64>,
    pub size: u16,
    pub stores: bool,
}

/// The samples at one instruction, and the way round through it.
pub(super) struct Visit<'a> {
    pub cycle: Cycle,
    pub snapshots: &'a [(usize, Snapshot<'a>)],
}

impl Visit<'_> {
    /// Returns a few of its samples, spread evenly. What is replayed from them must agree to count.
    pub fn probes(&self) -> impl Iterator<Item = &Snapshot<'_>> {
        const PROBES: usize = 5;
        self.snapshots.iter().step_by(self.snapshots.len().div_ceil(PROBES)).map(|(_, snapshot)| snapshot)
    }
}
