//! Precise samples of loads, and branch records, beside the timer samples of `diagnose`.

use stallscope_event_syntax::Levels;
use stallscope_perf_data::{Attr, Events, branch_bit, sample_bit};
use stallscope_pmu::{Host, Rate, Sampler, Subject, Wish};

use crate::record::open_events::OpenEvents;
use stallscope_process::tree;

/// Enough to judge the few hot instructions of a run of a second.
const RATE: Rate = Rate::Frequency(400);
const RING_BYTES: usize = 64 << 10;

pub(crate) struct Precise {
    pub open_events: OpenEvents,
    pub events: Events,
    pub samples_all_loads: bool,
}

impl Precise {
    /// None where the hardware has neither, or where the timers need the descriptors.
    pub fn open(host: &Host, pid: u32, at_exec: bool, descriptor_limit: u64) -> Option<Self> {
        let mut cycles = host.event("cycles")?;
        cycles.modifiers.levels = Some(Levels::USER);
        let branches = branch_bit::ANY | branch_bit::USER;
        let wish =
            Wish { events: vec![cycles], memory: true, branches, rate: Some(RATE), inherit: true, ..Wish::default() };
        let mut samplers = host.plan_sampling(&wish).ok()?.samplers;
        samplers.retain(|sampler| sampler.layout.sample_type & (sample_bit::BRANCH_STACK | sample_bit::DATA_SRC) != 0);
        for Sampler { layout, .. } in &mut samplers {
            (layout.tracks, layout.is_monotonic) = (false, true);
        }
        let threads = Vec::from_iter(tree::threads_under(pid).into_iter().map(|(_, tid)| (tid, String::new())));
        let needed = threads.len() * samplers.len() * stallscope_machine::online_cpus("/".as_ref()).len();
        (1..=descriptor_limit / 8).contains(&(needed as u64)).then_some(())?;

        let samples_all_loads = samplers.iter().any(|sampler| sampler.encoding().pmu == "ibs_op");
        let (open_events, mut events) =
            (OpenEvents::open(&samplers, &Subject::Threads(threads), at_exec, RING_BYTES).ok()?, Events::default());
        for described in open_events.described().ok()? {
            events.add(Attr::parse(&described.attr)?, described.ids).ok()?;
        }
        (at_exec || open_events.set_enabled(true).is_ok()).then_some(Self { open_events, events, samples_all_loads })
    }
}
