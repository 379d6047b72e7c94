//! The tool's side: offers the memory, and reads what the program put there.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use stallscope_perf_sys::own::{Probe, monotonic_ns};
use stallscope_perf_sys::{Reading, SharedWords};

use crate::layout::{self, DEEPEST, MOST_IN_A_LANE, Memory, PLACE_BITS, TRAIL_ENTRIES, header, lane, region};

pub struct Listener {
    shared: SharedWords,
    probes: usize,
    lanes_by_tid: HashMap<u32, usize>,
    claims_seen: u64,
}

#[derive(Debug, Default)]
pub struct Heard {
    /// Each after the region around it, and else in the order of their first calls.
    pub regions: Vec<RegionTotals>,
    pub stray_ends: u64,
    /// Calls past the limits.
    pub skipped: u64,
}

/// One region of all threads. Its figures include the regions inside it.
#[derive(Clone, Debug, Default)]
pub struct RegionTotals {
    /// Its name, after those of the regions around it and slashes.
    pub path: String,
    /// That have ended.
    pub calls: u64,
    pub unended: u64,
    pub open: u64,
    /// For each thread, the time in calls that have ended, and in the one that is open.
    pub times_ns: Vec<[u64; 2]>,
    pub readings: Vec<Option<Reading>>,
    /// What `region_at` calls it.
    pub places: Vec<u32>,
}

impl Listener {
    /// With trails, `region_at` works.
    pub fn open(probes: &[Probe], wants_trails: bool) -> Option<Self> {
        let shared = SharedWords::create(layout::NAME, 1 << PLACE_BITS).ok()?;
        let (memory, words) = (Memory(shared.words()), probes.iter().flat_map(Probe::encode));
        words.enumerate().for_each(|(index, word)| memory.set(header::PROBES + index, word));
        memory.allocate(header::PROBES + probes.len() * Probe::WORDS)?;
        memory.set(header::PROBE_COUNT, probes.len() as u64);
        memory.set(header::WANTS_TRAILS, wants_trails.into());
        memory.set(header::FORMAT, layout::FORMAT);
        Some(Self { shared, probes: probes.len(), lanes_by_tid: HashMap::new(), claims_seen: 0 })
    }

    /// The value for the program's `VARIABLE`.
    pub fn path(&self) -> Option<PathBuf> {
        self.shared.path()
    }

    /// The innermost region that a thread was in. None also if its trail no longer reaches that far back.
    pub fn region_at(&mut self, tid: u32, monotonic_ns: u64) -> Option<u32> {
        let memory = Memory(self.shared.words());
        if std::mem::replace(&mut self.claims_seen, memory.get(header::CLAIMS)) != self.claims_seen {
            self.lanes_by_tid.extend(memory.lanes().map(|own| (memory.get(own + lane::TID) as u32, own)));
        }
        let own = *self.lanes_by_tid.get(&tid)?;
        let entry = |step: u64| memory.get(own + lane::TRAIL + step as usize % TRAIL_ENTRIES);
        let is_later =
            |step| (layout::stamp(monotonic_ns).wrapping_sub(entry(step) >> PLACE_BITS << PLACE_BITS) as i64) < 0;
        let oldest = || memory.get(own + lane::STEPS).saturating_sub(TRAIL_ENTRIES as u64 - 1);
        let (first, mut end) = (oldest(), memory.get(own + lane::STEPS));
        let mut start = first;
        while start < end {
            let middle = start + (end - start) / 2;
            if is_later(middle) { end = middle } else { start = middle + 1 }
        }
        let step = start.checked_sub(1).filter(|&step| step >= first)?;
        let place = (entry(step) % (1 << PLACE_BITS)) as u32;
        (place != 0 && step >= oldest()).then_some(place)
    }

    pub fn heard(&self) -> Heard {
        let (memory, now_ns) = (Memory(self.shared.words()), monotonic_ns());
        let lanes = memory.lanes().flat_map(|own| memory.list(own + lane::LATEST_REGION, MOST_IN_A_LANE));
        let mut places = Vec::from_iter(lanes.take(memory.0.len() / region::SUMS));
        places.sort_unstable();
        places.dedup();
        // A region's key is the first place of each region on its path, which sorts them as a tree.
        let (mut keys, mut firsts) = (HashMap::from([(0, Vec::new())]), HashMap::new());
        let mut regions = BTreeMap::<Vec<usize>, RegionTotals>::new();
        for place in places {
            let parent = keys.get(&(memory.get(place + region::PARENT) as usize));
            let Some(mut key) = parent.filter(|key| key.len() < DEEPEST).cloned() else { continue };
            let name = String::from_utf8_lossy(&memory.name(place)).into_owned();
            let path = regions.get(&key).map_or(name.clone(), |parent| format!("{}/{name}", parent.path));
            key.push(*firsts.entry((key.last().copied(), name)).or_insert(place));
            let readings = vec![Some(Reading::default()); self.probes];
            let totals = regions.entry(key.clone()).or_insert(RegionTotals { path, readings, ..Default::default() });
            totals.add(memory, place, now_ns);
            keys.insert(place, key);
        }
        let [stray_ends, skipped] = [header::STRAY_ENDS, header::SKIPPED].map(|place| memory.get(place));
        Heard { regions: regions.into_values().collect(), stray_ends, skipped }
    }
}

