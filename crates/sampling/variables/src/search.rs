//! Follows the variables of a thread to everything that may hold some addresses.

use std::collections::VecDeque;
use std::rc::Rc;

use stallscope_runtimes::containers::{self, Length, Sequence};

use crate::entry::Link;
use crate::evaluate::{Context, Place};
use crate::scopes::{Scopes, Variable};
use crate::types::{Array, Bound, DEEPEST, Member, Shape, Type, is_fortran};

/// One look visits no more values.
const MOST_VISITS: usize = 40_000;
/// A path goes through no more pointers.
const MOST_HOPS: usize = 4;
const MOST_ROWS: u64 = 8192;
/// A smaller array is a field of its record, and no data by itself.
const SMALLEST_MEMBER_ARRAY: u64 = 1024;
const LARGEST: u64 = 1 << 44;

/// The way from a variable to a value, as users write it.
#[derive(Clone)]
pub(crate) struct Path<'a> {
    pub context: Context<'a>,
    pub root: &'a Variable,
    /// It counts the scopes from the innermost outwards. Globals come last.
    pub distance: usize,
    steps: Option<Rc<Step>>,
    pub hops: usize,
    /// The last table on the way has this many rows. It is 1 once a member follows.
    pub rows: u64,
}

/// It has a member's name, or None for an element, and the step before.
struct Step(Option<Rc<str>>, Option<Rc<Step>>);

/// Something that starts at or below an address, and may reach it.
#[derive(Clone)]
pub(crate) struct Candidate<'a> {
    pub path: Path<'a>,
    pub start: u64,
    /// It is None for a bare pointer.
    pub bytes: Option<u64>,
    pub element: Option<Rc<Type>>,
    /// The length of an array's first dimension in memory, if it has several.
    pub row: Option<u64>,
    /// The pointer to it is kept here. It is None if the variable itself has the room.
    pub slot: Option<Place>,
    /// Whether it is a container that allocates its own room.
    pub is_owner: bool,
}

/// This is a container of nodes, after its own address.
pub(crate) type Linked<'a> = (u64, Path<'a>, Rc<Type>);

pub(crate) struct Search<'a> {
    addresses: &'a [u64],
    pending: VecDeque<(Path<'a>, Place, Rc<Type>)>,
    /// The rest of their elements are visited only if need be.
    tables: Vec<Candidate<'a>>,
    visits: usize,
    pub found: Vec<Candidate<'a>>,
    pub linked: Vec<Linked<'a>>,
}

impl<'a> Path<'a> {
    pub fn of(context: Context<'a>, root: &'a Variable, distance: usize) -> Self {
        Self { context, root, distance, steps: None, hops: 0, rows: 1 }
    }

    pub fn then(&self, member: Option<Rc<str>>, rows: u64) -> Self {
        Self { steps: Some(Step(member, self.steps.clone()).into()), rows, ..self.clone() }
    }

    pub fn hop(&self) -> Self {
        Self { hops: self.hops + 1, ..self.clone() }
    }

    fn steps(&self) -> impl Iterator<Item = &Option<Rc<str>>> {
        std::iter::successors(self.steps.as_deref(), |step| step.1.as_deref()).map(|step| &step.0)
    }

    pub fn length(&self) -> usize {
        self.steps().count()
    }

    /// It is None for `this` alone, which says nothing.
    pub fn name(&self) -> Option<String> {
        let steps = Vec::from_iter(self.steps().skip_while(|step| step.is_none()));
        let separator = if is_fortran(self.root.language) { "%" } else { "." };
        let root = Some(self.root.name.to_string()).filter(|name| name != "this").unwrap_or_default();
        let name = steps.into_iter().rev().fold(root, |path, step| match step {
            Some(member) if path.is_empty() => member.to_string(),
            Some(member) => format!("{path}{separator}{member}"),
            None => path + if is_fortran(self.root.language) { "(:)" } else { "[]" },
        });
        Some(name).filter(|name| name.starts_with(|first: char| first.is_alphabetic() || first == '_'))
    }
}

