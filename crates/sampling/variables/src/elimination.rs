//! Names data whose pointer is optimized out, by the types of the variables around the access.
//!
//! An instruction reaches its data through a variable of its function, or through a global. If all but one of those are known
//! to lead elsewhere, or to elements that do not fit the access, that one is it.

use std::rc::Rc;

use stallscope_disasm::Motion;
use stallscope_runtimes::containers;

use crate::blocks;
use crate::evaluate::{Context, Place};
use crate::scopes::{Owner, Variable};
use crate::search::{Candidate, Path, as_written, elements_of, leads_on, size_of};
use crate::types::{Shape, Type};
use crate::uses::Use;

/// A path goes through no more records and pointers.
const DEEPEST: usize = 8;
const MOST_HOPS: usize = 2;
const MOST_VISITS: usize = 2000;

struct Suspects<'a> {
    used: Use,
    all: Vec<Candidate<'a>>,
    visits: usize,
    /// Whether something without a type may lead there too.
    is_open: bool,
}

/// Returns the one candidate, whose start is not known. `found` is what the search by values came upon.
pub(crate) fn only_suspect<'a>(context: Context<'a>, used: Use, found: &[Candidate<'a>]) -> Option<Candidate<'a>> {
    used.motion.filter(|&motion| motion != Motion::Fixed)?;
    let mut suspects = Suspects { used, all: Vec::new(), visits: 0, is_open: false };
    for variable in variables_around(context, used.instruction)? {
        let place = context.place(&variable.locations);
        suspects.visit(&Path::of(context, variable, 0), place, &context.scopes.type_(&variable.type_)?, 0);
    }
    let globals = found.iter().filter(|it| it.path.distance == usize::MAX && it.bytes.is_none());
    let mut open_globals = globals.filter(|it| may_reach(context, it.start, used.address));
    if open_globals.any(|it| it.element.as_ref().is_none_or(|element| suspects.fits(&it.path, element))) {
        return None;
    }
    // A reference to one element and the container that it came from are the same data.
    let records = |it: &Candidate| {
        it.element.clone().filter(|it| matches!(it.shape, Shape::Record { .. })).and_then(|it| it.name.clone())
    };
    let longest = suspects.all.iter().max_by_key(|it| (it.is_owner, it.path.length()))?;
    let is_rival = |it: &&Candidate| {
        !std::ptr::eq(*it, longest)
            && (it.is_owner || it.path.length() > 0 || records(it).is_none() || records(it) != records(longest))
    };
    (suspects.visits < MOST_VISITS && !suspects.is_open && !suspects.all.iter().any(|it| is_rival(&it)))
        .then(|| longest.clone())
}

/// A pointer with a known block was followed already, and led elsewhere.
fn may_reach(Context { memory, .. }: Context, start: u64, address: u64) -> bool {
    start <= address
        && memory.mapping_before(start) == memory.mapping_before(address)
        && blocks::size_at(start, |it| memory.word(it)).is_none()
}

/// Returns those of the innermost function of the user's, be it inlined or not.
fn variables_around<'a>(context: Context<'a>, instruction: u64) -> Option<Vec<&'a Variable>> {
    let routine = context.frame().routine.as_ref()?;
    let around = routine.scopes.iter().rev().filter(|scope| scope.contains(instruction) && !scope.ranges.is_empty());
    let mut all = Vec::new();
    for scope in around.skip_while(|scope| scope.owner != Owner::User) {
        all.extend(scope.variables(&context.scopes.program));
        if scope.is_function {
            return Some(all);
        }
    }
    None
}

impl<'a> Suspects<'a> {
    fn visit(&mut self, path: &Path<'a>, place: Option<Place>, type_: &Rc<Type>, depth: usize) {
        let Context { scopes, memory, .. } = path.context;
        self.visits += 1;
        let type_name = type_.name.as_deref().unwrap_or_default();
        if depth > DEEPEST || self.visits > MOST_VISITS {
            return;
        }
        if let Some((offset, element)) = elements_of(scopes, type_) {
            let start = place.and_then(|place| place.plus(offset).number(8, memory));
            let is_sequence = containers::sequence(type_name).is_some();
            if start.is_none_or(|start| !is_sequence && may_reach(path.context, start, self.used.address)) {
                self.suspect(path, &element, is_sequence);
            }
            if path.hops < MOST_HOPS && !(is_sequence && start.is_some()) {
                let is_table = is_sequence || !matches!(element.shape, Shape::Record { .. } | Shape::Array(_));
                let onward = if is_table { path.hop().then(None, 1) } else { path.hop() };
                self.visit(&onward, start.map(Place::Memory), &element, depth + 1);
            }
        } else if let (Shape::Array(array), None) = (&type_.shape, &place) {
            // An array of a fixed size that has no place is in the frame, or in registers.
            let is_elsewhere =
                size_of(scopes, type_, 0).is_none() || path.hops == 0 && memory.is_on_stack(self.used.address);
            scopes
                .type_(&array.element)
                .filter(|_| is_elsewhere)
                .into_iter()
                .for_each(|it| self.suspect(path, &it, true));
        } else if let Shape::Pointer(_) = type_.shape {
            // A pointer to nothing in particular may be cast to anything.
            let start = place.and_then(|place| place.number(8, memory));
            self.is_open |= path.hops == 0 && start.is_none_or(|it| may_reach(path.context, it, self.used.address));
        } else if let Shape::Record { members, .. } = &type_.shape {
            for (member, own) in members.iter().filter_map(|it| Some((it, scopes.type_(&it.type_)?))) {
                let shown = member.name.as_ref().and_then(|name| as_written(name, type_name));
                let onward = shown.map_or_else(|| path.clone(), |name| path.then(Some(name), 1));
                self.visit(&onward, place.as_ref().map(|it| it.plus(member.offset)), &own, depth + 1);
            }
        }
    }

    fn suspect(&mut self, path: &Path<'a>, element: &Rc<Type>, is_owner: bool) {
        if self.fits(path, element) {
            let element = Some(Rc::clone(element));
            self.all.push(Candidate {
                path: path.clone(),
                start: 0,
                bytes: None,
                element,
                row: None,
                slot: None,
                is_owner,
            });
        }
    }

    /// A loop goes through records a whole number at a time. A plain element is read whole, or several at once.
    fn fits(&self, path: &Path, element: &Type) -> bool {
        let Some(bytes) = size_of(path.context.scopes, element, 0).filter(|&bytes| bytes > 0) else { return false };
        let (size, is_in_step) = (
            u64::from(self.used.size),
            !matches!(self.used.motion, Some(Motion::Stride(stride)) if stride.unsigned_abs() % bytes != 0),
        );
        match element.shape {
            // A record that has pointers of its own is more likely the way to the data, unless the loop steps by just its size.
            Shape::Record { .. } | Shape::Array(_) => {
                let is_own_stride =
                    matches!(self.used.motion, Some(Motion::Stride(stride)) if stride.unsigned_abs() == bytes);
                is_in_step && (is_own_stride || !leads_on(path.context.scopes, element))
            }
            _ => is_in_step && (size == bytes || size >= 16 && size % bytes == 0),
        }
    }
}
