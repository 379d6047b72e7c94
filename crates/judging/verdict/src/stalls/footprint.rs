//! How much memory a set of sampled addresses was drawn from.
//!
//! Their spread does not tell: two small tables may lie far apart. How closely they crowd does.

use stallscope_evidence::Recording;

use super::pace::Step;
use crate::order::Order;
use crate::significance::Precision;
use crate::sorting::median;
use crate::{DataName, Extent};

/// The distance to an address's third nearest neighbour is steadier than that to the nearest.
const NEIGHBOURS: usize = 3;
/// A gap of this many times the usual one does not come by chance, and is a hole between two arrays.
pub(crate) const HOLE_IN_GAPS: u64 = 30;
/// An access that steps over more cache lines no longer goes through its data in order.
pub(crate) const LONGEST_ORDERLY_LINES: u64 = 4;
/// A short window follows a working set that moves; a long one resolves one with holes in it.
const WINDOWS: [usize; 2] = [32, 1024];

/// For each of a thread's addresses, in order of time, the size of an evenly used table in which
/// its line would come up as often.
pub(super) fn around_each(addresses: &[u64], line_bytes: u64) -> Option<Vec<u64>> {
    if !Precision::Rough.is_met_by(addresses.len()) {
        return None;
    }
    let mut sizes = vec![u64::MAX; addresses.len()];
    for window in WINDOWS {
        let windows = addresses.len().div_ceil(window);
        for part in 0..windows {
            let mut order: Vec<usize> =
                (part * addresses.len() / windows..(part + 1) * addresses.len() / windows).collect();
            order.order_by_key(|&index| addresses[index]);
            for (rank, &index) in order.iter().enumerate() {
                let near = &order[rank.saturating_sub(NEIGHBOURS)..order.len().min(rank + NEIGHBOURS + 1)];
                let mut distances: Vec<u64> =
                    near.iter().map(|&other| addresses[other].abs_diff(addresses[index])).collect();
                distances.sort_unstable();
                let size = distances[NEIGHBOURS].saturating_mul(2 * order.len() as u64) / NEIGHBOURS as u64;
                sizes[index] = sizes[index].min(size.max(line_bytes));
            }
        }
    }
    Some(sizes)
}

/// The size of the table that samples very close in time come from, which is smaller than the
/// above when the working set moves on within a millisecond.
pub(super) fn at_short_gaps(steps: &[Step]) -> Option<u64> {
    /// Of the gaps below this, the shortest few are used: a fixed number, or in a long run a fixed part.
    const SHORT_NS: f64 = 450_000.0;
    const SHORTEST_GAPS: usize = 15;
    const ONE_GAP_IN: usize = 25;
    /// Two random points of a table lie a median of 0.29 of its size apart.
    const SIZE_PER_DISTANCE: f64 = 3.4;
    // A thread that got no CPU between two samples shows the same address in both.
    let moved = steps.iter().filter(|step| step.change != 0.0);
    let short =
        moved.take_while(|step| step.gap_ns < SHORT_NS).take(steps.len().div_ceil(ONE_GAP_IN).max(SHORTEST_GAPS));
    let distances: Vec<f64> = short.map(|step| step.change.abs()).collect();
    (Precision::Rough.is_met_by(distances.len()))
        .then(|| median(distances))?
        .map(|distance| (distance * SIZE_PER_DISTANCE) as u64)
}

/// The bytes that the addresses cover, leaving out the holes between separate arrays.
pub(super) fn covered(mut addresses: Vec<u64>, line_bytes: u64) -> u64 {
    const CLUSTER: usize = 8;
    addresses.sort_unstable();
    addresses.dedup_by_key(|address| *address / line_bytes);
    // The accesses of one iteration cluster, so where there are many, only one of each cluster is used.
    let step = if addresses.len() > CLUSTER * CLUSTER { CLUSTER } else { 1 };
    let thinned: Vec<u64> = addresses.iter().copied().step_by(step).collect();
    let gaps: Vec<u64> = thinned.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let widest = median(gaps.clone()).unwrap_or(0).saturating_mul(HOLE_IN_GAPS);
    gaps.into_iter().filter(|&gap| gap <= widest).sum::<u64>().saturating_add(line_bytes)
}

/// False for more than the program had in memory. Some allocators strew their pages over terabytes, and a few
/// addresses from those cannot be told from one huge table.
pub(super) fn is_believable(recording: &Recording, size: u64) -> bool {
    const WITHOUT_A_MEASURE: u64 = 1 << 40;
    match recording.run.limits.peak_resident_bytes {
        0 => size < WITHOUT_A_MEASURE,
        resident => size / 2 <= resident,
    }
}

pub(super) fn extent(recording: &Recording, bytes: Option<u64>, data: DataName) -> Extent {
    Extent { data, bytes: bytes.filter(|&size| is_believable(recording, size)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(address_of: impl Fn(u64, u64) -> u64) -> Vec<u64> {
        (1..2000u64).map(|i| address_of(i, (i * i).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20)).collect()
    }

    fn typical(addresses: &[u64]) -> u64 {
        median(around_each(addresses, 64).unwrap()).unwrap()
    }

    #[test]
    fn a_large_table_is_sized_within_a_factor_of_two() {
        let addresses = drawn(|_, random| random % (64 << 20));
        assert!((32 << 20..128 << 20).contains(&typical(&addresses)));
        assert!((60 << 20..65 << 20).contains(&covered(addresses, 64)));
    }

    #[test]
    fn small_tables_far_apart_and_a_moving_tile_are_small() {
        assert!(typical(&drawn(|_, random| ((random % 16) << 30) | ((random / 16) % 4096))) < 128 << 10);
        assert!(typical(&drawn(|i, random| ((i / 64) << 24) | (random % 65536))) < 128 << 10);
    }
}
