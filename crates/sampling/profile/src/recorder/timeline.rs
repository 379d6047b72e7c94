//! Keeps the timeline bounded by merging ticks, which loses detail but no time.

use stallscope_evidence::{Slice, State, ThreadId, Tick};

pub(crate) const BRIEF_THREADS: ThreadId = ThreadId::new(0);
const MOST_SLICES: usize = 200_000;
const MOST_TICKS: usize = 20_000;

#[derive(Default)]
pub(crate) struct Timeline {
    ticks: Vec<Tick>,
    slices: usize,
    shortest_tick_ns: u64,
}

impl Timeline {
    pub fn ticks(&self) -> &[Tick] {
        &self.ticks
    }

    pub fn into_ticks(self) -> Vec<Tick> {
        self.ticks
    }

    pub fn shortest_tick_ns(&self) -> u64 {
        self.shortest_tick_ns
    }

    pub fn push(&mut self, tick: Tick) {
        let end_ns = tick.end_ns;
        self.append(tick);
        if (self.slices > MOST_SLICES || self.ticks.len() > MOST_TICKS) && self.ticks.len() > 2 {
            self.shortest_tick_ns = 2 * end_ns / self.ticks.len() as u64;
            self.slices = 0;
            for tick in std::mem::take(&mut self.ticks) {
                self.append(tick);
            }
        }
    }

    fn append(&mut self, mut tick: Tick) {
        let before = self.ticks.len().checked_sub(2).map(|index| &self.ticks[index]);
        let last_start_ns = before.map_or(0, |before| before.end_ns);
        if let Some(last) = self.ticks.last().filter(|last| last.end_ns - last_start_ns < self.shortest_tick_ns) {
            tick.slices = merge(before.map_or(&[], |before| &before.slices), &last.slices, &tick.slices);
            self.slices -= last.slices.len();
            self.ticks.pop();
        }
        self.slices += tick.slices.len();
        self.ticks.push(tick);
    }
}

/// Adds up two ticks, and folds threads that began and ended within them into one.
fn merge(before: &[Slice], first: &[Slice], second: &[Slice]) -> Vec<Slice> {
    let mut slices = [first, second].concat();
    add_up(&mut slices);
    for slice in slices.iter_mut().filter(|slice| slice.state == State::Exited) {
        if before.binary_search_by_key(&slice.thread, |earlier| earlier.thread).is_err() {
            slice.thread = BRIEF_THREADS;
        }
    }
    add_up(&mut slices);
    slices.shrink_to_fit();
    slices
}

/// Leaves one slice a thread, in the state of its last.
fn add_up(slices: &mut Vec<Slice>) {
    slices.sort_by_key(|slice| slice.thread);
    slices.dedup_by(|later, total| {
        let same = later.thread == total.thread;
        if same {
            total.running_us += later.running_us;
            total.queued_us += later.queued_us;
            total.system_us += later.system_us;
            total.faults += later.faults;
            total.state = later.state;
        }
        same
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_of_threads_stays_bounded_and_loses_no_time() {
        let slice = |thread, state| Slice {
            thread: ThreadId::new(thread),
            running_us: 7,
            queued_us: 0,
            system_us: 0,
            faults: 0,
            state,
        };
        let mut timeline = Timeline::default();
        for tick in 0..10_000 {
            let lasting = (1..=40).map(|thread| slice(thread, State::Runnable));
            let brief = (0..20).map(|i| slice(100 + tick * 20 + i, State::Exited));
            timeline.push(Tick { end_ns: (tick as u64 + 1) * 10_000_000, slices: lasting.chain(brief).collect() });
        }
        let slices: Vec<_> = timeline.ticks.iter().flat_map(|tick| &tick.slices).collect();
        assert!(slices.len() <= MOST_SLICES);
        assert_eq!(slices.iter().map(|slice| slice.running_us).sum::<u64>(), 10_000 * 60 * 7);
        assert_eq!(timeline.ticks.last().unwrap().end_ns, 100_000_000_000);
    }
}
