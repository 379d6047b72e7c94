//! An ELF file that a watched process runs: its layout, unwind tables and code.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::time::SystemTime;

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use object::read::elf::Sym;
use object::{Architecture, Object, ObjectSection, ObjectSegment, ReadCache};
use stallscope_machine::Arch;
use stallscope_perf_data::Map;

use crate::held_file::HeldFile;
use crate::target;

/// Longer functions are machine-written; their samples are located but not decoded.
pub(crate) const LONGEST_FUNCTION: u64 = 1 << 20;

pub(crate) const GO_SECTIONS: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];

/// It is read with `pread`, not mapped, since the file may be truncated while we hold it.
pub(crate) type Elf<'data> = object::File<'data, &'data ReadCache<&'data File>>;

pub(crate) struct Binary {
    pub file: HeldFile,
    pub inode: u64,
    pub build_id: Vec<u8>,
    /// None for one whose code we cannot decode.
    pub arch: Option<Arch>,
    pub has_dwarf: bool,
    pub is_go: bool,
    /// Only a binary that no loader links has this kept.
    static_constants: Option<Section>,
    stamp: (u64, SystemTime),
    segments: Vec<Segment>,
    eh_frame: Option<Section>,
    eh_frame_hdr: Option<Section>,
}

struct Segment {
    address: u64,
    in_file: Range<u64>,
}

#[derive(Clone, Copy)]
struct Section {
    address: u64,
    offset: u64,
    size: u64,
}

pub(crate) struct UnwindTables {
    pub eh_frame: (Range<u64>, Arc<[u8]>),
    pub eh_frame_hdr: Option<(Range<u64>, Arc<[u8]>)>,
    /// Static executables often have no header to search, so their functions are listed here.
    listed_functions: Vec<Range<u64>>,
}

impl Binary {
    pub fn parse(file: File) -> Option<Self> {
        let cache = ReadCache::new(&file);
        let elf = Elf::parse(&cache).ok()?;
        let segments = elf.segments().filter(|segment| segment.permissions().executable()).map(|segment| {
            let (offset, size) = segment.file_range();
            Segment { address: segment.address(), in_file: offset..offset.saturating_add(size) }
        });
        let arch = match elf.architecture() {
            Architecture::X86_64 => Some(Arch::X86_64),
            Architecture::Aarch64 => Some(Arch::Arm64),
            _ => None,
        };
        let section = |name: &str| {
            let section = elf.section_by_name(name)?;
            section.file_range().map(|(offset, size)| Section { address: section.address(), offset, size })
        };
        let (segments, eh_frame, eh_frame_hdr) = (segments.collect(), section(".eh_frame"), section(".eh_frame_hdr"));
        let build_id = elf.build_id().ok().flatten().unwrap_or_default().to_vec();
        let has_dwarf = elf.has_debug_symbols();
        let is_go = GO_SECTIONS.iter().any(|name| elf.section_by_name(name).is_some());
        let static_constants = section(".rodata").filter(|_| section(".interp").is_none());
        let (stamp, inode) = (stamp(&file)?, file.metadata().ok()?.ino());
        Some(Self {
            build_id,
            arch,
            has_dwarf,
            is_go,
            static_constants,
            stamp,
            inode,
            segments,
            eh_frame,
            eh_frame_hdr,
            file: HeldFile::new(file),
        })
    }

    /// Whether the file was written in place since we opened it, or is no longer to be had.
    pub fn has_changed(&self) -> bool {
        self.file.open().and_then(|file| stamp(&file)) != Some(self.stamp)
    }

    /// What to add to a file offset in this mapped range to get the module's own address.
    pub fn offset_to_address(&self, mapped: Range<u64>) -> Option<u64> {
        let segment = self.segments.iter().find(|s| s.in_file.start < mapped.end && mapped.start < s.in_file.end)?;
        Some(segment.address.wrapping_sub(segment.in_file.start))
    }

    /// A debug file keeps the addresses of its code, but neither its bytes nor their offsets.
    pub fn first_page_of_absent_code(&self) -> Option<u64> {
        let [only] = &self.segments[..] else { return None };
        (only.in_file.end - only.in_file.start < 4096 && self.eh_frame.is_none()).then_some(only.address & !0xfff)
    }

    pub fn modified(&self) -> SystemTime {
        self.stamp.1
    }

    pub fn code(&self, addresses: Range<u64>) -> Option<Vec<u8>> {
        let offset = self.segments.iter().find_map(|segment| {
            let offset = segment.in_file.start.checked_add(addresses.start.checked_sub(segment.address)?)?;
            segment.in_file.contains(&offset).then_some(offset)
        })?;
        self.read(offset, addresses.end.checked_sub(addresses.start)?)
    }

    /// Returns the first address and the bytes of the code within `reach` of an address.
    pub fn code_around(&self, address: u64, reach: u64) -> Option<(u64, Vec<u8>)> {
        let mut all =
            self.segments.iter().map(|it| it.address..it.address.saturating_add(it.in_file.end - it.in_file.start));
        let segment = all.find(|segment| segment.contains(&address))?;
        let start = address.saturating_sub(reach).max(segment.start);
        Some((start, self.code(start..address.saturating_add(reach).min(segment.end))?))
    }

