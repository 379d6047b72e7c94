//! The executables, libraries and generated code seen so far, each opened once.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::time::SystemTime;

use stallscope_evidence::{Code, Frame, Mapping, Module, ModuleId};
use stallscope_machine::Arch;
use stallscope_perf_data::Map;

use crate::binary::{Binary, UnwindTables};
use crate::symbols::perf_map::LiveMap;
use crate::target::{self, Roots};
use crate::unwind::Unwinder;

/// Longer functions are machine-written; their samples are located but not decoded.
pub(crate) const LONGEST_FUNCTION: u64 = 1 << 20;
pub(crate) const MOST_CODE_BYTES: usize = 16 << 20;
const GENERATED_PAGE: u64 = 4096;

pub(crate) struct Modules {
    pub entries: Vec<Entry>,
    pub unwinder: Unwinder,
    by_file: HashMap<(u64, String), ModuleId>,
    code_bytes: usize,
    page_samples: HashMap<(ModuleId, u64), u64>,
    since: SystemTime,
    roots: Roots,
}

pub(crate) struct Entry {
    pub module: Module,
    pub binary: Option<Binary>,
    /// The root folder of the process that mapped it, where its debug files are.
    pub root: Option<Arc<File>>,
    /// For generated code, where its compiler may list its names.
    pub perf_map: Option<LiveMap>,
    /// Loaded when a sample first passes through the module.
    tables: Option<Option<UnwindTables>>,
}

impl Modules {
    pub fn new(arch: Arch) -> Self {
        let unwinder = Unwinder::new(arch);
        Self {
            entries: Vec::new(),
            unwinder,
            by_file: HashMap::new(),
            code_bytes: 0,
            page_samples: HashMap::new(),
            since: SystemTime::now(),
            roots: Roots::default(),
        }
    }

    pub fn map(&mut self, pid: u32, entry: &Map) -> Mapping {
        let generated = target::is_generated(entry);
        let path = if generated { Module::GENERATED } else { entry.path.trim_end_matches(" (deleted)") };
        let key = (if generated { pid.into() } else { entry.inode }, path.to_owned());
        let known = self
            .by_file
            .get(&key)
            .filter(|id| !self.entries[id.index()].binary.as_ref().is_some_and(Binary::has_changed));
        let module = known.copied().unwrap_or_else(|| {
            let file = match () {
                () if generated => None,
                () if entry.path == target::VDSO => target::copy_of_vdso(pid, entry),
                () => target::open(entry, pid, self.since),
            };
            let binary = file.and_then(Binary::parse);
            let build_id = binary.as_ref().map(|binary| binary.build_id.clone()).unwrap_or_default();
            let module = Module { path: path.to_owned(), generated, build_id, ..Module::default() };
            let root = binary.as_ref().and_then(|_| self.roots.of(pid));
            let perf_map = generated.then(|| LiveMap::of(pid, &mut self.roots, self.since));
            self.entries.push(Entry { module, binary, root, perf_map, tables: None });
            ModuleId::new(self.entries.len() - 1)
        });
        self.by_file.insert(key, module);

        let in_file = entry.file_offset..entry.file_offset.saturating_add(entry.end - entry.start);
        let to_address =
            self.entries[module.index()].binary.as_ref().and_then(|binary| binary.offset_to_address(in_file));
        let first_address =
            if generated { entry.start } else { entry.file_offset.wrapping_add(to_address.unwrap_or(0)) };
        let bias = entry.start.wrapping_sub(first_address);
        Mapping { start: entry.start, end: entry.end, file_offset: entry.file_offset, module, bias }
    }

    pub fn load_unwind_tables(&mut self, id: ModuleId) -> Option<&UnwindTables> {
        let Entry { tables, binary, .. } = &mut self.entries[id.index()];
        let load = || binary.as_ref()?.unwind_tables().inspect(|tables| self.unwinder.add(id, tables));
        tables.get_or_insert_with(load).as_ref()
    }

    /// Keeps the code around a sample now, since the file or the process may be gone later.
    pub fn keep_code(&mut self, pid: u32, frame: Frame) {
        let (module, page) =
            (&self.entries[frame.module.index()].module, frame.address / GENERATED_PAGE * GENERATED_PAGE);
        let is_due = match module.code_at(frame.address) {
            None => self.code_bytes <= MOST_CODE_BYTES,
            // A compiler goes on writing to a page, so it is read again whenever its samples have doubled.
            Some(_) if module.generated => self
                .page_samples
                .entry((frame.module, page))
                .and_modify(|count| *count += 1)
                .or_insert(1)
                .is_power_of_two(),
            Some(_) => false,
        };
        if !is_due {
            return;
        }
        let (start, bytes) = if module.generated {
            (page, Some(target::read_memory(pid, page, GENERATED_PAGE as usize)))
        } else {
            let function = self.load_unwind_tables(frame.module).and_then(|tables| tables.function_at(frame.address));
            let Some(function) = function.filter(|function| function.end - function.start <= LONGEST_FUNCTION) else {
                return;
            };
            (
                function.start,
                self.entries[frame.module.index()].binary.as_ref().and_then(|binary| binary.code(function)),
            )
        };
        if let Some(bytes) = bytes.filter(|bytes| !bytes.is_empty()) {
            self.code_bytes += bytes.len();
            let earlier = self.entries[frame.module.index()].module.code.insert(start, Code(bytes));
            self.code_bytes -= earlier.map_or(0, |Code(bytes)| bytes.len());
        }
    }
}
