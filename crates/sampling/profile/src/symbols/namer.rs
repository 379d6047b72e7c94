//! Names the addresses of one module.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use addr2line::Loader;
use object::{Object, ObjectSection, ReadCache};
use stallscope_evidence::SourceFrame;

use super::debug_file::DebugFiles;
use super::go::GoTable;
use super::names::{self, Name};
use super::stubs;
use super::table::{Symbol, SymbolTable};
use crate::binary::{Binary, Elf};

const MOST_INLINED: usize = 64;

#[derive(Default)]
pub(crate) struct Namer {
    pub symbols: Arc<SymbolTable>,
    stubs: SymbolTable,
    /// These go by the name of the function that jumps to them.
    pub insides: SymbolTable,
    /// Whether names are as people wrote them, as in a JIT compiler's map.
    is_plain: bool,
    /// The binary, if the DWARF is its own.
    own_dwarf: Option<Arc<File>>,
    debug_files: DebugFiles,
    go: Option<GoTable>,
    dwarf: OnceCell<Option<Loader>>,
    /// These go by the start of their symbol. Demangling costs far more than finding the symbol.
    demangled: RefCell<foldhash::HashMap<u64, Name>>,
}

impl Namer {
    pub fn of_binary(binary: &Binary, debug_files: DebugFiles) -> Self {
        let Some(file) = binary.file.open() else { return Self::default() };
        let (symbols, go) = read_symbols(&file, debug_files.separate.as_ref()).unwrap_or_default();
        let own_dwarf = binary.has_dwarf.then(|| Arc::clone(&file));
        Self { symbols: symbols.into(), own_dwarf, debug_files, go, ..Self::default() }
    }

    pub fn with_stubs(self, binary: &Binary) -> Self {
        let read = |file: Arc<File>| Elf::parse(&ReadCache::new(&*file)).ok().map(|elf| stubs::read(&elf));
        Self { stubs: binary.file.open().and_then(read).unwrap_or_default(), ..self }
    }

    pub fn of_list(symbols: Arc<SymbolTable>, is_plain: bool) -> Self {
        Self { symbols, is_plain, ..Self::default() }
    }

