//! Puts a script's frames, as they were read from its interpreter, among the native frames of a stack.

mod digests;
mod likeness;
mod saved;

use stallscope_evidence::{Frame, SourceFrame};
use stallscope_inspect::python;

use crate::Library;

pub(crate) use digests::{Digests, digest_of, digests_of};
pub(crate) use likeness::{Native, crowding, most_alike};
pub use saved::{SavedReading, SavedScripts};

/// What a native frame has to do with running scripts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Evaluator,
    /// It is any other function of the interpreter, or code that the interpreter generated.
    Plumbing,
    Outside,
}

/// Returns the groups of a stack, with a frame for the collector if that was at work.
pub(crate) fn groups_of<T>(stack: &python::Stack, mut intern: impl FnMut(&SourceFrame) -> T) -> Vec<Vec<T>> {
    let mut groups = Vec::from_iter(stack.groups.iter().map(|group| Vec::from_iter(group.iter().map(&mut intern))));
    if let Some(innermost) = groups.first_mut().filter(|_| stack.is_collecting) {
        innermost.insert(
            0,
            intern(&SourceFrame { function: Some(SourceFrame::COLLECTOR.into()), ..SourceFrame::default() }),
        );
    }
    groups
}

/// All frames are innermost first. Those up to the first evaluator stay, since they say what the innermost line was doing.
/// Further out, a script's frames replace the interpreter's. The native stack may end before the script's does.
pub(crate) fn merge<T: Copy>(native: &[T], groups: &[Vec<T>], part_of: impl Fn(T) -> Part) -> Vec<T> {
    let (mut merged, mut groups, mut is_inside) = (Vec::new(), groups.iter(), true);
    let last_evaluator = native.iter().rposition(|&frame| part_of(frame) == Part::Evaluator);
    for (depth, &frame) in native.iter().enumerate() {
        let part = part_of(frame);
        merged.extend((is_inside || part == Part::Outside).then_some(frame));
        if part == Part::Evaluator {
            is_inside = false;
            merged.extend(groups.by_ref().take(if Some(depth) == last_evaluator { usize::MAX } else { 1 }).flatten());
        }
    }
    merged.extend(groups.flatten());
    merged
}

/// Returns the frames that say what a line was doing: those up to the first evaluator.
pub(crate) fn innermost<'a>(native: &'a [Frame], library: &Library) -> &'a [Frame] {
    const MOST: usize = 12;
    let evaluator = native.iter().position(|&frame| library.part_of(frame) == Part::Evaluator);
    &native[..evaluator.map_or(native.len(), |depth| depth + 1).min(MOST)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(native: &str, groups: &[&str]) -> String {
        let part_of = |frame: char| match frame {
            'E' => Part::Evaluator,
            'p' => Part::Plumbing,
            _ => Part::Outside,
        };
        let groups = Vec::from_iter(groups.iter().map(|group| Vec::from_iter(group.chars())));
        String::from_iter(merge(&Vec::from_iter(native.chars()), &groups, part_of))
    }

    #[test]
    fn each_evaluator_stands_for_a_group_and_a_short_stack_loses_none() {
        assert_eq!(merged("npEppnpEppm", &["12", "3"]), "npE12n3m");
        assert_eq!(merged("npEpm", &["12", "3"]), "npE123m");
        assert_eq!(merged("nn", &["12", "3"]), "nn123");
    }
}
