//! Chooses which samples a long or wide run keeps.
//!
//! Working sets and speeds come from samples close in time, so whole windows are kept or dropped.
//! Of every 2^level windows exactly one is kept: the run is covered evenly, and which one is
//! pseudo-random so that no periodic program is always caught in the same phase. Each level keeps
//! a subset of the level before.

use stallscope_evidence::ThreadId;

pub const SAMPLING_WINDOW_NS: u64 = 64_000_000;

/// The first levels choose the same windows for all threads, so that sampling can rest between
/// them. Later ones choose for each group of threads, or a wide run would keep only a few windows.
const SHARED_LEVELS: u32 = 3;
/// Threads started together stay together, since sharing shows only between threads sampled at once.
const GROUP_SIZE: usize = 4;

#[derive(Default)]
pub(super) struct Thinning {
    level: u32,
}

impl Thinning {
    /// False when there is nothing left to halve.
    pub fn halve(&mut self) -> bool {
        self.level = (self.level + 1).min(u64::BITS - 1);
        self.level < u64::BITS - 1
    }

    pub fn keeps_any(&self, time_ns: u64) -> bool {
        (0..self.level.min(SHARED_LEVELS)).all(|level| is_chosen(time_ns, level, 0))
    }

    pub fn keeps(&self, time_ns: u64, thread: ThreadId) -> bool {
        let group = (thread.index() / GROUP_SIZE) as u64;
        self.keeps_any(time_ns) && (SHARED_LEVELS..self.level).all(|level| is_chosen(time_ns, level, group))
    }
}

/// Whether the time lies in the chosen half of its pair of stretches, each 2^level windows long.
fn is_chosen(time_ns: u64, level: u32, group: u64) -> bool {
    let stretch = (time_ns / SAMPLING_WINDOW_NS) >> level;
    let mut hash = std::hash::DefaultHasher::new();
    std::hash::Hash::hash(&(stretch / 2, level, group), &mut hash);
    std::hash::Hasher::finish(&hash) & 1 == stretch & 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_level_keeps_one_window_of_every_block_and_only_ones_kept_before() {
        let kept = |level| -> Vec<u64> {
            (0..1024).filter(|window| Thinning { level }.keeps(window * SAMPLING_WINDOW_NS, ThreadId::new(9))).collect()
        };
        for level in 1..8 {
            let blocks: Vec<u64> = kept(level).iter().map(|window| window >> level).collect();
            assert_eq!(blocks, (0..1024 >> level).collect::<Vec<_>>());
            let before = kept(level - 1);
            assert!(kept(level).iter().all(|window| before.contains(window)));
        }
    }
}
