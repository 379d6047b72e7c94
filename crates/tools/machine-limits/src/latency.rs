//! The time of a load against the size of the data, and the cache sizes that this shows.

use std::io;
use std::time::Instant;

use stallscope_machine::{Caches, Latency};

use crate::bound_threads::untouched;

const LINE: usize = 64;
const LOADS: usize = 60_000;
/// Enough to fill any cache in which the data could stay.
const MOST_WARMING_LOADS: usize = 1 << 20;
const LARGEST_BYTES: u64 = 1 << 30;

/// Follows one cycle through the lines in random order, which no prefetcher can guess.
pub(crate) fn curve(most_bytes: u64) -> io::Result<Vec<Latency>> {
    let sizes = (12..=30).flat_map(|power| [1u64 << power, 3 << (power - 1)]);
    let sizes = Vec::from_iter(sizes.filter(|&bytes| bytes <= (most_bytes / 2).min(LARGEST_BYTES)));
    let mut memory = untouched(sizes.last().copied().unwrap_or(LINE as u64))?;
    let (lines, _) = memory.as_chunks_mut::<LINE>();
    let next = |lines: &[[u8; LINE]], offset: usize| {
        usize::from_ne_bytes(*lines.as_flattened()[offset..].first_chunk().expect("a line"))
    };
    let (mut random, mut linked, mut at) = (fastrand::Rng::with_seed(1), 1, 0);
    let measure = |&bytes: &u64| {
        // Each new line joins the cycle behind a random one.
        for line in linked..bytes as usize / LINE {
            let before = random.usize(..line);
            let after = next(lines, before * LINE);
            lines[line][..8].copy_from_slice(&after.to_ne_bytes());
            lines[before][..8].copy_from_slice(&(line * LINE).to_ne_bytes());
        }
        linked = bytes as usize / LINE;
        let mut chase = |loads: usize| {
            let started = Instant::now();
            at = std::hint::black_box((0..loads).fold(at, |at, _| next(lines, at)));
            started.elapsed().as_secs_f64() * 1e9 / loads as f64
        };
        chase(if linked > 2 * MOST_WARMING_LOADS { LOADS } else { (2 * linked).min(MOST_WARMING_LOADS) });
        Latency { bytes, nanoseconds: (0..4).map(|_| chase(LOADS)).fold(f64::MAX, f64::min) }
    };
    Ok(sizes.iter().map(measure).collect())
}

/// Each cache is a plateau, and holds as much as is still nearer to that than to the next.
pub(crate) fn steps(curve: &[Latency]) -> Caches {
    const FLAT: f64 = 1.3;
    /// Running out of TLB entries makes smaller steps than this.
    const LEAST_STEP: f64 = 2.0;
    /// Against L1. A slower plateau is L3, and L2 went unseen.
    const SLOWEST_L2: f64 = 7.0;
    /// And a slower one than this is memory, whatever follows.
    const SLOWEST_CACHE_NS: f64 = 60.0;
    let mut plateaus = Vec::<f64>::new();
    for three in curve.windows(3).filter(|it| it[2].nanoseconds < FLAT * it[0].nanoseconds) {
        let level = three[1].nanoseconds;
        plateaus.extend(plateaus.last().is_none_or(|last| level >= LEAST_STEP * last).then_some(level));
    }
    // Walks of the page tables may keep memory from ever being flat.
    let slowest = curve.last().map(|point| point.nanoseconds);
    plateaus.extend(slowest.filter(|&it| plateaus.last().is_some_and(|last| it >= LEAST_STEP * last)));
    let mut caches = Caches::default();
    for (index, pair) in plateaus.windows(2).enumerate().filter(|(_, pair)| pair[0] < SLOWEST_CACHE_NS) {
        let threshold = (pair[0] * pair[1]).sqrt();
        let bytes = curve.iter().filter(|point| point.nanoseconds < threshold).map(|point| point.bytes).max();
        match index {
            0 => caches.level1_data = bytes,
            1 if pair[0] < SLOWEST_L2 * plateaus[0] => caches.level2 = bytes,
            _ => caches.last_level = bytes,
        }
    }
    caches
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each cache serves the part of the loads that it can hold, beyond a sharp first step.
    fn modelled(levels: &[(u64, f64)], memory_ns: f64) -> Vec<Latency> {
        let sizes = (12..29).flat_map(|power| [1u64 << power, 3 << (power - 1)]);
        let time = |bytes: u64| {
            levels.iter().rev().fold(memory_ns, |slower, &(size, own)| {
                let hits = (size as f64 / bytes as f64).powi(3).min(1.0);
                hits * own + (1.0 - hits) * slower
            })
        };
        sizes.map(|bytes| Latency { bytes, nanoseconds: time(bytes) }).collect()
    }

    #[test]
    fn steps_give_the_sizes_and_a_missing_level_stays_unknown() {
        let found = steps(&modelled(&[(32 << 10, 1.2), (1 << 20, 4.0), (16 << 20, 18.0)], 110.0));
        assert_eq!(found, Caches { level1_data: Some(32 << 10), level2: Some(1 << 20), last_level: Some(16 << 20) });
        let found = steps(&modelled(&[(32 << 10, 1.2), (16 << 20, 18.0)], 110.0));
        assert_eq!((found.level2, found.last_level), (None, Some(16 << 20)));
        assert_eq!(steps(&modelled(&[], 5.0)), Caches::default());
    }
}
