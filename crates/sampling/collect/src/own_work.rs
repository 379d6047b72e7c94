//! Samples a piece of our own work as `record` would sample a program, to see what really arrives.

use std::io;

use stallscope_evidence::Level;
use stallscope_perf_data::{Raw, sample_bit};
use stallscope_pmu::{Sampler, Subject};
use stallscope_profile::level_of;

use crate::record::open_events::OpenEvents;

const RING_BYTES: usize = 512 << 10;

/// What one sampler gave.
#[derive(Debug, Default)]
pub struct Taken {
    pub name: String,
    /// Whether its samples name the very instruction.
    pub is_precise: bool,
    /// The share of the time for which it had a counter, where that can be told.
    pub coverage: Option<f64>,
    /// The instruction of each sample.
    pub addresses: Vec<u64>,
    /// Of each load that has a level.
    pub levels: Vec<Level>,
    pub most_branches: usize,
    /// For each recorded branch that says so, whether it was mispredicted.
    pub mispredictions: Vec<bool>,
}

/// `samplers` is not empty, and the work fills no more than a ring.
pub fn sample_own_work(samplers: &[Sampler], work: impl FnOnce()) -> io::Result<Vec<Taken>> {
    const LOAD: u64 = 2;
    let this_thread = Subject::Threads(vec![(nix::unistd::gettid().as_raw() as u32, String::new())]);
    let mut open_events = OpenEvents::open(samplers, &this_thread, false, RING_BYTES)?;
    let events = open_events.events()?;
    open_events.set_enabled(true)?;
    work();
    open_events.set_enabled(false)?;
    let mut all = Vec::from_iter(samplers.iter().zip(open_events.totals(false)).map(|(sampler, (coverage, _))| {
        // Arm's core PMU accepts a precision, and is no more precise for it.
        let has_precision = sampler.layout.precision > 0 && cfg!(target_arch = "x86_64");
        let is_precise = has_precision || sampler.layout.sample_type & sample_bit::DATA_SRC != 0;
        Taken { name: sampler.event.name.clone(), is_precise, coverage, ..Taken::default() }
    }));
    open_events.drain(|bytes| {
        let Some((event, sample)) = Raw::first_of(bytes).and_then(|raw| events.sample(raw)) else { return };
        let taken = &mut all[event];
        taken.addresses.push(sample.ip);
        taken.levels.extend(sample.data_source.filter(|source| source & LOAD != 0).and_then(level_of));
        taken.most_branches = taken.most_branches.max(sample.branches().count());
        taken.mispredictions.extend(sample.branches().filter_map(|branch| branch.mispredicted));
    });
    Ok(all)
}
