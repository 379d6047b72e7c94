//! What the modules of language runtimes add to a stack: an interpreter's evaluators, Go's frames, the insides of a stripped C
//! library, and the frames of scripts.

use std::ops::Range;

use object::ReadCache;
use stallscope_disasm::{FrameLayout, layout_at};
use stallscope_evidence::{Frame, Gap, Module, ModuleId, SourceFrame, Unread};
use stallscope_machine::Arch;
use stallscope_runtimes::{CPYTHON, is_among, runtime_of};

use super::{Kind, Library};
use crate::binary::Elf;
use crate::scripts::{Digests, Part};
use crate::symbols::allocator::{self, Text};
use crate::symbols::{GoTable, Namer, SymbolTable};

/// Code that is made up as a program runs has no end of new lines. Further ones share a frame without a name.
const MOST_SCRIPT_FRAMES: usize = 200_000;

/// An interpreter is looked for by its file's name. One that is linked into a program shows only in the samples.
pub(super) fn note_of_embedded(modules: &[Module]) -> Option<Gap> {
    let others = modules.iter().filter(|module| !CPYTHON.owns(module.file_name()));
    let mut functions = others.flat_map(|it| it.source.values().flatten()).filter_map(|it| it.function.as_deref());
    functions
        .any(|function| is_among(function, CPYTHON.evaluators))
        .then(|| Gap::UnreadFrames { runtime: CPYTHON.name.into(), why: Unread::Embedded })
}

impl Library {
    pub(crate) fn part_of(&self, frame: Frame) -> Part {
        let entry = &self.entries[frame.module.index()];
        match entry.evaluators.get_or_init(|| self.find_evaluators(frame.module)) {
            Some(evaluators) if evaluators.iter().any(|it| it.contains(&frame.address)) => Part::Evaluator,
            Some(_) => Part::Plumbing,
            None if entry.module.generated => Part::Plumbing,
            None => Part::Outside,
        }
    }

    fn find_evaluators(&self, id: ModuleId) -> Option<Vec<Range<u64>>> {
        let runtime = runtime_of(&self.entries[id.index()].module.path).filter(|it| !it.evaluators.is_empty())?;
        let symbols = self.namer_from(id, None).symbols;
        Some(symbols.functions().filter(|it| is_among(it.name, runtime.evaluators)).map(|it| it.addresses).collect())
    }

    pub(super) fn insides_of_allocator(&self, id: ModuleId, namer: &Namer) -> Option<SymbolTable> {
        let binary = self.binary(id).filter(|it| !it.is_go)?;
        let (arch, function_at) = (binary.arch?, &|address| self.unwind_tables(id)?.function_at(address));
        if let Some(malloc) = namer.symbols.functions().find(|it| it.name == "malloc") {
            let (start, bytes) = binary.code_around(malloc.addresses.start, 4 << 20)?;
            return Some(allocator::insides(&namer.symbols, &Text { arch, start, bytes: &bytes, function_at }));
        }
        (arch == Arch::X86_64 && namer.symbols.functions().next().is_none()).then_some(())?;
        let [(first_constant, constants), (start, bytes)] = binary.static_image()?;
        Some(allocator::linked_in(first_constant, &constants, &Text { arch, start, bytes: &bytes, function_at }))
    }

    /// musl and much assembly have neither unwind tables nor frame pointers. `next` is the instruction after the frame's own.
    pub(crate) fn layout_without_tables(&self, frame: Frame, next: u64) -> Option<FrameLayout> {
        let binary = self.binary(frame.module).filter(|it| it.arch == Some(Arch::X86_64) && !it.is_go)?;
        self.unwind_tables(frame.module).and_then(|it| it.function_at(frame.address)).is_none().then_some(())?;
        // A virtual machine's stubs do keep frame pointers, and do not always return as they were called.
        runtime_of(&self.entries[frame.module.index()].module.path)
            .is_none_or(|it| !it.runs_programs())
            .then_some(())?;
        let (start, bytes) = binary.code_around(next, 32 << 10)?;
        layout_at(&bytes, start, next)
    }

    pub(crate) fn go_table(&self, id: ModuleId) -> Option<&GoTable> {
        let read =
            || GoTable::of(&Elf::parse(&ReadCache::new(&*self.binary(id).filter(|it| it.is_go)?.file.open()?)).ok()?);
        self.entries[id.index()].go.get_or_init(read).as_ref()
    }

    pub(crate) fn script_frame(&mut self, source: &SourceFrame) -> Frame {
        let module = self.scripts.unwrap_or_else(|| {
            self.push(Module { path: Module::SCRIPT.into(), ..Module::default() }, Kind::Unknown, 0, 0)
        });
        self.scripts = Some(module);
        let (own, key) = (&mut self.entries[module.index()].module, (source.function.clone(), source.file.clone()));
        if own.source.len() >= MOST_SCRIPT_FRAMES && !self.script_functions.contains(&key) {
            return Frame { module, address: u64::MAX };
        }
        let line = source.line.map(u64::from).filter(|&line| line < Module::SCRIPT_FUNCTION_SPAN);
        let address =
            self.script_functions.insert_full(key).0 as u64 * Module::SCRIPT_FUNCTION_SPAN + line.unwrap_or(0);
        own.source
            .entry(address)
            .or_insert_with(|| vec![SourceFrame { line: line.and(source.line), ..source.clone() }]);
        Frame { module, address }
    }

    pub(crate) fn set_script_digests(&mut self, digests: impl FnOnce(&Module) -> Digests) {
        if let Some(module) = self.scripts.map(|id| &mut self.entries[id.index()].module) {
            module.digests = digests(module);
        }
    }
}