impl<'a> Search<'a> {
    pub fn new(addresses: &'a [u64]) -> Self {
        let (pending, tables, found, linked) = Default::default();
        Self { addresses, pending, tables, visits: 0, found, linked }
    }

    pub fn add(&mut self, context: Context<'a>, root: &'a Variable, distance: usize) {
        let Some((place, type_)) = context.place(&root.locations).zip(context.scopes.type_(&root.type_)) else {
            return;
        };
        let path = Path::of(context, root, distance);
        if let Some((start, bytes)) =
            place.address().zip(type_.bytes).filter(|_| !matches!(type_.shape, Shape::Pointer(_)))
        {
            let element = Some(Rc::clone(&type_));
            self.offer(Candidate {
                path: path.clone(),
                start,
                bytes: Some(bytes),
                element,
                row: None,
                slot: None,
                is_owner: false,
            });
        }
        self.pending.push_back((path, place, type_));
    }

    pub fn run(&mut self) {
        while let Some((path, place, type_)) = self.pending.pop_front().filter(|_| self.visits < MOST_VISITS) {
            self.visits += 1;
            self.visit(&path, &place, &type_, 0);
        }
    }

    /// Goes on with the other elements of arrays whose first has led to data.
    pub fn run_through_tables(&mut self, size_of_block: impl Fn(u64) -> Option<u64>) {
        for Candidate { path, start, bytes, element, .. } in std::mem::take(&mut self.tables) {
            let Some((element, size)) = element.and_then(|it| Some((Rc::clone(&it), it.bytes.filter(|&it| it > 0)?)))
            else {
                continue;
            };
            if self.visits >= MOST_VISITS {
                break;
            }
            let rows = bytes.or_else(|| size_of_block(start)).unwrap_or(0) / size;
            let path = path.hop().then(None, rows);
            let others = (0..rows).take_while(|_| (2..=MOST_ROWS).contains(&rows));
            self.pending
                .extend(others.map(|row| (path.clone(), Place::Memory(start + row * size), Rc::clone(&element))));
            self.run();
        }
    }

    fn visit(&mut self, path: &Path<'a>, place: &Place, type_: &Rc<Type>, depth: usize) -> Option<()> {
        let Context { scopes, memory, .. } = path.context;
        self.visits += 1;
        (depth < DEEPEST && self.visits < MOST_VISITS).then_some(())?;
        let type_name = type_.name.as_deref().unwrap_or_default();
        match &type_.shape {
            Shape::Plain => {}
            Shape::Pointer(target) => {
                let (start, target) =
                    (place.number(8, memory).filter(|&it| it != 0)?, target.as_ref().and_then(|it| scopes.type_(it)));
                match target.as_deref().map(|it| &it.shape) {
                    Some(Shape::Array(array)) => self.array(path, &Place::Memory(start), array, Some(place))?,
                    _ => self.elements(Candidate {
                        path: path.clone(),
                        start,
                        bytes: None,
                        element: target,
                        row: None,
                        slot: Some(place.clone()),
                        is_owner: false,
                    }),
                }
            }
            Shape::Array(array) => self.array(path, place, array, None)?,
            Shape::Record { .. } if containers::is_linked(type_name) => {
                self.linked.push((place.address()?, path.clone(), Rc::clone(type_)))
            }
            Shape::Record { members, .. } => {
                if let Some(sequence) =
                    containers::sequence(type_name).filter(|it| member(scopes, type_, it.start).is_some())
                {
                    return self.sequence(path, place, type_, sequence);
                }
                for Member { name, offset, type_: link } in members {
                    let Some(own) = scopes.type_(link).filter(|it| !matches!(it.shape, Shape::Plain)) else { continue };
                    let shown = name.as_ref().and_then(|name| as_written(name, type_name));
                    self.visit(
                        &shown.map_or_else(|| path.clone(), |name| path.then(Some(name), 1)),
                        &place.plus(*offset),
                        &own,
                        depth + 1,
                    );
                }
            }
        }
        Some(())
    }

