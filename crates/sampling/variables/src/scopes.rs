//! The variables of a binary: those of each function, with its inlined calls, and the global ones.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{Attribute, DwLang, Expression, Operation, Unit};
use stallscope_runtimes::{GO, RUNTIMES, containers};

use crate::Program;
use crate::entry::{Entry, Link, MOST_IN_LIST};
use crate::paged::Paged;
use crate::program::in_order;
use crate::types::{Type, Types, language};

/// In a binary with more debug information, only the globals of a function's own unit are known.
const MOST_BYTES_FOR_ALL_GLOBALS: usize = 16 << 20;
const MOST_SCOPES: usize = 20_000;

pub(crate) struct Scopes {
    pub program: Program,
    types: Types,
    indexes: RefCell<HashMap<usize, Rc<Index>>>,
    routines: RefCell<HashMap<usize, Option<Rc<Routine>>>>,
    all_globals: OnceCell<Vec<Rc<Index>>>,
}

/// What one unit defines.
#[derive(Default)]
pub(crate) struct Index {
    functions: Vec<(Range<u64>, Link)>,
    pub globals: Vec<Variable>,
}

pub(crate) struct Routine {
    pub name: Option<Rc<str>>,
    pub frame_base: Option<Locations>,
    /// Each comes after the one around it.
    pub scopes: Vec<Scope>,
    pub calls: Vec<Call>,
    pub index: Rc<Index>,
}

pub(crate) struct Scope {
    pub ranges: Vec<Range<u64>>,
    pub owner: Owner,
    pub is_function: bool,
    pub link: Link,
    /// Most scopes of a large function are never asked for them.
    variables: OnceCell<Vec<Variable>>,
}

/// Says whose code or variable something is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    User,
    Library,
    /// It is of a library's container of nodes.
    Container,
}

pub(crate) struct Variable {
    pub name: Rc<str>,
    pub type_: Link,
    pub locations: Locations,
    pub link: Link,
    pub language: DwLang,
}

pub(crate) struct Call {
    pub returns_to: u64,
    pub link: Link,
    /// If it allocates, its result is kept in these places.
    pub homes_of_block: OnceCell<Vec<stallscope_disasm::Home>>,
}

/// Each expression holds in its range of code.
pub(crate) struct Locations {
    pub all: Vec<(Range<u64>, Expression<Paged>)>,
    pub unit: Rc<Unit<Paged>>,
}

impl Locations {
    pub fn of(entry: &Entry, attribute: &Attribute<Paged>) -> Option<Self> {
        let all = match attribute.exprloc_value() {
            Some(expression) => vec![(0..u64::MAX, expression)],
            None => {
                let mut list = entry.program.dwarf.attr_locations(&entry.unit, attribute.value()).ok()??;
                std::iter::from_fn(|| list.next().ok()?)
                    .take(MOST_IN_LIST)
                    .map(|it| (it.range.begin..it.range.end, it.data))
                    .collect()
            }
        };
        Some(Self { all, unit: Rc::clone(&entry.unit) })
    }

    pub fn at(&self, address: u64) -> Option<&Expression<Paged>> {
        self.all.iter().find(|(range, _)| range.contains(&address)).map(|(_, expression)| expression)
    }
}

impl Scopes {
    pub fn new(program: Program) -> Self {
        let (types, indexes, routines, all_globals) = Default::default();
        Self { program, types, indexes, routines, all_globals }
    }

    pub fn type_(&self, link: &Link) -> Option<Rc<Type>> {
        self.types.get(&self.program, link)
    }

    pub fn routine_at(&self, address: u64) -> Option<Rc<Routine>> {
        let index = self.index(&self.program.unit_of_code(address)?);
        let before = index.functions[..index.functions.partition_point(|(range, _)| range.start <= address)].last();
        let (_, link) = before.filter(|(range, _)| range.contains(&address))?;
        let read = || Some(Rc::new(routine(&link.read(&self.program)?, Rc::clone(&index))));
        self.routines.borrow_mut().entry(link.key()).or_insert_with(read).clone()
    }

    pub fn all_globals(&self) -> &[Rc<Index>] {
        self.all_globals.get_or_init(|| {
            let starts = if self.program.bytes() <= MOST_BYTES_FOR_ALL_GLOBALS { self.program.starts() } else { &[] };
            starts.iter().filter_map(|&start| Some(self.index(&self.program.unit(start)?))).collect()
        })
    }

    fn index(&self, unit: &Rc<Unit<Paged>>) -> Rc<Index> {
        let read = || Rc::new(index(&self.program, unit));
        Rc::clone(self.indexes.borrow_mut().entry(unit.header.offset().0).or_insert_with(read))
    }
}

