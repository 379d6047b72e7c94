//! Names the frames of a recording: functions, inlined calls and source lines.

mod debug_file;
mod names;
mod table;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use addr2line::Loader;
use object::{Object, ReadCache};
use stallscope_evidence::{Code, Frame, Module, Recording, SourceFrame};

use crate::binary::{Binary, Elf};
use crate::modules::Entry;
use crate::target::path_of;
use table::SymbolTable;

/// Lines of system libraries are worth inflating a debug file for only if this share of samples is theirs.
const LIBRARY_SHARE_FOR_LINES: f64 = 0.1;

#[derive(Default)]
struct Wanted {
    addresses: BTreeSet<u64>,
    sampled: BTreeSet<u64>,
    samples: usize,
}

pub(crate) fn add_modules(recording: &mut Recording, entries: Vec<Entry>) {
    let mut wanted: Vec<Wanted> = entries.iter().map(|_| Wanted::default()).collect();
    for frame in &recording.frames {
        wanted[frame.module.index()].addresses.insert(frame.address);
    }
    let leaves: Vec<Frame> =
        recording.samples.iter().filter_map(|sample| recording.frames_of(sample.stack).next().copied()).collect();
    for leaf in leaves {
        let wanted = &mut wanted[leaf.module.index()];
        wanted.samples += 1;
        wanted.sampled.insert(leaf.address);
        // A stall is charged to the instruction before the sample.
        wanted.addresses.insert(leaf.address.saturating_sub(1));
    }

    let mut texts = Texts::default();
    for (Entry { mut module, binary, root, .. }, wanted) in entries.into_iter().zip(wanted) {
        match binary {
            _ if wanted.addresses.is_empty() || module.generated => {}
            Some(binary) if binary.has_changed() => {
                recording
                    .run
                    .notes
                    .push(format!("{} was overwritten during the run, so its code has no names.", module.path));
            }
            Some(binary) => {
                let is_hot = wanted.samples as f64 > LIBRARY_SHARE_FOR_LINES * recording.samples.len() as f64;
                let needs_lines = is_hot || !["/usr/lib", "/lib"].iter().any(|system| module.path.starts_with(system));
                let debug_file = debug_file::find(&binary, &module.path, root.as_ref());
                describe(&mut module, &binary, debug_file, needs_lines, &wanted, &mut texts);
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
}

fn describe(
    module: &mut Module,
    binary: &Binary,
    debug_file: Option<std::fs::File>,
    needs_lines: bool,
    wanted: &Wanted,
    texts: &mut Texts,
) {
    let cache = ReadCache::new(&binary.file);
    let Ok(elf) = Elf::parse(&cache) else { return };
    let debug_cache = debug_file.as_ref().map(ReadCache::new);
    let debug_elf = debug_cache.as_ref().and_then(|cache| Elf::parse(cache).ok());
    let symbols = SymbolTable::read([Some(&elf), debug_elf.as_ref()].into_iter().flatten());

    let dwarf_file =
        if elf.has_debug_symbols() { Some(&binary.file) } else { debug_file.as_ref().filter(|_| needs_lines) };
    let dwarf = dwarf_file.and_then(|file| Loader::new(path_of(file)).ok());
    for &address in &wanted.addresses {
        let frames = source_frames(address, &symbols, dwarf.as_ref(), texts);
        if !frames.is_empty() {
            module.source.insert(address, frames);
        }
    }
    // Code built without unwind tables has only its symbols to say where functions begin.
    for &address in &wanted.sampled {
        if let Some(function) = symbols.function_at(address).filter(|_| module.code_at(address).is_none()) {
            module
                .code
                .extend(binary.code(function.addresses.clone()).map(|bytes| (function.addresses.start, Code(bytes))));
        }
    }
    if wanted.samples > 0 {
        module.variables = symbols.variables();
    }
}

/// Innermost first. DWARF knows inlined calls and lines; the symbol knows OpenMP outlining.
fn source_frames(address: u64, symbols: &SymbolTable, dwarf: Option<&Loader>, texts: &mut Texts) -> Vec<SourceFrame> {
    let mut frames = Vec::new();
    let mut inlined = dwarf.and_then(|dwarf| dwarf.find_frames(address).ok());
    while let Some(Ok(Some(frame))) = inlined.as_mut().map(|inlined| inlined.next()) {
        let raw = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let name = raw.map(|raw| names::demangle(&raw, symbols.has_fortran)).unwrap_or_default();
        let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
        let (function, file) = (texts.share(name.function.as_deref()), texts.share(file));
        frames.push(SourceFrame { function, file, line: line.filter(|&line| line > 0), outlined: name.outlined });
    }
    if let Some(symbol) = symbols.function_at(address) {
        let name = names::demangle(symbol.name, symbols.has_fortran);
        if frames.is_empty() {
            frames.push(SourceFrame::default());
        }
        if let Some(outermost) = frames.last_mut().filter(|outermost| outermost.function.is_none()) {
            outermost.function = texts.share(name.function.as_deref());
            outermost.outlined |= name.outlined;
        }
    }
    frames
}

/// Before version 17, clang leaves the parent out of an outlined region's name. The thread that
/// started the region has it on its stack, as the next frame in the same module past the runtime.
fn name_anonymous_regions(recording: &mut Recording) {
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

/// Thousands of frames share a few names.
#[derive(Default)]
struct Texts(HashSet<Arc<str>>);

impl Texts {
    fn share(&mut self, text: Option<&str>) -> Option<Arc<str>> {
        let text = text?;
        if !self.0.contains(text) {
            self.0.insert(text.into());
        }
        self.0.get(text).cloned()
    }
}
