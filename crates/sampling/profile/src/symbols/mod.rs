//! Names the frames of a recording: functions, inlined calls and source lines.

pub(crate) mod debug_file;
mod go;
pub(crate) mod lists;
mod namer;
mod names;
pub(crate) mod perf_map;
mod stubs;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use debug_file::DebugFiles;
pub use go::GoTable;
pub(crate) use namer::{Namer, Texts};
use stallscope_evidence::{Code, Frame, Module, Recording, SourceFrame};
pub(crate) use table::SymbolTable;

use crate::binary::Binary;
use crate::library::Servers;
use crate::modules::Entry;
use crate::target::path_of;

/// Lines of system libraries are worth inflating or downloading a debug file for only if this share of samples is theirs.
const LIBRARY_SHARE_FOR_LINES: f64 = 0.1;

/// What a recording needs to know of one module.
#[derive(Default)]
pub(crate) struct Wanted {
    pub addresses: BTreeSet<u64>,
    pub sampled: BTreeSet<u64>,
    pub samples: usize,
    has_accesses: bool,
}

impl Wanted {
    pub fn of_each_module(recording: &Recording, modules: usize) -> Vec<Self> {
        let mut wanted = Vec::from_iter((0..modules).map(|_| Self::default()));
        for frame in recording.frames.iter().copied().chain(recording.hardware.frames()) {
            wanted[frame.module.index()].addresses.insert(frame.address);
        }
        for access in &recording.hardware.accesses {
            wanted[access.instruction.module.index()].has_accesses = true;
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

    pub fn needs_lines(&self, module: &Module, all_samples: usize) -> bool {
        self.samples as f64 > LIBRARY_SHARE_FOR_LINES * all_samples as f64
            || !["/usr/lib", "/lib"].iter().any(|system| module.path.starts_with(system))
    }

    pub fn name(&self, module: &mut Module, namer: &Namer, with_lines: bool, texts: &mut Texts) {
        let named = self.addresses.iter().map(|&address| (address, namer.source_frames(address, with_lines, texts)));
        module.source.extend(named.filter(|(_, frames)| !frames.is_empty()));
        if self.samples > 0 || self.has_accesses {
            module.variables = namer.symbols.variables();
        }
    }
}

pub(crate) fn add_modules(recording: &mut Recording, entries: Vec<Entry>, servers: &Servers) {
    let (wanted, mut texts) = (Wanted::of_each_module(recording, entries.len()), Texts::default());
    let samples = Vec::from_iter(wanted.iter().map(|wanted| wanted.samples));
    for (Entry { mut module, binary, root, perf_map, .. }, wanted) in entries.into_iter().zip(wanted) {
        let roots = Vec::from_iter(root.as_deref().map(path_of).into_iter().chain(["/".into()]));
        match binary {
            _ if wanted.addresses.is_empty() => {}
            _ if module.generated => match perf_map.map_or(Ok(None), |map| map.open()) {
                Ok(Some(file)) => wanted.name(
                    &mut module,
                    &Namer::of_list(lists::read_perf_map(file).into(), true),
                    false,
                    &mut texts,
                ),
                Ok(None) => {}
                Err(note) => recording.run.notes.extend((wanted.samples > 0).then_some(note)),
            },
            Some(binary) if binary.has_changed() => {
                recording.run.notes.push(format!(
                    "{} was overwritten or removed during the run, so its code has no names.",
                    module.path
                ));
            }
            Some(binary) => {
                let is_hot = wanted.samples as f64 > LIBRARY_SHARE_FOR_LINES * recording.samples.len() as f64;
                let debug_files = DebugFiles::find(&binary, &module.path, &roots, is_hot.then_some(servers));
                let namer = Namer::of_binary(&binary, debug_files);
                let with_lines = binary.has_dwarf || wanted.needs_lines(&module, recording.samples.len());
                wanted.name(&mut module, &namer, with_lines, &mut texts);
                keep_code_by_symbols(&mut module, &binary, &namer, &wanted);
            }
            None if wanted.samples * 20 > recording.samples.len() => {
                recording
                    .run
                    .notes
                    .push(format!("{} could not be read, so its code is neither named nor decoded.", module.path));
            }
            None => {}
        }
        recording.modules.push(module);
    }
    name_anonymous_regions(recording);
    let shares = recording.modules.iter().zip(samples).map(|(module, samples)| {
        let share = samples as f64 / recording.samples.len().max(1) as f64;
        (module, (share, if module.source.is_empty() { share } else { 0.0 }))
    });
    recording.run.notes.extend(crate::library::hints_for(shares, false).into_iter().chain(servers.failures()));
}

/// Code built without unwind tables has only its symbols to say where functions begin.
fn keep_code_by_symbols(module: &mut Module, binary: &Binary, namer: &Namer, wanted: &Wanted) {
    for &address in &wanted.sampled {
        if let Some(function) = namer.function_at(address).filter(|_| module.code_at(address).is_none()) {
            let start = function.addresses.start;
            module.code.extend(binary.code(function.addresses).map(|bytes| (start, Code(bytes))));
        }
    }
}

/// Before version 17, clang leaves the parent out of an outlined region's name. The thread that
/// started the region has it on its stack, as the next frame in the same module past the runtime.
pub(crate) fn name_anonymous_regions(recording: &mut Recording) {
    let is_anonymous = |source: &SourceFrame| source.outlined && source.function.is_none();
    let function_of = |modules: &[Module], frame: Frame| {
        modules[frame.module.index()].code_at(frame.address).map_or(frame, |(address, _)| Frame { address, ..frame })
    };
    let mut parents = BTreeMap::new();
    for stack in &recording.stacks {
        let frames: Vec<Frame> = stack.iter().map(|id| recording.frames[id.index()]).collect();
        let source = |frame: &Frame| recording.module(frame.module).source_at(frame.address);
        for (depth, region) in frames.iter().enumerate().filter(|(_, frame)| source(frame).iter().any(is_anonymous)) {
            let callers = frames[depth..].iter().filter(|caller| caller.module == region.module);
            if let Some(parent) =
                callers.flat_map(source).skip_while(|s| !is_anonymous(s)).find_map(|s| s.function.clone())
            {
                parents.entry(function_of(&recording.modules, *region)).or_insert(parent);
            }
        }
    }
    for (Frame { module, address }, parent) in parents {
        let module = &mut recording.modules[module.index()];
        let length = module.code.get(&address).map_or(1, |code| code.0.len() as u64);
        for source in module
            .source
            .range_mut(address..address + length)
            .flat_map(|(_, frames)| frames)
            .filter(|s| is_anonymous(s))
        {
            source.function = Some(Arc::clone(&parent));
        }
    }
}
