//! The files behind a recording's modules, found after the run and perhaps on another machine.

mod debuginfod;
mod finding;
mod hints;
mod keeper;
pub mod kernel;
mod listing;
mod naming;
mod privacy;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

pub use debuginfod::Debuginfod;
pub(crate) use debuginfod::Servers;
pub(crate) use finding::has_build_id;
pub use keeper::Keeper;
pub(crate) use naming::hints_for;
pub use privacy::Audience;
use stallscope_evidence::{Module, ModuleId};
use stallscope_perf_data::{Map, Mode};

use crate::binary::{Binary, UnwindTables};
use crate::symbols::SymbolTable;
use crate::symbols::perf_map::Distrust;
use crate::target;
use finding::Missing;

/// Where to look besides the usual places.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// A folder that stands for the recorded machine's root.
    pub symfs: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub debuginfod: Debuginfod,
}

/// What a recording says of its origin, for trusting files that have no build ID.
#[derive(Default)]
pub(crate) struct Provenance {
    pub is_other_host: bool,
    pub kernel_release: Option<String>,
    pub written: Option<SystemTime>,
    /// The user who owns the recording.
    pub owner: Option<u32>,
    /// On the recording's clock, its last sample and the start of each process that began during it.
    pub end_ns: u64,
    pub starts_ns: HashMap<u32, u64>,
    pub build_ids: HashMap<String, Vec<u8>>,
    /// The perf maps that were saved with it, by process.
    pub perf_maps: BTreeMap<u32, String>,
}

pub struct Library {
    search: Search,
    servers: Servers,
    pub(crate) provenance: Provenance,
    pub(crate) entries: Vec<Entry>,
    known: HashMap<(String, Vec<u8>, u64), ModuleId>,
    /// A symbol of the kernel, and its address when the recording was made.
    anchor: Option<(String, u64)>,
    kernel: OnceLock<Result<kernel::Symbols, String>>,
}

pub(crate) struct Entry {
    pub module: Module,
    pub kind: Kind,
    /// The first process that mapped it.
    pid: u32,
    inode: u64,
    binary: OnceLock<Result<Binary, Missing>>,
    tables: OnceLock<Option<UnwindTables>>,
    refused_map: OnceLock<Distrust>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    File,
    Generated,
    Kernel,
    Unknown,
}

impl Library {
    pub(crate) const UNKNOWN: ModuleId = ModuleId::new(0);
    pub(crate) const KERNEL: ModuleId = ModuleId::new(1);

    pub(crate) fn new(search: Search, provenance: Provenance) -> Self {
        let mut library = Self::empty(search, provenance);
        library.push(Module { path: Module::UNKNOWN.into(), ..Module::default() }, Kind::Unknown, 0, 0);
        let build_id = library.provenance.build_ids.get(Module::KERNEL).cloned().unwrap_or_default();
        library.push(Module { path: Module::KERNEL.into(), build_id, ..Module::default() }, Kind::Kernel, 0, 0);
        library
    }

    /// For modules that `diagnose` saw, under the same identifiers. `written` is when it saw them.
    pub fn of_modules(modules: &[Module], written: Option<SystemTime>, search: Search) -> Self {
        let mut library = Self::empty(search, Provenance { written, ..Provenance::default() });
        for module in modules {
            library.push(module.clone(), if module.generated { Kind::Unknown } else { Kind::File }, 0, 0);
        }
        library
    }

    fn empty(search: Search, provenance: Provenance) -> Self {
        let (servers, (entries, known, anchor, kernel)) = (Servers::new(&search.debuginfod), Default::default());
        Self { search, servers, provenance, entries, known, anchor, kernel }
    }

    fn push(&mut self, module: Module, kind: Kind, pid: u32, inode: u64) -> ModuleId {
        self.entries.push(Entry {
            module,
            kind,
            pid,
            inode,
            binary: OnceLock::new(),
            tables: OnceLock::new(),
            refused_map: OnceLock::new(),
        });
        ModuleId::new(self.entries.len() - 1)
    }

    pub(crate) fn add(&mut self, pid: u32, map: &Map) -> ModuleId {
        let kind = match map.mode {
            Mode::Kernel => Kind::Kernel,
            _ if target::is_generated(map) => Kind::Generated,
            _ => Kind::File,
        };
        if let Some(symbol) = map.path.strip_prefix(Module::KERNEL).filter(|_| kind == Kind::Kernel) {
            self.anchor = (!symbol.is_empty() && map.file_offset != 0).then(|| (symbol.into(), map.file_offset));
            return Self::KERNEL;
        }
        let generated = kind == Kind::Generated;
        let path = if generated { Module::GENERATED } else { map.path.trim_end_matches(" (deleted)") };
        let listed = self.provenance.build_ids.get(path).filter(|_| map.build_id.is_empty());
        let build_id = listed.unwrap_or(&map.build_id).clone();
        let key = (path.to_owned(), build_id.clone(), if generated { pid.into() } else { map.inode });
        let id = self.known.get(&key).copied().unwrap_or_else(|| {
            self.push(Module { path: path.into(), generated, build_id, ..Module::default() }, kind, pid, map.inode)
        });
        self.known.insert(key, id);
        id
    }

    pub(crate) fn path_as_perf_has_it(&self, id: ModuleId) -> String {
        let Entry { module, pid, .. } = &self.entries[id.index()];
        if module.generated { format!("/tmp/perf-{pid}.map") } else { module.path.clone() }
    }

    pub(crate) fn binary(&self, id: ModuleId) -> Option<&Binary> {
        let entry = self.entries.get(id.index()).filter(|entry| entry.kind == Kind::File)?;
        entry.binary.get_or_init(|| self.find_binary(entry)).as_ref().ok()
    }

    pub(crate) fn unwind_tables(&self, id: ModuleId) -> Option<&UnwindTables> {
        self.entries[id.index()].tables.get_or_init(|| self.binary(id)?.unwind_tables()).as_ref()
    }

    /// A mapped address less this is the module's own. Without its file, offsets in the file serve.
    pub(crate) fn bias(&self, id: ModuleId, start: u64, end: u64, file_offset: u64) -> u64 {
        let entry = &self.entries[id.index()];
        // An older perf gives the vDSO's address for its offset.
        let file_offset = if entry.module.path == target::VDSO { 0 } else { file_offset };
        let first_address = self.binary(id).and_then(|binary| {
            let to_address = || binary.offset_to_address(file_offset..file_offset.saturating_add(end - start));
            binary.first_page_of_absent_code().or_else(|| Some(file_offset.wrapping_add(to_address()?)))
        });
        if entry.kind == Kind::File { start.wrapping_sub(first_address.unwrap_or(file_offset)) } else { 0 }
    }

    /// Whether `id` is loaded at the addresses that the table has.
    fn kernel_symbols(&self, id: ModuleId) -> Option<Arc<SymbolTable>> {
        let symbols = self.kernel.get_or_init(|| kernel::read(self)).as_ref().ok()?;
        (id == Self::KERNEL || !symbols.has_moved).then(|| Arc::clone(&symbols.table))
    }
}
