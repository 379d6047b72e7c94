//! A change to the program, in words that follow "Try:", and what it should save.

use stallscope_runtimes::VectorFlags;
use stallscope_verdict::{Advice, Cause, Change, Finding, Named, Saving};

use super::data::{listed, whole, with_field};
use crate::units::{bytes, percent};

pub(crate) fn change(change: &Change) -> String {
    let or_array = |array: &Option<Named>| array.as_ref().map_or("the array".into(), whole);
    match change {
        Change::SplitOff(fields) => {
            let names = listed(fields.names.iter().map(|name| format!("`{name}`")));
            format!("keep {names} in an array of {} own.", if fields.names.len() == 1 { "its" } else { "their" })
        }
        Change::SwapLoops(array) => {
            let index = array
                .as_ref()
                .filter(|it| it.element.row.is_some())
                .map(|it| if it.element.is_by_columns { " (its first index)" } else { " (its last index)" });
            format!(
                "swap this loop with the one around it, so that the inner one goes through {} in order{}.",
                or_array(array),
                index.unwrap_or_default()
            )
        }
        Change::WorkInTiles(array) => format!(
            "work in tiles of 32 by 32, and write in order inside each, so that each cache line of {} is used up at once. Swapping the loops alone would only move the strides to another access.",
            or_array(array)
        ),
        Change::Pad { array, stride, line_bytes } => {
            let element = array.as_ref().map(|it| &it.element).filter(|it| (1..=*line_bytes).contains(&it.bytes));
            let is_row = element.is_none_or(|it| it.row.is_none_or(|row| row.saturating_mul(it.bytes) == *stride));
            let part = if !is_row { "plane" } else if element.is_some_and(|it| it.is_by_columns) { "column" } else { "row" };
            let lengths = element.map_or_else(
                || format!("by {}", bytes(*line_bytes)),
                |it| format!("from {} to {} elements", stride / it.bytes, stride.saturating_add(*line_bytes) / it.bytes),
            );
            format!("pad each {part} of {} {lengths}, so that they spread over all sets of the cache.", or_array(array))
        }
        Change::Stagger => {
            "pad the arrays of this loop, so that each starts a few cache lines further into its page than the last."
                .into()
        }
        Change::Part(shared) => match &shared[..] {
            [one] if one.is_array || one.field.is_none() => {
                format!(
                    "pad or align each thread's part of {} to 128 bytes, or add up in a local variable.",
                    whole(one)
                )
            }
            [one] => format!(
                "give {} a cache line of its own (align it to 128 bytes), or add up in a local variable.",
                with_field(one)
            ),
            all => format!(
                "put {} on cache lines of their own (align each to 128 bytes), or add up in local variables.",
                listed(all.iter().map(with_field))
            ),
        },
        Change::VisitInOrder(array) => {
            format!(
                "visit {} in the order it is laid out (sort the indices, or store linked nodes in the order they are visited), make it smaller, or batch independent lookups and prefetch them.",
                whole(array)
            )
        }
        Change::PackNodes(nodes) => {
            format!(
                "keep what {} leads to in one array, in the order it is visited, or use a flat container.",
                whole(nodes)
            )
        }
        Change::PassLessOften(arrays) => {
            format!(
                "pass over {} less often: fuse the loops that use the same data, work in blocks that fit the L2 cache, or use smaller types.",
                listed(arrays.iter().map(whole))
            )
        }
        Change::MatchStore { stored, loaded } => {
            format!(
                "build the {loaded} bytes in a local variable and store them at once, or read them back {stored} at a time, as they were written."
            )
        }
        Change::UseHugePages => "each page is touched once, so take fewer and larger ones: huge pages, through madvise or GLIBC_TUNABLES=glibc.malloc.hugetlb=1.".into(),
        Change::AllocateOnce(arrays) => format!(
            "allocate {} once and reuse the room, or keep freed memory (MALLOC_TRIM_THRESHOLD_, MALLOC_MMAP_THRESHOLD_).",
            listed(arrays.iter().map(whole))
        ),
        Change::Optimize(build) => format!("build it {}.", build.compiler.optimize),
        Change::Vectorize { build, flags: VectorFlags { vectorize, persuade, .. }, .. } => match (build.level, build.is_for_one_cpu) {
            (Some(3..), Some(true)) => format!("get this loop vectorized: {persuade}."),
            (Some(..3), _) => format!("build with {vectorize}, so that this loop is vectorized."),
            _ => format!("build with {vectorize}, so that this loop is vectorized. If that is not enough, {persuade}."),
        },
        Change::WidenVectors { flags, .. } => format!("build with {}, for this CPU's wider vectors.", flags.use_this_cpu),
    }
}

/// Where the advice is to do less, the gain depends on how much less, so only its upper end is told.
pub(crate) fn saving(finding: &Finding) -> Option<String> {
    const WORTH_TELLING: f64 = 0.03;
    let Saving { low, high } = finding.saving.filter(|saving| saving.high >= WORTH_TELLING)?;
    Some(match finding.advice {
        Advice::Change(_) => format!("That should save {:.0} to {} of the time.", 100.0 * low, percent(high)),
        _ if finding.cause == Cause::Compute => format!("That could save up to {} of the time.", percent(high)),
        _ => format!("That could save {:.0} to {} of the time.", 100.0 * low, percent(high)),
    })
}
