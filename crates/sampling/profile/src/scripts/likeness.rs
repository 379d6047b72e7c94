//! Finds the script's frames for a sample at whose own instant they were not read.
//!
//! Reading them at every sample would slow the program too much. So a sample takes them from the reading near it in time whose
//! native frames are most like its own, and a line keeps the callee that it really had.

use stallscope_evidence::{Context, Frame};

/// This many readings on either side are tried.
const REACH: usize = 16;
/// What ran before the first reading is the interpreter's start.
const BEFORE_FIRST_NS: u64 = 15_000_000;

#[derive(Clone, Copy)]
pub(crate) struct Native<'a> {
    pub context: Context,
    /// The innermost comes first. A sample in the kernel may have none.
    pub frames: &'a [Frame],
}

/// Returns each reading's likeness to the most alike of the others within reach.
pub(crate) fn crowding<R>(readings: &[R], likeness: impl Fn(&R, &R) -> Option<i32>) -> Vec<i32> {
    let of_one = |(index, own): (usize, &R)| {
        let others = (index.saturating_sub(REACH)..readings.len().min(index + REACH)).filter(|&it| it != index);
        others.filter_map(|other| likeness(own, &readings[other])).max().unwrap_or(0)
    };
    readings.iter().enumerate().map(of_one).collect()
}

/// `readings` are of one thread, in order of time, and `facts_of` gives one's time and crowding. `likeness_to` gives its
/// likeness to the sample.
///
/// A sample that is like none of them is in rare code, and so are the readings that are like no other. It takes one of those,
/// or the hottest line would get its share of such samples on top of its own.
pub(crate) fn most_alike<R>(
    readings: &[R],
    time_ns: u64,
    facts_of: impl Fn(&R) -> (u64, i32),
    likeness_to: impl Fn(&R) -> Option<i32>,
) -> Option<&R> {
    let time_of = |reading: &R| facts_of(reading).0;
    (time_ns.saturating_add(BEFORE_FIRST_NS) >= time_of(readings.first()?)).then_some(())?;
    let later = readings.partition_point(|reading| time_of(reading) < time_ns);
    let near = &readings[later.saturating_sub(REACH)..readings.len().min(later + REACH)];
    let scored = near.iter().filter_map(|it| {
        Some((
            likeness_to(it)?.saturating_mul(2) - facts_of(it).1.max(0),
            std::cmp::Reverse(time_of(it).abs_diff(time_ns)),
            it,
        ))
    });
    scored.max_by_key(|(likeness, nearness, _)| (*likeness, *nearness)).map(|(.., reading)| reading)
}

impl Native<'_> {
    /// Returns None if the two are in different libraries, and have no caller in common.
    pub fn likeness(self, other: Native) -> Option<i32> {
        const SAME_FUNCTION_BYTES: u64 = 1024;
        let same_context = i32::from(self.context == other.context);
        let (Some((leaf, callers)), Some((its_leaf, its_callers))) =
            (self.frames.split_first(), other.frames.split_first())
        else {
            return (same_context == 1).then_some(0);
        };
        let shared = callers.iter().filter(|frame| its_callers.contains(frame)).count() as i32;
        let is_beside = leaf.module == its_leaf.module;
        // The leaf of a sample without callers is all that tells one callee from another.
        let is_near = is_beside
            && leaf.address.abs_diff(its_leaf.address) < SAME_FUNCTION_BYTES
            && callers.is_empty()
            && its_callers.is_empty();
        let differing = (callers.len() + its_callers.len()) as i32 - 2 * shared;
        (is_beside || shared > 0)
            .then_some(4 * shared - differing.min(3) + 2 * i32::from(is_beside) + i32::from(is_near) + 2 * same_context)
    }
}

#[cfg(test)]
mod tests {
    use stallscope_evidence::ModuleId;

    use super::*;

    #[test]
    fn a_sample_takes_the_line_of_its_own_callee_and_else_none() {
        let frames = |all: &[(usize, u64)]| {
            Vec::from_iter(all.iter().map(|&(module, address)| Frame { module: ModuleId::new(module), address }))
        };
        let (sorting, adding) = (frames(&[(0, 10), (0, 70)]), frames(&[(1, 10), (0, 90)]));
        let readings = [(100, &adding, "add"), (200, &sorting, "sort"), (300, &adding, "later add")];
        let line_of = |time_ns, own: &[Frame]| {
            let native = |frames| Native { context: Context::User, frames };
            most_alike(&readings, time_ns, |it| (it.0, 0), |it| native(own).likeness(native(it.1))).map(|it| it.2)
        };
        assert_eq!(
            [line_of(101, &sorting), line_of(199, &adding), line_of(201, &adding)],
            ["sort", "add", "later add"].map(Some)
        );
        assert_eq!(line_of(200, &frames(&[(2, 10), (0, 50)])), None);
    }

    #[test]
    fn a_sample_in_rare_code_takes_a_rare_readings_line_and_not_the_hottest() {
        let leaf = |address: u64| [Frame { module: ModuleId::new(0), address }];
        let likeness = |one: u64, other: u64| {
            let (context, [one, other]) = (Context::User, [one, other].map(leaf));
            Native { context, frames: &one }.likeness(Native { context, frames: &other })
        };
        let leaves = [0x100, 0x110, 0x120, 0x9000, 0x130];
        let readings = Vec::from_iter(crowding(&leaves, |a, b| likeness(*a, *b)).into_iter().enumerate());
        let taken_by =
            |own| most_alike(&readings, 1, |it| (it.0 as u64, it.1), |it| likeness(own, leaves[it.0])).map(|it| it.0);
        assert_eq!([0x108, 0x5000].map(taken_by), [1, 3].map(Some));
    }
}
