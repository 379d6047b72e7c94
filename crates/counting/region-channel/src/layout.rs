//! Where each word lies. Programs keep the library that they were built with, so a change needs a
//! new `FORMAT` beside this one.

use std::sync::atomic::{AtomicU64, Ordering};

/// It holds the path of the memory.
pub const VARIABLE: &str = "STALLSCOPE_REGIONS";
pub(crate) const NAME: &str = "stallscope-regions";
pub(crate) const FORMAT: u64 = 1;
/// The place of a region fits this many bits, and the rest of a trail's entry is the time.
pub(crate) const PLACE_BITS: u32 = 24;
pub(crate) const TRAIL_ENTRIES: usize = 4096;
pub(crate) const NAME_WORDS: usize = 16;
pub const MOST_IN_A_LANE: usize = 1024;
pub const DEEPEST: usize = 64;

pub(crate) mod header {
    pub const FORMAT: usize = 0;
    pub const FREE: usize = 1;
    pub const PROBE_COUNT: usize = 2;
    pub const WANTS_TRAILS: usize = 3;
    pub const LATEST_LANE: usize = 4;
    /// How often a lane has changed hands.
    pub const CLAIMS: usize = 5;
    pub const STRAY_ENDS: usize = 6;
    pub const SKIPPED: usize = 7;
    pub const PROBES: usize = 8;
}

/// Lanes and regions are in lists, and the first word of each leads to the one before.
pub(crate) const EARLIER: usize = 0;

/// One thread's at a time. The next thread takes it over, with its sums.
pub(crate) mod lane {
    pub const IS_TAKEN: usize = 1;
    pub const TID: usize = 2;
    pub const LATEST_REGION: usize = 3;
    pub const STEPS: usize = 4;
    /// A ring of the times at which the innermost region changed.
    pub const TRAIL: usize = 5;
}

pub(crate) mod region {
    pub const PARENT: usize = 1;
    pub const CALLS: usize = 2;
    pub const ELAPSED_NS: usize = 3;
    pub const OPEN_SINCE_NS: usize = 4;
    /// Calls that something else had to end.
    pub const UNENDED: usize = 5;
    pub const NAME: usize = 6;
    /// For each probe: the count, the enabled and running times, and how often it could not be read.
    pub const SUMS: usize = NAME + super::NAME_WORDS;
    pub const SUM_WORDS: usize = 4;
}

/// Any process may have scribbled on it, so no place is trusted.
#[derive(Clone, Copy)]
pub(crate) struct Memory<'a>(pub &'a [AtomicU64]);

impl<'a> Memory<'a> {
    #[inline]
    pub fn get(self, place: usize) -> u64 {
        self.0.get(place).map_or(0, |word| word.load(Ordering::Acquire))
    }

    #[inline]
    pub fn set(self, place: usize, value: u64) {
        self.0.get(place).inspect(|word| word.store(value, Ordering::Release));
    }

    /// For a word that has one writer.
    #[inline]
    pub fn add(self, place: usize, amount: u64) {
        self.set(place, self.get(place).wrapping_add(amount));
    }

    /// Returns what it held.
    pub fn add_shared(self, place: usize, amount: u64) -> u64 {
        self.0.get(place).map_or(u64::MAX, |word| word.fetch_add(amount, Ordering::AcqRel))
    }

    pub fn replace(self, place: usize, old: u64, new: u64) -> bool {
        let swap = |word: &AtomicU64| word.compare_exchange(old, new, Ordering::AcqRel, Ordering::Acquire).is_ok();
        self.0.get(place).is_some_and(swap)
    }

    /// On cache lines of its own.
    pub fn allocate(self, words: usize) -> Option<usize> {
        let words = words.next_multiple_of(16);
        let start = usize::try_from(self.add_shared(header::FREE, words as u64)).ok()?;
        (start.checked_add(words)? <= self.0.len()).then_some(start)
    }

    /// The latest first.
    pub fn list(self, head: usize, most: usize) -> impl Iterator<Item = usize> + use<'a> {
        let follow = move |place| Some(self.get(place) as usize).filter(|next| (1..self.0.len()).contains(next));
        std::iter::successors(follow(head), move |&place| follow(place + EARLIER)).take(most)
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> + use<'a> {
        self.list(header::LATEST_LANE, 1 << 16)
    }

    pub fn name(self, place: usize) -> Vec<u8> {
        let bytes = (0..NAME_WORDS).flat_map(|word| self.get(place + region::NAME + word).to_le_bytes());
        bytes.take_while(|&byte| byte != 0).collect()
    }
}

/// In steps of 64 ns. It wraps after 19 hours, so only differences mean anything.
#[inline]
pub(crate) fn stamp(time_ns: u64) -> u64 {
    time_ns >> 6 << PLACE_BITS
}