    fn sequence(&mut self, path: &Path<'a>, place: &Place, type_: &Rc<Type>, sequence: &Sequence) -> Option<()> {
        let Context { scopes, memory, .. } = path.context;
        let (slot, element) =
            elements_of(scopes, type_).map(|(offset, element)| (place.plus(offset), Some(element)))?;
        let (start, word) =
            (slot.number(8, memory)?, |names| place.plus(member(scopes, type_, names)?.0).number(8, memory));
        let bytes = match sequence.length {
            Length::End(names) => word(names).and_then(|end| end.checked_sub(start)),
            Length::Count(names) => {
                word(names).and_then(|count| count.checked_mul(size_of(scopes, element.as_deref()?, 0)?))
            }
        };
        self.elements(Candidate {
            path: path.clone(),
            start,
            bytes,
            element,
            row: None,
            slot: Some(slot),
            is_owner: containers::is_owner(type_.name.as_deref()?),
        });
        Some(())
    }

    /// `pointer` is where the address of `place` was found.
    fn array(&mut self, path: &Path<'a>, place: &Place, array: &Array, pointer: Option<&Place>) -> Option<()> {
        let (context, object, unit) = (path.context, place.address()?, &array.element.unit);
        let start = array
            .data
            .as_ref()
            .map_or(Some(object), |data| context.value(data, unit, Some(object)))
            .filter(|&it| it != 0)?;
        let (element, value) =
            (context.scopes.type_(&array.element)?, |it: &Bound| context.bound(it, unit, Some(object)));
        let length = |at: usize| array.dimensions.get(at)?.length(array.is_by_columns, &value);
        let span = || {
            let size = size_of(context.scopes, &element, 0)?;
            array.dimensions.iter().enumerate().try_fold(size, |span, (at, dimension)| {
                let stride = dimension.stride.as_ref().map_or(Some(span), |it| u64::try_from(value(it)?).ok())?;
                span.checked_add(stride.checked_mul(length(at)? - 1)?)
            })
        };
        // In C, a pointer to an array is one to the first row of a matrix.
        let is_row = pointer.is_some() && !array.is_by_columns;
        let (bytes, row) = (span().filter(|_| !is_row), length(0).filter(|_| is_row || array.dimensions.len() > 1));
        let slot = array.data.as_ref().map(|_| place).or(pointer).cloned();
        let is_field = slot.is_none() && path.length() > 0 && bytes.is_some_and(|bytes| bytes < SMALLEST_MEMBER_ARRAY);
        let candidate =
            Candidate { path: path.clone(), start, bytes, element: Some(element), row, slot, is_owner: false };
        if is_field {
            self.descend(candidate)
        } else {
            self.elements(candidate)
        }
        Some(())
    }

    fn elements(&mut self, candidate: Candidate<'a>) {
        if candidate.bytes.is_none_or(|bytes| (1..LARGEST).contains(&bytes)) && candidate.start < u64::MAX - LARGEST {
            self.offer(candidate.clone());
            self.descend(candidate);
        }
    }

    fn descend(&mut self, candidate: Candidate<'a>) {
        let Candidate { path, start, bytes, element: Some(element), .. } = &candidate else { return };
        if path.hops < MOST_HOPS && !matches!(element.shape, Shape::Plain) {
            // A bare pointer to a record most often leads to just one.
            let is_one = bytes.is_none() && matches!(element.shape, Shape::Record { .. });
            let rows = bytes.zip(element.bytes).and_then(|(all, each)| all.checked_div(each)).unwrap_or(1);
            let onward = if is_one { path.hop() } else { path.hop().then(None, rows) };
            self.pending.push_back((onward, Place::Memory(*start), Rc::clone(element)));
            if path.rows == 1 && leads_on(path.context.scopes, element) {
                self.tables.push(candidate);
            }
        }
    }

