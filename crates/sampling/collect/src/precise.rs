//! Precise samples of loads, and branch records, beside the timer samples of `diagnose`.

use stallscope_event_syntax::Role;
use stallscope_perf_data::{Events, branch_bit, sample_bit};
use stallscope_pmu::{Host, Rate, Sampler, Subject, Wish};

use crate::record::open_events::OpenEvents;
use stallscope_process::tree;

/// Enough to judge the few hot instructions of a run of a second.
const RATE: Rate = Rate::Frequency(400);
const RING_BYTES: usize = 64 << 10;
/// A new thread pays about 2 µs for each event that it inherits, and a sampler is one event on every CPU.
const MOST_INHERITED: usize = 400;

pub(crate) struct Precise {
    pub open_events: OpenEvents,
    pub events: Events,
    pub samples_all_loads: bool,
}

impl Precise {
    /// None where the hardware has neither, or where the timers need the descriptors.
    pub fn open(host: &Host, pid: u32, at_exec: bool, descriptor_limit: u64) -> Option<Self> {
        let cpus = stallscope_machine::online_cpus("/".as_ref()).len();
        let samplers = affordable(&precise_samplers(host), cpus);
        let threads = Vec::from_iter(tree::threads_under(pid).into_iter().map(|(_, tid)| (tid, String::new())));
        let needed = threads.len() * samplers.len() * cpus;
        (1..=descriptor_limit / 8).contains(&(needed as u64)).then_some(())?;

        let samples_all_loads = samplers.iter().any(|sampler| sampler.event.has_role(Role::OnlySamples));
        let open_events = OpenEvents::open(&samplers, &Subject::Threads(threads), at_exec, RING_BYTES).ok()?;
        let events = open_events.events().ok()?;
        (at_exec || open_events.set_enabled(true).is_ok()).then_some(Self { open_events, events, samples_all_loads })
    }
}

/// The group of loads, and then those of stores and branches as far as new threads can bear them.
fn affordable(samplers: &[Sampler], cpus: usize) -> Vec<Sampler> {
    let mut groups = Vec::from_iter(samplers.chunk_by(|_, next| !next.leads));
    groups.sort_by_key(|group| group.iter().all(|it| it.layout.sample_type & sample_bit::DATA_SRC == 0));
    let mut kept = Vec::new();
    for group in groups {
        if kept.is_empty() || (kept.len() + group.len()) * cpus <= MOST_INHERITED {
            kept.extend_from_slice(group);
        }
    }
    kept
}

/// What `diagnose` samples beside its timers.
pub fn precise_samplers(host: &Host) -> Vec<Sampler> {
    let branches = branch_bit::ANY | branch_bit::USER;
    let events = Vec::from_iter(host.event("cycles:u"));
    let wish = Wish { events, memory: true, branches, rate: Some(RATE), inherit: true, ..Wish::default() };
    let mut samplers = host.plan_sampling(&wish).map(|plan| plan.samplers).unwrap_or_default();
    // Zen 3's branch records, which come with an event that we did not name, do not say what was mispredicted.
    let has = |sampler: &Sampler, bit: u64| sampler.layout.sample_type & bit != 0;
    samplers.retain(|it| has(it, sample_bit::DATA_SRC) || has(it, sample_bit::BRANCH_STACK) && it.origin.is_some());
    for Sampler { layout, .. } in &mut samplers {
        (layout.tracks, layout.is_monotonic) = (false, true);
    }
    samplers
}

#[cfg(test)]
mod tests {
    use stallscope_perf_sys::Layout;

    use super::*;

    #[test]
    fn a_wide_machine_samples_loads_first_and_splits_no_group() {
        let event = Host::live().event("dummy").unwrap();
        let asked =
            [(true, 0), (true, sample_bit::DATA_SRC), (false, sample_bit::DATA_SRC), (true, sample_bit::DATA_SRC)];
        let samplers = Vec::from_iter(asked.into_iter().enumerate().map(|(place, (leads, sample_type))| {
            let layout = Layout { sample_type, ..Layout::default() };
            Sampler { event: event.clone(), layout, leads, inherit: true, origin: Some(place) }
        }));
        let kept = |cpus| Vec::from_iter(affordable(&samplers, cpus).iter().filter_map(|it| it.origin));
        assert_eq!([kept(64), kept(128), kept(448)], [vec![1, 2, 3, 0], vec![1, 2, 3], vec![1, 2]]);
    }
}
