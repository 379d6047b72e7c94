//! Finds the addresses of each module that a recording needs names for.

use std::collections::BTreeSet;

use stallscope_evidence::{Frame, Module, Recording, State};
use stallscope_runtimes::runtime_of;

use super::namer::{Namer, Texts};

/// What a recording needs to know of one module.
#[derive(Default)]
pub(crate) struct Wanted {
    pub addresses: BTreeSet<u64>,
    pub sampled: BTreeSet<u64>,
    pub samples: usize,
    has_accesses: bool,
}

impl Wanted {
    pub fn of_each_module(recording: &Recording) -> Vec<Self> {
        let mut wanted = Vec::from_iter(recording.modules.iter().map(|_| Self::default()));
        for frame in
            recording.frames.iter().copied().chain(recording.hardware.frames()).chain(recording.frames_of_sightings())
        {
            wanted[frame.module.index()].addresses.insert(frame.address);
        }
        for access in &recording.hardware.accesses {
            wanted[access.instruction.module.index()].has_accesses = true;
        }
        // A lock that threads sleep on is most likely a variable of the code that waits.
        let at_futex = |state: State| recording.ties.calls[state.call()?.index()].futex().and(state.stack());
        let slices = recording.ticks.iter().flat_map(|tick| &tick.slices);
        for stack in BTreeSet::from_iter(slices.filter_map(|slice| at_futex(slice.state))) {
            let is_own = |frame: &&Frame| runtime_of(&recording.module(frame.module).path).is_none();
            recording.frames_of(stack).filter(is_own).for_each(|it| wanted[it.module.index()].has_accesses = true);
        }
        for leaf in recording.samples.iter().filter_map(|sample| recording.frames_of(sample.stack).next()) {
            let wanted = &mut wanted[leaf.module.index()];
            wanted.samples += 1;
            wanted.sampled.insert(leaf.address);
            // A stall is charged to the instruction before the sample.
            wanted.addresses.insert(leaf.address.saturating_sub(1));
        }
        wanted
    }

    pub fn name(&self, module: &mut Module, namer: &Namer, with_lines: bool, texts: &mut Texts) {
        let named = self.addresses.iter().map(|&address| (address, namer.source_frames(address, with_lines, texts)));
        module.source.extend(named.filter(|(_, frames)| !frames.is_empty()));
        if self.samples > 0 || self.has_accesses {
            module.variables = namer.symbols.variables();
        }
    }
}