    fn offer(&mut self, candidate: Candidate<'a>) {
        let reach = candidate.bytes.unwrap_or(LARGEST);
        if self.addresses.iter().any(|address| address.wrapping_sub(candidate.start) < reach) {
            self.found.push(candidate);
        }
    }
}

/// Returns a member's name as users write it, or None if it is a library's own.
pub(crate) fn as_written(member: &Rc<str>, type_name: &str) -> Option<Rc<str>> {
    let in_tuple = member.strip_prefix("__").filter(|rest| rest.parse::<u8>().is_ok()).map(Rc::from);
    in_tuple
        .or_else(|| (!containers::is_reserved(member)).then(|| Rc::clone(member)))
        .filter(|_| !containers::is_wrapper(type_name))
}

/// For a pointer or a sequence, returns where in it the pointer to the elements is, and their type.
pub(crate) fn elements_of(scopes: &Scopes, type_: &Type) -> Option<(u64, Rc<Type>)> {
    match &type_.shape {
        Shape::Pointer(target) => Some((0, scopes.type_(target.as_ref()?)?)),
        Shape::Record { parameter, .. } => {
            let (outer, holder) = member(scopes, type_, containers::sequence(type_.name.as_deref()?)?.start)?;
            let (inner, target) = first_pointer(scopes, &holder)?;
            Some((outer.wrapping_add(inner), scopes.type_(parameter.as_ref().unwrap_or(&target))?))
        }
        _ => None,
    }
}

/// It is None where it differs from one moment to the next.
pub(crate) fn size_of(scopes: &Scopes, type_: &Type, depth: usize) -> Option<u64> {
    let Shape::Array(array) = &type_.shape else { return type_.bytes };
    let each = size_of(
        scopes,
        &*scopes.type_(&array.element).filter(|_| depth < DEEPEST && array.data.is_none())?,
        depth + 1,
    )?;
    array.dimensions.iter().try_fold(each, |all, it| all.checked_mul(it.length(array.is_by_columns, &Bound::constant)?))
}

/// Returns the first that `find` accepts among a record's members and theirs, with its offset.
fn among_members<T>(
    scopes: &Scopes,
    type_: &Type,
    depth: usize,
    find: &impl Fn(&Member, &Rc<Type>) -> Option<T>,
) -> Option<(u64, T)> {
    /// A library's containers have no more members at any level, which also bounds the search in a broken file.
    const MOST: usize = 4;
    let Shape::Record { members, .. } = &type_.shape else { return None };
    members.iter().take(if depth < DEEPEST / 2 { MOST } else { 1 }).take_while(|_| depth < DEEPEST).find_map(|member| {
        let own = scopes.type_(&member.type_)?;
        let (offset, found) =
            find(member, &own).map(|it| (0, it)).or_else(|| among_members(scopes, &own, depth + 1, find))?;
        Some((member.offset.wrapping_add(offset), found))
    })
}

fn member(scopes: &Scopes, type_: &Type, names: &[&str]) -> Option<(u64, Rc<Type>)> {
    among_members(scopes, type_, 0, &|member, own| names.contains(&member.name.as_deref()?).then(|| Rc::clone(own)))
}

fn first_pointer(scopes: &Scopes, type_: &Type) -> Option<(u64, Link)> {
    let target = |type_: &Type| if let Shape::Pointer(target) = &type_.shape { target.clone() } else { None };
    target(type_).map(|it| (0, it)).or_else(|| among_members(scopes, type_, 0, &|_, own| target(own)))
}

pub(crate) fn leads_on(scopes: &Scopes, type_: &Type) -> bool {
    let leads = |type_: &Type| matches!(type_.shape, Shape::Pointer(_) | Shape::Array(Array { data: Some(_), .. }));
    leads(type_) || among_members(scopes, type_, 0, &|_, own| leads(own).then_some(())).is_some()
}
