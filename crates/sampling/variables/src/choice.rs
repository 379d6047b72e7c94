//! Picks the variables that hold an address. No name is better than a wrong one.

use std::cmp::Reverse;
use std::rc::Rc;

use stallscope_evidence::{Element, Holder};

use crate::scopes::Scopes;
use crate::search::{Candidate, as_written, size_of};
use crate::types::{DEEPEST, Shape, Type, is_fortran};
use crate::uses::Use;

/// Of the bare pointers below an address, only so many of the nearest are asked for a block.
const MOST_POINTERS: usize = 12;

pub(crate) struct Choice<'a> {
    pub nearest: Candidate<'a>,
    /// It may be the same.
    pub whole: Candidate<'a>,
    /// These start where the whole does.
    pub aliases: Vec<Candidate<'a>>,
}

pub(crate) fn choose<'a>(
    found: &[Candidate<'a>],
    used: Use,
    size_of_block: &impl Fn(u64) -> Option<u64>,
) -> Option<Choice<'a>> {
    let offset = |it: &Candidate| used.address.wrapping_sub(it.start);
    let below = found.iter().filter(|it| it.start <= used.address && it.bytes.is_none_or(|bytes| offset(it) < bytes));
    let mut starts = Vec::from_iter(below.clone().filter(|it| it.bytes.is_none()).map(|it| Reverse(it.start)));
    starts.sort_unstable();
    starts.dedup();
    let least = starts.iter().take(MOST_POINTERS).next_back().map_or(0, |start| start.0);
    let mut all = Vec::from_iter(
        below.filter(|it| (it.bytes.is_some() || it.start >= least) && it.path.name().is_some()).cloned(),
    );

    // A bare pointer has the length of whatever else starts there, or else that of its block.
    let known = Vec::from_iter(all.iter().filter_map(|it| Some((it.start, it.bytes?))));
    let is_cursor = |it: &Candidate| it.bytes.is_none() && offset(it) < element_bytes(it).max(1);
    for candidate in all.iter_mut().filter(|it| it.bytes.is_none()) {
        let same = known.iter().filter(|(start, _)| *start == candidate.start).map(|(_, bytes)| *bytes).min();
        candidate.bytes = same.or_else(|| size_of_block(candidate.start));
    }
    all.retain(|it| it.bytes.is_none_or(|bytes| offset(it) < bytes));
    let widest = all
        .iter()
        .filter(|it| it.bytes.is_some())
        .min_by_key(|it| (it.start, Reverse(it.bytes)))
        .map(|it| (it.start, it.bytes));
    all.retain(|it| match widest {
        Some((start, _)) => it.start >= start && !is_cursor(it),
        None => is_cursor(it) || used.base == Some(it.start),
    });
    // A pointer to bytes or to nothing says less than one with the elements' type.
    let rank = |it: &Candidate| {
        (
            Reverse(it.start),
            it.bytes,
            it.element.is_none(),
            it.path.distance,
            it.path.hops,
            Reverse(it.slot.is_none().then(|| it.path.length())),
        )
    };
    let nearest = all.iter().min_by_key(|it| rank(it))?.clone();
    let (start, bytes) = widest.unwrap_or((nearest.start, None));
    all.retain(|it| it.start == start);
    let outermost =
        all.iter().filter(|it| it.bytes == bytes).min_by_key(|it| (Reverse(it.path.distance), it.path.hops));
    Some(Choice { whole: outermost.unwrap_or(&nearest).clone(), nearest, aliases: all })
}

fn element_bytes(candidate: &Candidate) -> u64 {
    candidate.element.as_ref().and_then(|it| size_of(candidate.path.context.scopes, it, 0)).unwrap_or(0)
}

impl Candidate<'_> {
    pub fn holder(&self) -> Option<Holder> {
        Some(Holder { name: self.path.name()?, start: self.start, bytes: self.bytes, rows: self.path.rows.max(1) })
    }

    /// Returns the kind of its elements, and the field of one in which an access lies.
    pub fn element_at(&self, Use { address, size, .. }: Use) -> (Element, Option<(String, u64)>) {
        let (scopes, is_by_columns) = (self.path.context.scopes, is_fortran(self.path.root.language));
        let Some(mut type_) = self.element.clone() else {
            return (Element { is_by_columns, ..Element::default() }, None);
        };
        let mut row = self.row;
        for _ in 0..DEEPEST {
            let Some(inner) = element_of(scopes, &type_) else { break };
            row = size_of(scopes, &type_, 0)
                .zip(size_of(scopes, &inner, 0))
                .and_then(|(all, each)| all.checked_div(each));
            type_ = inner;
        }
        let bytes = type_.bytes.unwrap_or(0);
        let field = (address - self.start)
            .checked_rem(bytes)
            .and_then(|offset| field_at(scopes, &type_, offset, is_by_columns));
        // A wide access takes in the fields after it too.
        let field = field.filter(|(_, bytes)| u64::from(size) <= *bytes);
        (Element { type_name: type_.name.as_deref().map(String::from), bytes, row, is_by_columns }, field)
    }
}

fn element_of(scopes: &Scopes, type_: &Type) -> Option<Rc<Type>> {
    if let Shape::Array(array) = &type_.shape {
        scopes.type_(&array.element).filter(|_| array.data.is_none())
    } else {
        None
    }
}

/// The size is that of the outermost member that has a name, since that is what could be moved.
fn field_at(scopes: &Scopes, record: &Rc<Type>, mut offset: u64, is_by_columns: bool) -> Option<(String, u64)> {
    let (mut type_, mut names, mut bytes) = (Rc::clone(record), Vec::new(), None);
    for _ in 0..DEEPEST {
        if let Some(element) = element_of(scopes, &type_) {
            (offset, type_) = (offset.checked_rem(size_of(scopes, &element, 0)?)?, element);
            continue;
        }
        let Shape::Record { members, .. } = &type_.shape else { break };
        let sized = members.iter().filter_map(|it| Some((it, scopes.type_(&it.type_)?)));
        let mut sized = sized.filter_map(|(it, own)| Some((it, size_of(scopes, &own, 0)?, own)));
        // An empty base class lies where the first member does.
        let Some((member, size, own)) = sized.rfind(|(it, size, _)| offset.wrapping_sub(it.offset) < *size) else {
            break;
        };
        let type_name = type_.name.as_deref().unwrap_or_default();
        if stallscope_runtimes::containers::sequence(type_name).is_some() {
            break;
        }
        if let Some(name) = member.name.as_ref().and_then(|name| as_written(name, type_name)) {
            bytes = bytes.or(Some(size));
            names.push(name);
        }
        (offset, type_) = (offset - member.offset, own);
    }
    Some((names.join(if is_by_columns { "%" } else { "." }), bytes?))
}