impl RegionTotals {
    fn add(&mut self, memory: Memory, place: usize, now_ns: u64) {
        let get = |word: usize| memory.get(place + word);
        let open_ns = Some(get(region::OPEN_SINCE_NS)).filter(|&since| since > 0).map(|it| now_ns.saturating_sub(it));
        self.calls = self.calls.saturating_add(get(region::CALLS));
        self.unended = self.unended.saturating_add(get(region::UNENDED));
        self.open += u64::from(open_ns.is_some());
        self.times_ns.push([get(region::ELAPSED_NS), open_ns.unwrap_or(0)]);
        self.places.push(place as u32);
        for (index, sum) in self.readings.iter_mut().enumerate() {
            let [count, enabled_ns, running_ns, failures] =
                [0, 1, 2, 3].map(|word| get(region::SUMS + index * region::SUM_WORDS + word));
            // What some threads counted would pass for all.
            *sum = sum.filter(|_| failures == 0).map(|sum| sum.plus(Reading { count, enabled_ns, running_ns }));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Channel, Marker};

    fn pair() -> (Listener, Channel) {
        let listener = Listener::open(&[Probe::of_usage(stallscope_perf_sys::own::Figure::Faults)], true).unwrap();
        let channel = Channel::open(&listener.path().unwrap()).unwrap();
        (listener, channel)
    }

    #[test]
    fn a_trail_says_where_a_thread_was_until_it_is_overwritten() {
        let (mut listener, channel) = pair();
        let (mut marker, tid) = (Marker::new(&channel), nix::unistd::gettid().as_raw() as u32);
        let mut times = Vec::new();
        for (name, begins) in [("a", true), ("b", true), ("b", false), ("a", false)] {
            if begins {
                _ = marker.begin(name.as_bytes())
            } else {
                assert!(marker.end_named(name.as_bytes()))
            }
            times.push(monotonic_ns());
            std::thread::sleep(std::time::Duration::from_micros(5));
        }
        let regions = listener.heard().regions;
        let path = |place| &*regions.iter().find(|region| region.places == [place]).unwrap().path;
        let found = Vec::from_iter(times.iter().map(|&time| listener.region_at(tid, time).map(path)));
        assert_eq!(found, [Some("a"), Some("a/b"), Some("a"), None]);
        for _ in 0..TRAIL_ENTRIES {
            let ticket = marker.begin(b"a");
            marker.end(ticket);
        }
        assert_eq!(listener.region_at(tid, times[0]), None);
    }

    #[test]
    fn calls_past_the_limits_are_counted_and_stay_balanced() {
        let (listener, channel) = pair();
        let mut marker = Marker::new(&channel);
        (0..DEEPEST + 3).for_each(|_| _ = marker.begin(b"deep"));
        assert!((0..DEEPEST + 3).all(|_| marker.end_named(b"deep")) && !marker.end_named(b"deep"));
        let heard = listener.heard();
        assert_eq!((heard.regions.len(), heard.skipped, heard.stray_ends), (DEEPEST, 3, 1));
        assert!(heard.regions.iter().all(|region| (region.calls, region.unended, region.open) == (1, 0, 0)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn every_call_is_counted_once_however_it_ends(calls in prop::collection::vec((0..3u8, any::<bool>()), 0..60)) {
            let (listener, channel) = pair();
            for _ in 0..2 {
                let mut marker = Marker::new(&channel);
                for &(name, begins) in &calls {
                    if begins { marker.begin(&[b'a' + name]); } else { marker.end_named(&[b'a' + name]); }
                }
            }
            let regions = listener.heard().regions;
            prop_assert!(regions.iter().all(|region| region.times_ns.len() == 1 && region.open == 0));
            let begun = calls.iter().filter(|(_, begins)| *begins).count() as u64;
            prop_assert_eq!(regions.iter().map(|region| region.calls).sum::<u64>(), 2 * begun);
        }

        #[test]
        fn scribbled_memory_harms_neither_side(words in prop::collection::vec((1..4300usize, 0..4400u64, any::<bool>()), 1..40)) {
            let (mut listener, channel) = pair();
            let mut marker = Marker::new(&channel);
            marker.begin(b"a");
            for (index, (place, value, is_huge)) in words.into_iter().enumerate() {
                let place = if index % 2 == 0 { place % 32 } else { 4128 + place % 64 };
                Memory(listener.shared.words()).set(place, if is_huge { !value } else { value });
            }
            Marker::new(&channel).begin(b"b");
            prop_assert!(marker.end_named(b"a"));
            listener.region_at(nix::unistd::gettid().as_raw() as u32, monotonic_ns());
            prop_assert!(listener.heard().regions.len() < 1 << 16);
        }
    }
}