fn index(program: &Program, unit: &Rc<Unit<Paged>>) -> Index {
    let (mut functions, mut globals) = (Vec::new(), Vec::new());
    let Ok(mut entries) = unit.entries_raw(None) else { return Index::default() };
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Ok(abbreviation) = entries.read_abbreviation() else { break };
        let Some(abbreviation) = abbreviation else { continue };
        let has = |name| abbreviation.attributes().iter().find(|it| it.name() == name);
        let read = || Link { unit: Rc::clone(unit), offset }.read(program);
        match abbreviation.tag() {
            gimli::DW_TAG_subprogram if has(gimli::DW_AT_low_pc).or(has(gimli::DW_AT_ranges)).is_some() => {
                functions.extend(read().iter().flat_map(|it| it.ranges().into_iter().map(|range| (range, it.link()))));
            }
            gimli::DW_TAG_variable
                if has(gimli::DW_AT_location).is_some_and(|it| it.form() != gimli::DW_FORM_sec_offset) =>
            {
                let global = read().filter(is_static).filter(|it| owner(it) == Owner::User);
                globals.extend(global.and_then(|it| variable(&it)));
            }
            _ => {}
        }
        if entries.skip_attributes(abbreviation.attributes()).is_err() {
            break;
        }
    }
    Index { functions: in_order(functions), globals }
}

fn is_static(entry: &Entry) -> bool {
    let expression = entry.raw.attr(gimli::DW_AT_location).and_then(|it| it.exprloc_value());
    let first = expression.and_then(|it| it.operations(entry.unit.encoding()).next().ok()?);
    matches!(first, Some(Operation::Address { address: 1.. } | Operation::AddressIndex { .. }))
}

/// Go's files have no telling folder, so its packages go by their names.
fn owner(entry: &Entry) -> Owner {
    let in_package = |name: Rc<str>| {
        let package =
            name.split_once(['.', '/']).filter(|(_, rest)| !rest.starts_with(|it: char| it == '_' || it.is_numeric()));
        package.is_some_and(|(package, _)| GO.standard_packages.contains(&package))
    };
    let file = entry.file().unwrap_or_default();
    match RUNTIMES.iter().any(|runtime| runtime.has_source(&file)) || entry.name().is_some_and(in_package) {
        false => Owner::User,
        true if containers::is_source_of_linked(&file) => Owner::Container,
        true => Owner::Library,
    }
}

fn routine(function: &Entry, index: Rc<Index>) -> Routine {
    let (mut scopes, mut calls) = (Vec::new(), Vec::new());
    let (mut pending, mut owners) = (vec![(function.clone(), Owner::User)], HashMap::default());
    while let Some((entry, outer)) = pending.pop().filter(|_| scopes.len() < MOST_SCOPES) {
        let origin = entry.follow(gimli::DW_AT_abstract_origin).unwrap_or(entry.link());
        let owner = match entry.tag() {
            gimli::DW_TAG_lexical_block => outer,
            _ => *owners.entry(origin.key()).or_insert_with(|| owner(&entry)),
        };
        for child in entry.children() {
            match child.tag() {
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => pending.push((child, owner)),
                gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site => {
                    let returns_to = child.address(gimli::DW_AT_call_return_pc).or(child.address(gimli::DW_AT_low_pc));
                    calls.extend(returns_to.map(|returns_to| Call {
                        returns_to,
                        link: child.link(),
                        homes_of_block: OnceCell::new(),
                    }));
                }
                _ => {}
            }
        }
        scopes.push(Scope {
            ranges: entry.ranges(),
            owner,
            is_function: entry.tag() != gimli::DW_TAG_lexical_block,
            link: entry.link(),
            variables: OnceCell::new(),
        });
    }
    let frame_base = function.raw.attr(gimli::DW_AT_frame_base).and_then(|it| Locations::of(function, it));
    Routine { name: function.name(), frame_base, scopes, calls, index }
}

impl Scope {
    /// GCC gives a block no range if it has the same as the one around it.
    pub fn contains(&self, address: u64) -> bool {
        self.ranges.is_empty() || self.ranges.iter().any(|range| range.contains(&address))
    }

    pub fn variables(&self, program: &Program) -> &[Variable] {
        self.variables.get_or_init(|| {
            let Some(scope) = self.link.read(program) else { return Vec::new() };
            // LLVM and Go leave out of an inlined copy the variables that have no place in it.
            let mut children = scope.children();
            let kept =
                Vec::from_iter(children.iter().filter_map(|it| Some(it.follow(gimli::DW_AT_abstract_origin)?.key())));
            let origin = scope.follow(gimli::DW_AT_abstract_origin).and_then(|origin| origin.read(program));
            children.extend(origin.iter().flat_map(Entry::children).filter(|it| !kept.contains(&it.link().key())));
            let own = children
                .iter()
                .filter(|it| matches!(it.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter));
            own.filter_map(variable).collect()
        })
    }
}

fn variable(entry: &Entry) -> Option<Variable> {
    let nowhere = || Locations { all: Vec::new(), unit: Rc::clone(&entry.unit) };
    let locations =
        entry.raw.attr(gimli::DW_AT_location).and_then(|it| Locations::of(entry, it)).unwrap_or_else(nowhere);
    let name = entry.name()?;
    // GNU Fortran calls the elements of an argument `name.0`. Go has a package before a global, and `&` before a local on the heap.
    let parts = name.trim_start_matches('&').rsplit('.').find(|part| !part.starts_with(char::is_numeric));
    let name = parts.filter(|part| !part.is_empty() && !containers::is_reserved(&name))?.into();
    Some(Variable {
        name,
        type_: entry.follow(gimli::DW_AT_type)?,
        locations,
        link: entry.link(),
        language: language(entry),
    })
}