    pub fn function_at(&self, address: u64) -> Option<Symbol<'_>> {
        self.symbols.function_at(address).or_else(|| self.stubs.function_at(address))
    }

    /// The name as perf prints it, with the suffixes of clones and outlined regions.
    pub fn symbol_at(&self, address: u64) -> Option<(String, u64)> {
        let Symbol { name, addresses } = self.function_at(address)?;
        let is_mangled =
            name.starts_with("_Z") || name.starts_with("_R") || self.symbols.function_at(address).is_none();
        let name = if is_mangled { self.name_at(address)?.function? } else { name.to_owned() };
        Some((name, addresses.start))
    }

    fn name_at(&self, address: u64) -> Option<Name> {
        let written = |symbol: Symbol| match self.is_plain {
            true => Name { function: Some(symbol.name.into()), outlined: false },
            false => {
                let demangle = || names::demangle(symbol.name, self.symbols.has_fortran);
                self.demangled.borrow_mut().entry(symbol.addresses.start).or_insert_with(demangle).clone()
            }
        };
        self.symbols.function_at(address).or_else(|| self.insides.function_at(address)).map(written).or_else(|| {
            let callee = written(self.stubs.function_at(address)?).function?;
            Some(Name { function: Some(callee + "@plt"), outlined: false })
        })
    }

    /// Innermost first. DWARF knows inlined calls and lines; the symbol knows OpenMP outlining.
    pub fn source_frames(&self, address: u64, with_lines: bool, texts: &mut Texts) -> Vec<SourceFrame> {
        let file = self.own_dwarf.as_deref().or(self.debug_files.separate.as_ref());
        let load = || self.dwarf.get_or_init(|| self.debug_files.load(file?)).as_ref();
        let mut frames = Vec::new();
        let mut inlined = with_lines.then(load).flatten().and_then(|dwarf| dwarf.find_frames(address).ok());
        while let Some(Ok(Some(frame))) = inlined.as_mut().map(|inlined| inlined.next()) {
            let raw = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let name = raw.map(|raw| names::demangle(&raw, self.symbols.has_fortran)).unwrap_or_default();
            let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            let (function, file) = (texts.share(name.function.as_deref()), texts.share(file));
            frames.push(SourceFrame { function, file, line: line.filter(|&line| line > 0), outlined: name.outlined });
        }
        let mut in_go = self.go.as_ref().filter(|_| with_lines).zip(Some(address));
        while let Some((go, address)) = in_go.filter(|_| frames.len() < MOST_INLINED) {
            let ((file, line), (function, call)) = (go.line_at(address).unzip(), go.inlined_at(address).unzip());
            frames.extend(file.map(|file| SourceFrame {
                function: texts.share(function),
                file: texts.share(Some(file)),
                line,
                outlined: false,
            }));
            in_go = call.map(|call| (go, call));
        }
        let scripted =
            self.symbols.function_at(address).filter(|_| self.is_plain).and_then(|it| names::of_script(it.name));
        if let Some((function, file, line)) = scripted {
            frames.push(SourceFrame {
                function: texts.share(Some(function)),
                file: texts.share(Some(file)),
                line,
                outlined: false,
            });
        }
        if frames.last().is_none_or(|outermost| outermost.function.is_none())
            && let Some(name) = self.name_at(address)
        {
            let outermost = frames.pop().unwrap_or_default();
            let (function, outlined) = (texts.share(name.function.as_deref()), outermost.outlined || name.outlined);
            frames.push(SourceFrame { function, outlined, ..outermost });
        }
        frames
    }

    /// The same, but the outermost function has its symbol's name, which does not depend on `with_lines`.
    pub fn frames_under_symbol(&self, address: u64, with_lines: bool, texts: &mut Texts) -> Vec<SourceFrame> {
        let mut frames = self.source_frames(address, with_lines, texts);
        if let Some((outermost, name)) =
            frames.last_mut().filter(|_| with_lines || self.is_plain).zip(self.name_at(address))
        {
            (outermost.function, outermost.outlined) = (texts.share(name.function.as_deref()), name.outlined);
        }
        frames
    }
}

/// Also returns Go's table, for a binary that has no DWARF to give its lines.
fn read_symbols(binary: &File, separate: Option<&File>) -> Option<(SymbolTable, Option<GoTable>)> {
    let cache = ReadCache::new(binary);
    let elf = Elf::parse(&cache).ok()?;
    let packed = separate.is_none().then(|| unpack_mini_debug_info(&elf)).flatten();
    let debug_cache = separate.or(packed.as_ref()).map(ReadCache::new);
    let debug_elf = debug_cache.as_ref().and_then(|cache| Elf::parse(cache).ok());
    let mut symbols = SymbolTable::read([Some(&elf), debug_elf.as_ref()].into_iter().flatten());
    let go = (!elf.has_debug_symbols() && separate.is_none()).then(|| GoTable::of(&elf)).flatten();
    if let Some(go) = go.as_ref().filter(|_| elf.symbol_table().is_none()) {
        go.functions().for_each(|(addresses, name)| symbols.add_function(addresses, name));
        symbols.prefer_public_names();
    }
    Some((symbols, go))
}

/// Fedora and its kin keep the names of a stripped binary's local functions in a small ELF file, packed inside it.
fn unpack_mini_debug_info(elf: &Elf) -> Option<File> {
    const LARGEST: usize = 256 << 20;
    let mut packed = elf.section_by_name(".gnu_debugdata")?.data().ok()?;
    // Only the pages that get written are ever allocated.
    let mut unpacked = std::io::Cursor::new(vec![0; LARGEST].into_boxed_slice());
    lzma_rs::xz_decompress(&mut packed, &mut unpacked).ok()?;
    let length = unpacked.stream_position().ok()? as usize;
    crate::target::file_in_memory(&unpacked.get_ref()[..length])
}

/// Thousands of frames share a few names.
#[derive(Default)]
pub(crate) struct Texts(HashSet<Arc<str>>);

impl Texts {
    fn share(&mut self, text: Option<&str>) -> Option<Arc<str>> {
        let text = text?;
        if !self.0.contains(text) {
            self.0.insert(text.into());
        }
        self.0.get(text).cloned()
    }
}
