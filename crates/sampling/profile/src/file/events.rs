//! What a file's events stand for, and how much of each a sample holds.

use foldhash::HashMap;
use stallscope_evidence::profile::SampledEvent;
use stallscope_perf_data::{Event, Events, Sample, flag};

use super::SampleFile;

/// Names for the core's unhalted cycles.
const CYCLES: [&str; 9] = [
    "cycles",
    "cpu-cycles",
    "cpu_cycles",
    "cpu_clk_unhalted.thread",
    "cpu_clk_unhalted.thread_p",
    "cpu_clk_unhalted.core",
    "cpu_clk_unhalted.core_p",
    "ls_not_halted_cyc",
    "ibs_op",
];
const INSTRUCTIONS: [&str; 5] =
    ["inst_retired.any", "inst_retired.any_p", "inst_retired.prec_dist", "inst_retired", "ex_ret_instr"];

impl SampleFile {
    pub fn sampled_events(&self) -> Vec<SampledEvent> {
        let coverage = |index: usize| self.circumstances.coverage.get(index).copied().flatten();
        let events = self.events().iter().enumerate();
        events.map(|(index, event)| SampledEvent { coverage: coverage(index), ..describe(event) }).collect()
    }
}

fn describe(Event { attr, name }: &Event) -> SampledEvent {
    let (pmu, written) = match name.split('/').collect::<Vec<_>>()[..] {
        [event, terms, ..] if terms.is_empty() || terms.split(',').all(|term| term.contains('=')) => ("", event),
        [pmu, terms, ..] => (pmu, terms),
        _ => ("", name.as_str()),
    };
    let written = written.split([':', ',']).next().unwrap_or_default().to_lowercase();
    let generic_name = match attr.generic_name() {
        Some(generic) => generic,
        None if written == "ibs_op" => written.clone(),
        None if CYCLES.contains(&written.as_str()) => "cycles".into(),
        None if INSTRUCTIONS.contains(&written.as_str()) => "instructions".into(),
        None => written.clone(),
    };
    // With cnt_ctl, IBS counts operations and not cycles.
    let is_time = attr.is_clock()
        || ["cycles", "ref-cycles"].contains(&generic_name.as_str())
        || CYCLES.contains(&written.as_str()) && !name.contains("cnt_ctl=1");
    let core = if pmu.starts_with("cpu_") || pmu.starts_with("armv") { pmu } else { "" };
    let scope = format!("{core} {}", attr.flags & (flag::EXCLUDE_USER | flag::EXCLUDE_KERNEL));
    let lacks_kernel = attr.has(flag::EXCLUDE_KERNEL);
    SampledEvent {
        name: name.clone(),
        generic_name,
        scope,
        lacks_kernel,
        is_clock: attr.is_clock(),
        is_time,
        ..Default::default()
    }
}

/// The counts that were last read with a sample. They must be fed in the order of the file or of time.
#[derive(Default)]
pub(super) struct Readings(HashMap<(u64, u32), u64>);

impl Readings {
    /// A sample that reads its group stands for what each member counted since the sample before.
    #[inline]
    pub fn each_period(&mut self, events: &Events, event: usize, sample: &Sample, mut take: impl FnMut(usize, u64)) {
        let mut counts = sample.counts().peekable();
        if counts.peek().is_none() {
            return take(event, sample.period);
        }
        // An inherited event reads each thread's own count, under one ID.
        let thread = if events.all[event].attr.has(flag::INHERIT) { sample.tid } else { 0 };
        for (id, member, count) in counts.filter_map(|(id, count)| Some((id, events.with_id(id)?, count))) {
            match count.checked_sub(self.0.insert((id, thread), count).unwrap_or(0)).unwrap_or(count) {
                0 => {}
                period => take(member, period),
            }
        }
    }
}