    /// Returns the first address and the bytes of the constants, and then of the code, of a statically linked program.
    pub fn static_image(&self) -> Option<[(u64, Vec<u8>); 2]> {
        let (constants, code) = (self.static_constants?, self.segments.first()?);
        Some([
            (constants.address, self.read(constants.offset, constants.size)?),
            self.code_around(code.address, u64::MAX)?,
        ])
    }

    /// Returns the address of each name that it exports, plus `bias`.
    pub fn exports<const N: usize>(&self, names: [&str; N], bias: u64) -> [Option<u64>; N] {
        let mut found = [None; N];
        let Some(file) = self.file.open() else { return found };
        let cache = ReadCache::new(&*file);
        let Ok(Elf::Elf64(elf)) = Elf::parse(&cache) else { return found };
        let strings = elf.section_by_name(".dynstr").and_then(|section| section.data().ok()).unwrap_or_default();
        for symbol in elf.elf_dynamic_symbol_table().iter().filter(|symbol| !symbol.is_undefined(elf.endian())) {
            let start = strings.get(symbol.st_name.get(elf.endian()) as usize..).unwrap_or_default();
            let is_it = |name: &&str| start.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(&[0]));
            if let Some(index) = names.iter().position(is_it) {
                found[index] = Some(symbol.st_value.get(elf.endian()).wrapping_add(bias));
            }
        }
        found
    }

    pub fn unwind_tables(&self) -> Option<UnwindTables> {
        let load = |section: Option<Section>| {
            let Section { address, offset, size } = section?;
            Some((address..address.checked_add(size)?, self.read(offset, size)?.into()))
        };
        let mut tables = UnwindTables {
            eh_frame: load(self.eh_frame.filter(|_| self.arch.is_some()))?,
            eh_frame_hdr: load(self.eh_frame_hdr),
            listed_functions: Vec::new(),
        };
        if tables.eh_frame_hdr.is_none() {
            tables.listed_functions = tables.list_functions();
        }
        Some(tables)
    }

    fn read(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        if offset.checked_add(size)? > self.stamp.0 || self.has_changed() {
            return None;
        }
        let mut bytes = vec![0; size as usize];
        self.file.open()?.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }
}

fn stamp(file: &File) -> Option<(u64, SystemTime)> {
    let metadata = file.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

impl UnwindTables {
    /// The bounds of the function that holds `address`. Unlike symbols, these survive stripping.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let Some((header_range, header)) = &self.eh_frame_hdr else {
            let after = self.listed_functions.partition_point(|function| function.start <= address);
            return self.listed_functions[..after].last().filter(|function| function.contains(&address)).cloned();
        };
        let bases = self.bases().set_eh_frame_hdr(header_range.start);
        let header = EhFrameHdr::new(header, LittleEndian).parse(&bases, 8).ok()?;
        let frames = EhFrame::new(&self.eh_frame.1, LittleEndian);
        let entry = header.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset).ok()?;
        Some(entry.initial_address()..entry.end_address())
    }

    fn bases(&self) -> BaseAddresses {
        BaseAddresses::default().set_eh_frame(self.eh_frame.0.start)
    }

    fn list_functions(&self) -> Vec<Range<u64>> {
        let (frames, bases) = (EhFrame::new(&self.eh_frame.1, LittleEndian), self.bases());
        let mut entries = frames.entries(&bases);
        let mut functions = Vec::new();
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry {
                functions.extend(
                    partial.parse(EhFrame::cie_from_offset).map(|entry| entry.initial_address()..entry.end_address()),
                );
            }
        }
        functions.sort_by_key(|function| function.start);
        functions
    }
}

/// Returns where a mapped file's exported symbols lie in its process. `map` is a mapping of its code.
pub fn exports_of<const N: usize>(pid: u32, map: &Map, names: [&str; N]) -> Option<[Option<u64>; N]> {
    let binary = Binary::parse(target::open(map, pid, SystemTime::now())?)?;
    let to_address = binary.offset_to_address(map.file_offset..map.file_offset.saturating_add(map.end - map.start))?;
    Some(binary.exports(names, map.start.wrapping_sub(map.file_offset).wrapping_sub(to_address)))
}

/// Those of the names that an executable imports or defines.
pub fn linked_among<'a>(executable: &File, names: &[&'a str]) -> Vec<&'a str> {
    let cache = ReadCache::new(executable);
    let Ok(Elf::Elf64(elf)) = Elf::parse(&cache) else { return Vec::new() };
    let mut found = Vec::new();
    for (table, strings) in [(elf.elf_dynamic_symbol_table(), ".dynstr"), (elf.elf_symbol_table(), ".strtab")] {
        // One read of all the names is far quicker than one for each.
        let strings = elf.section_by_name(strings).and_then(|section| section.data().ok()).unwrap_or_default();
        for symbol in table.iter() {
            let start = strings.get(symbol.st_name.get(elf.endian()) as usize..).unwrap_or_default();
            found.extend(
                names.iter().filter(|name| start.strip_prefix(name.as_bytes()).is_some_and(|it| it.starts_with(&[0]))),
            );
        }
    }
    found
}
