//! Tells objects on the heap apart, which have no names.
//!
//! Large arrays lie end to end, so no hole parts them. But each is used by instructions of its own.

use std::ops::RangeInclusive;

use crate::order::grouped;
use crate::significance::Precision;
use crate::sorting::median;
use crate::stalls::footprint::HOLE_IN_GAPS;

/// An instruction's addresses that lie further apart belong to different objects, unless it has few.
const WIDEST_HOLE: u64 = 4 << 20;
/// The fields of one record are used by different instructions.
const SAME_RECORD: u64 = 256;

/// The spans that were seen in use, in order, from pairs of an instruction and an address of one process.
pub(super) fn objects<I: Ord>(accesses: impl Iterator<Item = (I, u64)>) -> Vec<RangeInclusive<u64>> {
    let mut spans = Vec::new();
    for mut addresses in grouped(accesses).into_values() {
        addresses.sort_unstable();
        let usual = median(addresses.windows(2).map(|pair| pair[1] - pair[0]).collect()).unwrap_or(0);
        let widest = usual.saturating_mul(HOLE_IN_GAPS).clamp(WIDEST_HOLE, 64 * WIDEST_HOLE);
        // A few stray addresses would tie together all that lies between them.
        let widest = if !Precision::Rough.is_met_by(addresses.len()) { 0 } else { widest };
        spans.extend(addresses.chunk_by(|a, b| b - a <= widest).map(|run| (run[0], run[run.len() - 1], run.len())));
    }
    spans.sort_unstable();
    let mut merged: Vec<(u64, u64, usize)> = Vec::new();
    for (start, last, count) in spans {
        match merged.last_mut().filter(|earlier| start <= earlier.1.saturating_add(SAME_RECORD)) {
            Some(earlier) => *earlier = (earlier.0, earlier.1.max(last), earlier.2 + count),
            None => merged.push((start, last, count)),
        }
    }
    merged
        .into_iter()
        .filter(|(.., count)| Precision::Rough.is_met_by(*count))
        .map(|(start, last, _)| start..=last)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_that_lie_end_to_end_stay_apart_and_strays_have_no_size() {
        const MB: u64 = 1 << 20;
        let walk = |instruction, start, bytes| (0..100).map(move |i| (instruction, start + i * bytes / 100));
        let first = walk(1, 100 * MB, 50 * MB).chain(walk(2, 100 * MB + 8, 50 * MB));
        let strays = [(4, 120 * MB), (4, 170 * MB), (5, 900 * MB)];
        let found = objects(first.chain(walk(3, 150 * MB, 200 * MB)).chain(strays));
        assert_eq!(Vec::from_iter(found.iter().map(|it| (it.start() / MB, it.end() / MB))), [(100, 149), (150, 348)]);
    }
}
