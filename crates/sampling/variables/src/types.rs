//! Types, reduced to what leads to data: pointers, members and elements.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, DwLang, Expression};

use crate::Program;
use crate::entry::{Entry, Link};
use crate::paged::Paged;

/// No real type has more qualifiers and aliases in a row.
const MOST_ALIASES: usize = 16;
/// Nor are its members nested more deeply.
pub(crate) const DEEPEST: usize = 12;

pub(crate) struct Type {
    pub name: Option<Rc<str>>,
    /// It is None for an array, whose bounds may differ from one moment to the next.
    pub bytes: Option<u64>,
    pub shape: Shape,
}

pub(crate) enum Shape {
    Plain,
    Pointer(Option<Link>),
    /// `parameter` is the first type that its template takes.
    Record {
        members: Vec<Member>,
        parameter: Option<Link>,
    },
    Array(Array),
}

pub(crate) struct Member {
    /// A base class has none.
    pub name: Option<Rc<str>>,
    pub offset: u64,
    pub type_: Link,
}

pub(crate) struct Array {
    pub element: Link,
    /// The one whose elements lie side by side comes first.
    pub dimensions: Vec<Dimension>,
    /// With this, a variable of the type is a descriptor, and the elements are elsewhere.
    pub data: Option<Expression<Paged>>,
    pub is_by_columns: bool,
}

pub(crate) struct Dimension {
    pub lower: Option<Bound>,
    pub upper: Option<Bound>,
    pub count: Option<Bound>,
    pub stride: Option<Bound>,
}

pub(crate) enum Bound {
    Constant(i64),
    Computed(Expression<Paged>),
    Variable(Link),
}

#[derive(Default)]
pub(crate) struct Types(RefCell<HashMap<usize, Option<Rc<Type>>>>);

impl Types {
    pub fn get(&self, program: &Program, link: &Link) -> Option<Rc<Type>> {
        self.0.borrow_mut().entry(link.key()).or_insert_with(|| read(program, link).map(Rc::new)).clone()
    }
}

fn read(program: &Program, link: &Link) -> Option<Type> {
    let (mut entry, mut alias) = (link.read(program)?, None);
    for _ in 0..MOST_ALIASES {
        let shape = match entry.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => {
                alias = entry.name().or(alias);
                entry = entry.follow(gimli::DW_AT_type)?.read(program)?;
                continue;
            }
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                return Some(Type {
                    name: None,
                    bytes: Some(8),
                    shape: Shape::Pointer(entry.follow(gimli::DW_AT_type)),
                });
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => record(&entry),
            gimli::DW_TAG_array_type => {
                return Some(Type { name: None, bytes: None, shape: Shape::Array(array(&entry)?) });
            }
            // Which member of a union is in use cannot be known.
            _ => Shape::Plain,
        };
        return Some(Type { name: entry.name().or(alias), bytes: entry.number(gimli::DW_AT_byte_size), shape });
    }
    None
}

fn record(entry: &Entry) -> Shape {
    let children = entry.children();
    let members = children.iter().filter(|it| matches!(it.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance));
    let members = members.filter_map(|member| {
        let offset = member.number(gimli::DW_AT_data_member_location)?;
        Some(Member { name: member.name(), offset, type_: member.follow(gimli::DW_AT_type)? })
    });
    let parameter = children.iter().find(|it| it.tag() == gimli::DW_TAG_template_type_parameter);
    Shape::Record { members: members.collect(), parameter: parameter.and_then(|it| it.follow(gimli::DW_AT_type)) }
}

pub(crate) fn language(entry: &Entry) -> DwLang {
    let root = entry.unit.entry(entry.unit.header.root_offset()).ok();
    match root.and_then(|root| root.attr_value(gimli::DW_AT_language)) {
        Some(AttributeValue::Language(language)) => language,
        _ => gimli::DW_LANG_C,
    }
}

pub(crate) fn is_fortran(language: DwLang) -> bool {
    language.static_string().is_some_and(|name| name.contains("Fortran"))
}

fn array(entry: &Entry) -> Option<Array> {
    let ranges = entry.children().into_iter().filter(|child| child.tag() == gimli::DW_TAG_subrange_type);
    let mut dimensions = Vec::from_iter(ranges.map(|range| {
        let bound = |name| match range.raw.attr(name)? {
            it if it.exprloc_value().is_some() => it.exprloc_value().map(Bound::Computed),
            it if it.udata_value().is_some() => it.udata_value().map(|it| Bound::Constant(it as i64)),
            it => it.sdata_value().map(Bound::Constant).or_else(|| range.follow(name).map(Bound::Variable)),
        };
        Dimension {
            lower: bound(gimli::DW_AT_lower_bound),
            upper: bound(gimli::DW_AT_upper_bound),
            count: bound(gimli::DW_AT_count),
            stride: bound(gimli::DW_AT_byte_stride),
        }
    }));
    let is_by_columns = is_fortran(language(entry));
    if !is_by_columns {
        dimensions.reverse();
    }
    let data = entry.raw.attr(gimli::DW_AT_data_location).and_then(|it| it.exprloc_value());
    Some(Array { element: entry.follow(gimli::DW_AT_type)?, dimensions, data, is_by_columns })
}

impl Dimension {
    /// `value` works out a bound.
    pub fn length(&self, is_fortran: bool, value: &impl Fn(&Bound) -> Option<i64>) -> Option<u64> {
        let length = match &self.count {
            Some(count) => value(count)?,
            None => {
                let lower = self.lower.as_ref().map_or(Some(is_fortran.into()), value)?;
                value(self.upper.as_ref()?)?.checked_sub(lower)?.checked_add(1)?
            }
        };
        u64::try_from(length).ok().filter(|&length| length > 0)
    }
}

impl Bound {
    pub fn constant(&self) -> Option<i64> {
        if let Self::Constant(value) = self { Some(*value) } else { None }
    }
}
