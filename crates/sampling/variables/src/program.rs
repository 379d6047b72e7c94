//! The debug information of one binary, and the unit that has an address or an entry.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{DebugInfoOffset, Dwarf, Reader, Section, Unit};
use object::{CompressionFormat, Object, ObjectSection, ReadCache};

use crate::paged::{Allowance, Paged, full_allowance};

pub struct Program {
    file: Arc<File>,
    pub(crate) dwarf: Dwarf<Paged>,
    /// These two have the start of the unit for each range of code.
    listed: OnceCell<Vec<(Range<u64>, usize)>>,
    scanned: OnceCell<Vec<(Range<u64>, usize)>>,
    starts: OnceCell<Vec<usize>>,
    units: RefCell<HashMap<usize, Option<Rc<Unit<Paged>>>>>,
}

/// Returns the address and the bytes of each section that `read` asks for by name.
pub(crate) fn with_sections<T>(
    file: &Arc<File>,
    allowance: &Allowance,
    read: impl FnOnce(&dyn Fn(&str) -> Option<(u64, Paged)>) -> T,
) -> Option<T> {
    let (cache, length) = (ReadCache::new(&**file), file.metadata().ok()?.len());
    let elf = object::File::parse(&cache).ok()?;
    Some(read(&|name| {
        let section = elf.section_by_name(name)?;
        let range = section.compressed_file_range().ok()?;
        let end = range.offset.checked_add(range.compressed_size).filter(|&end| end <= length)?;
        if range.format == CompressionFormat::None {
            return Some((section.address(), Paged::in_file(file, range.offset..end, allowance)));
        }
        allowance.set(allowance.get().checked_sub(range.uncompressed_size as usize)?);
        Some((section.address(), Paged::of(section.uncompressed_data().ok()?.into_owned())))
    }))
}

impl Program {
    pub fn open(file: &Arc<File>) -> Option<Self> {
        Self::open_within(file, &full_allowance())
    }

    pub(crate) fn open_within(file: &Arc<File>, allowance: &Allowance) -> Option<Self> {
        let dwarf = with_sections(file, allowance, |section| {
            Dwarf::load(|id| Ok::<_, ()>(section(id.name()).map(|(_, bytes)| bytes).unwrap_or_default())).ok()
        })??;
        let ((listed, scanned, starts, units), file) = (Default::default(), Arc::clone(file));
        (!dwarf.debug_info.reader().is_empty()).then_some(Self { file, dwarf, listed, scanned, starts, units })
    }

    /// Returns what the compiler of the code at an address recorded of itself and its flags.
    pub fn producer_at(&self, address: u64) -> Option<String> {
        let unit = self.unit_of_code(address)?;
        let producer = unit.entry(unit.header.root_offset()).ok()?.attr_value(gimli::DW_AT_producer)?;
        Some(self.dwarf.attr_string(&unit, producer).ok()?.to_string_lossy().ok()?.into_owned())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.dwarf.debug_info.reader().len()
    }

    pub(crate) fn unit_of_code(&self, address: u64) -> Option<Rc<Unit<Paged>>> {
        let among = |all: &[(Range<u64>, usize)]| {
            let before = all[..all.partition_point(|(range, _)| range.start <= address)].last();
            before.filter(|(range, _)| range.contains(&address)).map(|(_, unit)| *unit)
        };
        let start = among(self.listed.get_or_init(|| in_order(self.list())))
            .or_else(|| among(self.scanned.get_or_init(|| in_order(self.scan()))));
        self.unit(start?)
    }

    /// `offset` counts from the start of all units.
    pub(crate) fn unit_of_entry(&self, offset: usize) -> Option<Rc<Unit<Paged>>> {
        self.unit(*self.starts()[..self.starts().partition_point(|&start| start <= offset)].last()?)
    }

    pub(crate) fn unit(&self, start: usize) -> Option<Rc<Unit<Paged>>> {
        let open = || self.dwarf.unit(self.dwarf.unit_header(DebugInfoOffset(start)).ok()?).ok().map(Rc::new);
        self.units.borrow_mut().entry(start).or_insert_with(open).clone()
    }

    pub(crate) fn starts(&self) -> &[usize] {
        self.starts.get_or_init(|| {
            let mut headers = self.dwarf.units();
            std::iter::from_fn(|| Some(headers.next().ok()??.offset().0)).collect()
        })
    }

    fn list(&self) -> Vec<(Range<u64>, usize)> {
        let (mut headers, mut all) = (self.dwarf.debug_aranges.headers(), Vec::new());
        while let Ok(Some(header)) = headers.next() {
            let (mut entries, unit) = (header.entries(), header.debug_info_offset().0);
            all.extend(std::iter::from_fn(|| entries.next().ok()?).map(|it| (it.range().begin..it.range().end, unit)));
        }
        all
    }

    /// Clang and Go write no list, so each unit that it lacks is asked. The pages of many are not kept.
    fn scan(&self) -> Vec<(Range<u64>, usize)> {
        const UNITS_AT_ONCE: usize = 1000;
        let listed = foldhash::HashSet::from_iter(self.listed.get().into_iter().flatten().map(|(_, unit)| *unit));
        let starts = Vec::from_iter(self.starts().iter().copied().filter(|start| !listed.contains(start)));
        let ranges = starts.chunks(UNITS_AT_ONCE).flat_map(|some| {
            let apart = (starts.len() > UNITS_AT_ONCE).then(|| Self::open(&self.file)).flatten();
            Vec::from_iter(
                some.iter().filter_map(|&start| apart.as_ref().unwrap_or(self).ranges_of_unit(start)).flatten(),
            )
        });
        ranges.collect()
    }

    fn ranges_of_unit(&self, start: usize) -> Option<Vec<(Range<u64>, usize)>> {
        const MOST_RANGES: usize = 1 << 16;
        let unit = self.dwarf.unit(self.dwarf.unit_header(DebugInfoOffset(start)).ok()?).ok()?;
        let mut ranges = self.dwarf.unit_ranges(&unit).ok()?;
        Some(std::iter::from_fn(|| ranges.next().ok()?).take(MOST_RANGES).map(|it| (it.begin..it.end, start)).collect())
    }
}

/// The linker leaves the code that it dropped at address 0.
pub(crate) fn in_order<T>(mut all: Vec<(Range<u64>, T)>) -> Vec<(Range<u64>, T)> {
    all.retain(|(range, _)| range.start > 0 && !range.is_empty());
    all.sort_by_key(|(range, _)| range.start);
    all
}
