//! Turns what a look found into evidence.

use stallscope_evidence::{Element, Frame, Holder, Sighting};
use stallscope_machine::Arch;

use crate::choice::Choice;
use crate::search::{Candidate, Linked};
use crate::uses::Use;
use crate::{allocation, blocks};

fn plain(instruction: Frame, nearest: Holder, element: Element) -> Sighting {
    Sighting {
        instruction,
        nearest,
        whole: None,
        field: None,
        is_past_first: false,
        element,
        allocation: None,
        times: 1,
    }
}

fn within(instruction: Frame, used: Use, holder: &Candidate) -> Option<Sighting> {
    let (element, field) = holder.element_at(used);
    let is_past_first = used.address - holder.start >= element.bytes;
    Some(Sighting { field, is_past_first, ..plain(instruction, holder.holder()?, element) })
}

pub(crate) fn of_choice(arch: Arch, instruction: Frame, used: Use, choice: &Choice) -> Option<Sighting> {
    let own = within(instruction, used, &choice.nearest)?;
    let whole = choice.whole.holder().filter(|whole| *whole != own.nearest);
    Some(Sighting { whole, allocation: allocation::find(arch, &choice.aliases), ..own })
}

pub(crate) fn of_container(instruction: Frame, (start, path, type_): &Linked) -> Option<Sighting> {
    let element = Element { type_name: type_.name.as_deref().map(String::from), ..Element::default() };
    Some(plain(instruction, Holder { name: path.name()?, start: *start, bytes: None, rows: 1 }, element))
}

/// The field follows from where the array starts, which its block may show. Go's registers always point at an element.
pub(crate) fn of_suspect(instruction: Frame, used: Use, suspect: Candidate) -> Option<Sighting> {
    let (memory, is_go) = (suspect.path.context.memory, suspect.path.root.language == gimli::DW_LANG_Go);
    let at_base = || used.base.and_then(|base| Some((base, blocks::size_at(base, |it| memory.word(it))?)));
    let block = at_base().filter(|(start, bytes)| used.address.wrapping_sub(*start) < *bytes);
    let block = block
        .or_else(|| blocks::mapped_around(used.address, memory.mapping_before(used.address)?, |it| memory.word(it)));
    let start = block.map(|(start, _)| start).or(used.base.filter(|&base| is_go && base <= used.address));
    let placed = Candidate { start: start.unwrap_or(used.address), bytes: block.map(|(_, bytes)| bytes), ..suspect };
    let own = within(instruction, used, &placed)?;
    let nearest = Holder { start: block.map_or(0, |(start, _)| start), ..own.nearest };
    Some(Sighting { nearest, field: own.field.filter(|_| start.is_some()), is_past_first: true, ..own })
}
