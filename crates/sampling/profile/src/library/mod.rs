//! The files behind a recording's modules. A live run opens each when it is mapped. For a file of samples they are
//! found afterwards, perhaps on another machine.

mod debuginfod;
mod finding;
mod keeper;
pub mod kernel;
mod listing;
mod naming;
mod privacy;
mod recording;
mod runtimes;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use indexmap::IndexSet;
use stallscope_evidence::{Gap, Module, ModuleId};
use stallscope_perf_data::{Map, Mode};

use crate::binary::{Binary, UnwindTables};
use crate::symbols::perf_map::LiveMap;
use crate::symbols::{GoTable, SymbolTable};
use crate::target::{self, Roots};

pub use debuginfod::Debuginfod;
pub(crate) use debuginfod::Servers;
pub use keeper::Keeper;
pub(crate) use recording::MOST_CODE_BYTES;

pub use privacy::Audience;
pub(crate) use privacy::is_readable_by_all;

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
    kernel: OnceLock<Result<KernelSymbols, String>>,
    /// This module has the frames that were read from runtimes.
    pub(crate) scripts: Option<ModuleId>,
    script_functions: IndexSet<ScriptFunction>,
}

/// These are its name and its file.
type ScriptFunction = (Option<Arc<str>>, Option<Arc<str>>);

pub(crate) struct Entry {
    pub module: Module,
    pub kind: Kind,
    /// The first process that mapped it.
    pid: u32,
    inode: u64,
    binary: OnceLock<Result<Binary, Missing>>,
    tables: OnceLock<Option<UnwindTables>>,
    /// Only an interpreter has this list.
    evaluators: OnceLock<Option<Vec<Range<u64>>>>,
    go: OnceLock<Option<GoTable>>,
    refused_map: OnceLock<Gap>,
    /// Whether a perf map named its code, once that was tried.
    has_map: OnceLock<bool>,
    /// This is set if the module was seen while its process ran.
    live: Option<Live>,
}

/// What must be held from the moment of a mapping, since the process may be gone when its code is named.
struct Live {
    /// The process's root folder has its debug files.
    root: Option<Arc<File>>,
    /// A compiler may list the names of its generated code there.
    perf_map: Option<LiveMap>,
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
            library.push(
                module.clone(),
                if module.generated || module.is_script() { Kind::Unknown } else { Kind::File },
                0,
                0,
            );
        }
        library
    }

    pub(crate) fn empty(search: Search, provenance: Provenance) -> Self {
        let (servers, (entries, known, anchor, kernel, scripts, script_functions)) =
            (Servers::new(&search.debuginfod), Default::default());
        Self { search, servers, provenance, entries, known, anchor, kernel, scripts, script_functions }
    }

    fn push(&mut self, module: Module, kind: Kind, pid: u32, inode: u64) -> ModuleId {
        self.entries.push(Entry {
            module,
            kind,
            pid,
            inode,
            binary: OnceLock::new(),
            tables: OnceLock::new(),
            evaluators: OnceLock::new(),
            go: OnceLock::new(),
            refused_map: OnceLock::new(),
            has_map: OnceLock::new(),
            live: None,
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
        let (path, identity) = identify(pid, map);
        let listed = self.provenance.build_ids.get(&path).filter(|_| map.build_id.is_empty());
        let build_id = listed.unwrap_or(&map.build_id).clone();
        let key = (path.clone(), build_id.clone(), identity);
        let id = self.known.get(&key).copied().unwrap_or_else(|| {
            self.push(Module { path, generated, build_id, ..Module::default() }, kind, pid, map.inode)
        });
        self.known.insert(key, id);
        id
    }

    /// Adds a mapping of a running process, and opens its file at once. Nothing older than `since` is a perf map of it.
    pub(crate) fn add_live(&mut self, pid: u32, map: &Map, roots: &mut Roots, since: SystemTime) -> ModuleId {
        let (path, identity) = identify(pid, map);
        let key = (path.clone(), Vec::new(), identity);
        let is_same = |id: &&ModuleId| !self.binary(**id).is_some_and(Binary::has_changed);
        if let Some(&id) = self.known.get(&key).filter(is_same) {
            return id;
        }
        let generated = target::is_generated(map);
        let file = match () {
            () if generated => None,
            () if map.path == target::VDSO => target::copy_of_vdso(pid, map),
            () => target::open(map, pid, since),
        };
        let binary = file.and_then(Binary::parse);
        let build_id = binary.as_ref().map(|binary| binary.build_id.clone()).unwrap_or_default();
        let module = Module { path, generated, build_id, ..Module::default() };
        let id = self.push(module, if generated { Kind::Generated } else { Kind::File }, pid, map.inode);
        let root = binary.as_ref().and_then(|_| roots.of(pid));
        let entry = &mut self.entries[id.index()];
        entry.live = Some(Live { root, perf_map: generated.then(|| LiveMap::of(pid, roots, since)) });
        entry.binary = binary.ok_or(Missing::Absent).into();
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
}

/// Returns a mapping's path, and what tells its module from others of that path: the inode, or for generated code the process.
fn identify(pid: u32, map: &Map) -> (String, u64) {
    match target::is_generated(map) {
        true => (Module::GENERATED.into(), pid.into()),
        false => (map.path.trim_end_matches(" (deleted)").into(), map.inode),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Absent,
    /// A file of that name is there, but has another build ID.
    OtherBuild,
    /// The recording has no build ID for it, and the file of that name may well be another.
    Unproven,
}

struct KernelSymbols {
    pub table: Arc<SymbolTable>,
    /// Whether they are from another boot, in which loadable modules lay elsewhere.
    pub has_moved: bool,
}
