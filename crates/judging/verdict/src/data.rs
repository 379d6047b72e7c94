//! Says what holds the data at an address: "the global `grid`", "the heap".

use std::collections::BTreeSet;

use stallscope_evidence::{ImageId, Recording, RegionKind, Variable};

pub(crate) const HEAP: &str = "the heap";
/// How far above a sampled stack pointer data is taken to be on that stack.
const FRAME_BYTES: u64 = 4096;

pub(crate) struct DataNames<'a> {
    recording: &'a Recording,
    /// By module, in order of address.
    variables: Vec<Vec<&'a Variable>>,
    /// By process. A thread's stack is an ordinary mapping, known only by the stack pointers in it.
    stack_pointers: BTreeSet<(u32, u64)>,
}

impl<'a> DataNames<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        let mut variables = Vec::from_iter(recording.modules.iter().map(|module| Vec::from_iter(&module.variables)));
        variables.iter_mut().for_each(|own| own.sort_by_key(|variable| variable.address));
        let pointer = recording.run.machine.cpu.arch.stack_pointer();
        let pointers = recording
            .samples
            .iter()
            .filter_map(|sample| Some((recording.images[sample.image.index()].pid, *sample.registers.get(pointer)?)));
        Self { recording, variables, stack_pointers: pointers.collect() }
    }

    pub fn name(&self, image: ImageId, address: u64) -> String {
        let image = &self.recording.images[image.index()];
        let global = image.mappings.iter().find_map(|mapping| {
            let (variables, offset) = (&self.variables[mapping.module.index()], address.wrapping_sub(mapping.bias));
            let before = variables[..variables.partition_point(|variable| variable.address <= offset)].last()?;
            (offset - before.address < before.size).then_some(before)
        });
        let region = image.regions.iter().find(|region| (region.start..region.end).contains(&address));
        let is_code = |path: &str| image.mappings.iter().any(|m| self.recording.module(m.module).path == path);
        let mut below =
            self.stack_pointers.range((image.pid, address.saturating_sub(FRAME_BYTES - 1))..=(image.pid, address));
        match (global, region.map(|region| &region.kind)) {
            (Some(variable), _) => format!("the global `{}`", variable.name),
            (None, Some(RegionKind::Stack)) => "the stack".into(),
            (None, Some(RegionKind::File(path))) if is_code(path) => "global data".into(),
            (None, Some(RegionKind::File(path))) => format!("the mapped file {path}"),
            (None, None) if address >> 56 == 0xff => "the kernel's data".into(),
            (None, None) if below.next().is_some() => "a thread's stack".into(),
            (None, None) => HEAP.into(),
        }
    }
}
