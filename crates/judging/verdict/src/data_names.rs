//! Says what holds the data at an address.

use std::collections::BTreeSet;

use stallscope_evidence::{Frame, ImageId, Recording, RegionKind, Variable};

use crate::order::Order;
use crate::variables::{Named, Variables};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DataName {
    Variable(Box<Named>),
    /// Only a symbol names it.
    Global(String),
    /// It lies in a module's data, and no symbol covers it.
    UnnamedGlobal,
    MappedFile(String),
    MainStack,
    ThreadStack,
    Kernel,
    Heap,
}

/// How far above a sampled stack pointer data is taken to be on that stack.
const FRAME_BYTES: u64 = 4096;

pub(crate) struct DataNames<'a> {
    recording: &'a Recording,
    pub sighted: Variables<'a>,
    /// By module, in order of address.
    variables: Vec<Vec<&'a Variable>>,
    /// By process. A thread's stack is an ordinary mapping, known only by the stack pointers in it.
    stack_pointers: BTreeSet<(u32, u64)>,
}

impl<'a> DataNames<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        let mut variables = Vec::from_iter(recording.modules.iter().map(|module| Vec::from_iter(&module.variables)));
        variables.iter_mut().for_each(|own| own.order_by_key(|variable| variable.address));
        let pointer = recording.run.machine.cpu.arch.stack_pointer();
        let pointers = recording
            .samples
            .iter()
            .filter_map(|sample| Some((recording.images[sample.image.index()].pid, *sample.registers.get(pointer)?)));
        Self { recording, sighted: Variables::new(recording), variables, stack_pointers: pointers.collect() }
    }

    fn symbol_at(&self, image: ImageId, address: u64) -> Option<&'a Variable> {
        self.recording.images[image.index()].mappings.iter().find_map(|mapping| {
            let (variables, offset) = (&self.variables[mapping.module.index()], address.wrapping_sub(mapping.bias));
            let before = variables[..variables.partition_point(|variable| variable.address <= offset)].last()?;
            (offset - before.address < before.size).then_some(*before)
        })
    }

    /// Returns the variable that an instruction uses at an address, if only by its symbol.
    pub fn named(&self, instruction: Frame, image: ImageId, address: u64) -> Option<Named> {
        self.sighted.at(instruction, Some((image, address))).cloned().or_else(|| {
            let symbol = self.symbol_at(image, address)?;
            Some(Named { name: symbol.name.clone(), bytes: Some(symbol.size), is_array: true, ..Named::default() })
        })
    }

    /// Names the data that an instruction uses at an address.
    pub fn of_access(&self, instruction: Frame, image: ImageId, address: u64) -> DataName {
        let sighted = self.sighted.at(instruction, Some((image, address)));
        sighted.map_or_else(|| self.name(image, address), |named| DataName::Variable(named.clone().into()))
    }

    pub fn name(&self, image: ImageId, address: u64) -> DataName {
        let (global, image) = (self.symbol_at(image, address), &self.recording.images[image.index()]);
        let region = image.regions.iter().find(|region| (region.start..region.end).contains(&address));
        let is_code = |path: &str| image.mappings.iter().any(|m| self.recording.module(m.module).path == path);
        let mut below =
            self.stack_pointers.range((image.pid, address.saturating_sub(FRAME_BYTES - 1))..=(image.pid, address));
        match (global, region.map(|region| &region.kind)) {
            (Some(variable), _) => DataName::Global(variable.name.clone()),
            (None, Some(RegionKind::Stack)) => DataName::MainStack,
            (None, Some(RegionKind::File(path))) if is_code(path) => DataName::UnnamedGlobal,
            (None, Some(RegionKind::File(path))) => DataName::MappedFile(path.clone()),
            (None, None) if is_kernel_address(address) => DataName::Kernel,
            (None, None) if below.next().is_some() => DataName::ThreadStack,
            (None, None) => DataName::Heap,
        }
    }
}

pub(crate) fn is_kernel_address(address: u64) -> bool {
    address.to_be_bytes()[0] == u8::MAX
}
