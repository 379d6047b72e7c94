//! Gathers precise accesses and branch records in bounded memory, from a live run or a file.

use foldhash::HashMap;
use stallscope_evidence::{Block, DataAccess, Edge, Frame, Hardware, ImageId, Level, ThreadId};
use stallscope_perf_data::{Branch, Sample};

const MOST_ACCESSES: usize = 100_000;
/// Of edges, and of blocks. Past it, the rarest are forgotten.
const MOST_PAIRS: usize = 200_000;
/// A longer way between two records is a gap in them, as across an interrupt.
const LONGEST_BLOCK: u64 = 4096;

#[derive(Default)]
pub(crate) struct Gatherer {
    pub accesses: Vec<DataAccess>,
    seen: u64,
    /// One in 2^this of the accesses is kept.
    halvings: u32,
    edges: HashMap<(Frame, Frame), Sums>,
    blocks: HashMap<(Frame, Frame), Sums>,
}

/// How often it was seen, how often with a figure, and the figures' sum.
#[derive(Clone, Copy, Default)]
struct Sums {
    seen: u64,
    measured: u64,
    total: u64,
}

impl Gatherer {
    /// `is_timer` is for an event that counts time, and not accesses. `place` is asked only for an access that is kept.
    pub fn access(
        &mut self,
        sample: &Sample,
        is_timer: bool,
        place: impl FnOnce() -> Option<(u64, ThreadId, ImageId, Frame)>,
    ) {
        const STORE: u64 = 4;
        let source = sample.data_source.unwrap_or(0);
        let level = level_of(source);
        // An event that has no address reports 0.
        let Some(address) = sample.address.filter(|&address| address != 0) else { return };
        self.seen += 1;
        if let Some((time_ns, thread, image, instruction)) =
            (self.seen.trailing_zeros() >= self.halvings).then(place).flatten()
        {
            let latency = sample.weight.filter(|&cycles| cycles > 0).and_then(|cycles| cycles.try_into().ok());
            let (writes, period) = (source & STORE != 0, (!is_timer).then_some(sample.period));
            self.accesses.push(DataAccess {
                time_ns,
                thread,
                image,
                instruction,
                address,
                writes,
                level,
                latency,
                period,
            });
        }
        if self.accesses.len() > MOST_ACCESSES {
            let mut keeps = [false, true].into_iter().cycle();
            self.accesses.retain(|_| keeps.next() == Some(true));
            self.halvings += 1;
        }
    }

    /// `latest_first` is one sample's records.
    pub fn branches(&mut self, latest_first: impl Iterator<Item = Branch>, locate: impl Fn(u64) -> Option<Frame>) {
        let mut later: Option<(Frame, u16)> = None;
        for branch in latest_first.filter(|branch| branch.from != 0 || branch.to != 0) {
            let (from, to) = (locate(branch.from), locate(branch.to));
            if let Some(edge) = from.zip(to) {
                self.edges.entry(edge).or_default().add(branch.mispredicted.map(u64::from));
            }
            if let Some((start, (end, cycles))) = to.zip(later)
                && start.module == end.module
                && end.address.wrapping_sub(start.address) < LONGEST_BLOCK
            {
                self.blocks.entry((start, end)).or_default().add((cycles > 0).then_some(cycles.into()));
            }
            later = from.map(|from| (from, branch.cycles));
        }
        for pairs in [&mut self.edges, &mut self.blocks].into_iter().filter(|pairs| pairs.len() > MOST_PAIRS) {
            let mut counts = Vec::from_iter(pairs.values().map(|sums| sums.seen));
            let middle = *counts.select_nth_unstable(MOST_PAIRS / 2).1;
            pairs.retain(|_, sums| sums.seen > middle);
        }
    }

    pub fn finish(self, samples_all_loads: bool) -> Hardware {
        let sorted = |pairs: HashMap<(Frame, Frame), Sums>| std::collections::BTreeMap::from_iter(pairs).into_iter();
        let edge = |((from, to), sums): (_, Sums)| Edge { from, to, taken: sums.seen, mispredicted: sums.scaled() };
        let block = |((start, end), sums): (_, Sums)| Block { start, end, runs: sums.seen, cycles: sums.scaled() };
        let mut accesses = self.accesses;
        let periods = accesses.iter_mut().filter_map(|access| access.period.as_mut());
        periods.for_each(|period| *period = period.saturating_mul(1 << self.halvings));
        accesses.sort_by_key(|access| access.time_ns);
        Hardware {
            accesses,
            accesses_seen: self.seen,
            samples_all_loads,
            edges: sorted(self.edges).map(edge).collect(),
            blocks: sorted(self.blocks).map(block).collect(),
        }
    }
}

impl Sums {
    fn add(&mut self, figure: Option<u64>) {
        self.seen += 1;
        self.measured += u64::from(figure.is_some());
        self.total += figure.unwrap_or(0);
    }

    fn scaled(self) -> Option<u64> {
        (self.measured > 0).then(|| (self.total as f64 * self.seen as f64 / self.measured as f64).round() as u64)
    }
}

/// Decodes a `perf_mem_data_src`. Kernels fill in a level's number, an older bit for each level, or both.
pub fn level_of(source: u64) -> Option<Level> {
    use Level::*;
    const BY_BIT: [Level; 11] =
        [L1, FillBuffer, L2, L3, Memory, RemoteMemory, RemoteMemory, RemoteCache, RemoteCache, Uncached, Uncached];
    let is_set = |bit: u32| source >> bit & 1 == 1;
    let (hit, miss, modified_elsewhere, remote, from_peer) = (is_set(6), is_set(7), is_set(23), is_set(37), is_set(39));
    let by_bit = (0..BY_BIT.len()).find(|&place| is_set(8 + place as u32)).map(|place| BY_BIT[place]);
    let by_number = match source >> 33 & 15 {
        1 => Some(L1),
        2 => Some(L2),
        3 | 11 => Some(L3),
        4 | 6 => Some(L4),
        5 | 12 => Some(FillBuffer),
        8 | 10 => Some(Uncached),
        9 | 14 => Some(FarMemory),
        13 => Some(Memory),
        _ => None,
    };
    match by_number.or(by_bit) {
        _ if modified_elsewhere || from_peer => Some(OtherCore),
        Some(L1 | L2) if miss && !hit => Some(PastL1),
        Some(L3) if miss && !hit => Some(Memory),
        Some(Memory) if remote => Some(RemoteMemory),
        Some(L2 | L3 | L4) if remote => Some(RemoteCache),
        level => level,
    }
}
