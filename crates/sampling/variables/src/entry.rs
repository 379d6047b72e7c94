//! One entry of the debug information, with the attributes that it inherits.

use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Reader, Unit, UnitOffset};

use crate::Program;
use crate::paged::Paged;

/// An inlined copy refers to its definition, and that to its declaration. Only broken files go on for longer.
const MOST_ORIGINS: usize = 4;

/// No more of an entry's ranges or locations are read.
pub(crate) const MOST_IN_LIST: usize = 256;

/// Where an entry is.
#[derive(Clone)]
pub(crate) struct Link {
    pub unit: Rc<Unit<Paged>>,
    pub offset: UnitOffset,
}

#[derive(Clone)]
pub(crate) struct Entry<'a> {
    pub program: &'a Program,
    pub unit: Rc<Unit<Paged>>,
    pub raw: DebuggingInformationEntry<Paged>,
}

impl Link {
    pub fn key(&self) -> usize {
        self.unit.header.offset().0.wrapping_add(self.offset.0)
    }

    pub fn read<'a>(&self, program: &'a Program) -> Option<Entry<'a>> {
        Some(Entry { program, unit: Rc::clone(&self.unit), raw: self.unit.entry(self.offset).ok()? })
    }

    pub fn to(program: &Program, from: &Rc<Unit<Paged>>, reference: AttributeValue<Paged>) -> Option<Self> {
        match reference {
            AttributeValue::UnitRef(offset) => Some(Self { unit: Rc::clone(from), offset }),
            AttributeValue::DebugInfoRef(offset) => {
                let unit = program.unit_of_entry(offset.0)?;
                Some(Self { offset: offset.to_unit_offset(&unit.header)?, unit })
            }
            _ => None,
        }
    }
}

impl<'a> Entry<'a> {
    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn link(&self) -> Link {
        Link { unit: Rc::clone(&self.unit), offset: self.raw.offset() }
    }

    /// Returns this entry, or else the one that it completes, whichever has the attribute.
    fn with(&self, name: DwAt) -> Option<Self> {
        let origin = |entry: &Self| {
            let names = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            let reference = names.into_iter().find_map(|name| entry.raw.attr_value(name))?;
            Link::to(self.program, &entry.unit, reference)?.read(self.program)
        };
        let mut entry = self.clone();
        for _ in 0..MOST_ORIGINS {
            if entry.raw.has_attr(name) {
                return Some(entry);
            }
            entry = origin(&entry)?;
        }
        None
    }

    pub fn text(&self, name: DwAt) -> Option<Rc<str>> {
        self.with(name).and_then(|entry| entry.string(entry.raw.attr_value(name)?)).map(Rc::from)
    }

    fn string(&self, value: AttributeValue<Paged>) -> Option<String> {
        /// Only the name of a type that is made of many templates is longer.
        const LONGEST: usize = 200;
        let mut text = self.program.dwarf.attr_string(&self.unit, value).ok()?;
        text.truncate(text.len().min(LONGEST)).ok()?;
        Some(text.to_string_lossy().ok()?.into_owned())
    }

    pub fn name(&self) -> Option<Rc<str>> {
        self.text(gimli::DW_AT_name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.with(name)?.raw.attr(name)?.udata_value()
    }

    pub fn follow(&self, name: DwAt) -> Option<Link> {
        self.with(name).and_then(|entry| Link::to(self.program, &entry.unit, entry.raw.attr_value(name)?))
    }

    pub fn address(&self, name: DwAt) -> Option<u64> {
        self.program.dwarf.attr_address(&self.unit, self.raw.attr_value(name)?).ok()?
    }

    pub fn ranges(&self) -> Vec<Range<u64>> {
        let Ok(mut ranges) = self.program.dwarf.die_ranges(&self.unit, &self.raw) else { return Vec::new() };
        std::iter::from_fn(|| ranges.next().ok()?).take(MOST_IN_LIST).map(|range| range.begin..range.end).collect()
    }

    /// Returns the file in which it is declared.
    pub fn file(&self) -> Option<String> {
        let entry = self.with(gimli::DW_AT_decl_file)?;
        let header = entry.unit.line_program.as_ref()?.header();
        let file = header.file(entry.number(gimli::DW_AT_decl_file)?)?;
        let home = entry.unit.comp_dir.as_ref().and_then(|it| Some(it.to_string_lossy().ok()?.into_owned()));
        let parts = [home, file.directory(header).and_then(|it| entry.string(it)), entry.string(file.path_name())];
        Some(std::path::PathBuf::from_iter(parts.into_iter().flatten()).to_string_lossy().into_owned())
    }

    pub fn children(&self) -> Vec<Self> {
        let Ok(mut tree) = self.unit.entries_tree(Some(self.raw.offset())) else { return Vec::new() };
        let Ok(mut children) = tree.root().map(|root| root.children()) else { return Vec::new() };
        let next = || {
            Some(Self {
                raw: children.next().ok()??.entry().clone(),
                unit: Rc::clone(&self.unit),
                program: self.program,
            })
        };
        std::iter::from_fn(next).collect()
    }
}
