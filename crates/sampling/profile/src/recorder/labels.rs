//! Ties samples and looks to the regions that a program names.

use std::collections::{BTreeMap, HashMap};

use stallscope_evidence::{BlockedCall, NamedRegion, Sample, State, Wait};

/// From a TID and a time to a label: a number that stands for one thread's region.
type Labeller = Box<dyn FnMut(u32, u64) -> Option<u32>>;

#[derive(Default)]
pub(super) struct Labels {
    pub labeller: Option<Labeller>,
    looks: HashMap<u32, BTreeMap<Option<Wait>, u64>>,
    calls: HashMap<u32, BTreeMap<BlockedCall, u64>>,
    regions: Vec<NamedRegion>,
    indices: HashMap<u32, u32>,
}

impl Labels {
    pub fn at(&mut self, tid: u32, time_ns: u64) -> Option<u32> {
        self.labeller.as_mut()?(tid, time_ns)
    }

    pub fn look(&mut self, tid: u32, time_ns: u64, state: State, call: Option<&BlockedCall>) {
        if let Some(label) = self.at(tid, time_ns).filter(|_| state != State::Exited) {
            if let Some(call) = call {
                return *self.calls.entry(label).or_default().entry(call.generalized()).or_default() += 1;
            }
            let wait = if let State::Blocked(wait, _) = state { Some(wait) } else { None };
            *self.looks.entry(label).or_default().entry(wait).or_default() += 1;
        }
    }

    pub fn name(&mut self, region: NamedRegion, labels: Vec<u32>) {
        let mut looks = BTreeMap::new();
        for (wait, count) in labels.iter().filter_map(|label| self.looks.remove(label)).flatten() {
            *looks.entry(wait).or_default() += count;
        }
        let blocked_in = labels.iter().filter_map(|label| self.calls.remove(label)).flatten().collect();
        self.indices.extend(labels.into_iter().map(|label| (label, self.regions.len() as u32)));
        self.regions.push(NamedRegion { looks: Vec::from_iter(looks), blocked_in, ..region });
    }

    /// Turns the samples' labels into indices.
    pub fn finish(self, samples: &mut [Sample]) -> Vec<NamedRegion> {
        samples.iter_mut().for_each(|it| it.region = it.region.and_then(|label| self.indices.get(&label).copied()));
        self.regions
    }
}
