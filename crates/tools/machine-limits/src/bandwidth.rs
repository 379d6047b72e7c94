//! Bandwidth from each cache and from memory.

use std::io;
use std::sync::Mutex;

use stallscope_machine::{Bandwidth, Caches, Tier};

use crate::Allowance;
use crate::bound_threads::{on_cpus, untouched};
use crate::loops::{BLOCK, Block, Loops, blocks_of};

/// Between the arrays, so that their elements fall in different sets of the caches and banks of the memory.
/// Which is best for memory depends on the machine, by up to a tenth.
const GAPS_IN_BLOCKS: [usize; 3] = [1, 168, 1337];
const HUGE_PAGE_BLOCKS: usize = (2 << 20) / BLOCK;
const TRIALS: usize = 4;
/// Reading the clock takes as long as reading this much from L1.
const LEAST_PASS_BYTES: usize = 1 << 20;

pub(crate) fn of_each_level(
    allowance: &Allowance,
    found: &Caches,
    threads: u32,
    loops: Loops,
) -> io::Result<Vec<Bandwidth>> {
    let size = |of: fn(&Caches) -> Option<u64>| of(found).into_iter().chain(of(&allowance.caches)).min();
    let (each, sharing) = (u64::from(threads), u64::from(threads.div_ceil(allowance.cores.max(1))));
    let second = size(|it| it.level2);
    let third = size(|it| it.last_level).map(|bytes| bytes * allowance.last_caches(threads) / each * 3 / 4);
    let cached = [
        (Tier::L1, size(|it| it.level1_data).map(|bytes| bytes / 2 / sharing)),
        (Tier::L2, second.map(|bytes| bytes / 2 / sharing)),
        // With many cores, a share of L3 may be no more than L2 holds.
        (Tier::L3, third.filter(|&bytes| 2 * bytes >= 3 * allowance.caches.level2.or(second).unwrap_or(0) / sharing)),
    ];
    let all_bytes = allowance.memory_test_bytes(threads);
    let memory = Some(all_bytes / each).filter(|_| all_bytes >= 2 * allowance.caches.last_level.unwrap_or(0));
    let levels =
        cached.into_iter().chain([(Tier::Memory, memory)]).filter_map(|(level, bytes)| Some((level, bytes? as usize)));
    let levels = Vec::from_iter(levels.filter(|(_, bytes)| *bytes >= 3 * BLOCK));

    let largest = levels.iter().map(|(_, bytes)| *bytes).max().unwrap_or(0) + (2 * GAPS_IN_BLOCKS[2] + 1) * BLOCK;
    let buffers = (0..threads).map(|_| untouched(largest as u64).map(Mutex::new)).collect::<io::Result<Vec<_>>>()?;
    let mut results = on_cpus(&allowance.cpus[..threads as usize], |member| {
        let mut buffer = buffers[member.index].lock().expect("it is this member's own");
        let blocks = blocks_of(&mut buffer);
        blocks.fill(Block([1.0; _]));
        let of_level = |&(level, bytes): &(Tier, usize)| {
            let (length, gaps) = match bytes / BLOCK / 3 {
                length if level == Tier::Memory && length > HUGE_PAGE_BLOCKS => {
                    (length - length % HUGE_PAGE_BLOCKS, &GAPS_IN_BLOCKS[..])
                }
                length => (length, &GAPS_IN_BLOCKS[..1]),
            };
            let repeats = LEAST_PASS_BYTES.div_ceil(bytes);
            let gigabytes = (repeats * 3 * length * BLOCK) as f64 / 1e9;
            let mut rate = |pass: &dyn Fn(&mut [Block])| {
                member.best_rate(TRIALS, || {
                    (0..repeats).for_each(|_| pass(blocks));
                    gigabytes
                })
            };
            let read = rate(&|blocks| loops.read(&blocks[..3 * length]));
            let mut triad = |bypasses_caches: bool| {
                let with_gap = |gap: &usize| {
                    rate(&|blocks| {
                        let (sums, rest) = blocks.split_at_mut(length + gap);
                        loops.triad(
                            &mut sums[..length],
                            &rest[..length],
                            &rest[length + gap..][..length],
                            bypasses_caches,
                        )
                    })
                };
                gaps.iter().map(with_gap).fold(0.0, f64::max)
            };
            Bandwidth {
                level,
                threads,
                read,
                triad: triad(false),
                streaming_triad: (level == Tier::Memory).then(|| triad(true)),
            }
        };
        Ok(Vec::from_iter(levels.iter().map(of_level)))
    })?;
    Ok(results.remove(0))
}
