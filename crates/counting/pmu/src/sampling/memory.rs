//! Each vendor's way to sample loads and stores: Intel's PEBS, AMD's IBS and Arm's SPE.

use std::io;

use stallscope_event_syntax::{Event, Source};
use stallscope_machine::Pmu;
use stallscope_perf_abi::{read_bit, sample_bit};
use stallscope_perf_sys::{Kernel, Layout};

use super::wish::USUAL_FREQUENCY;
use super::{Rate, SamplePlan, Sampler, Wish};
use crate::Host;

/// Loads that take fewer cycles hit in L1 or L2. perf's threshold is the same.
const LOAD_LATENCY: u32 = 30;
/// About as many loads and stores as a busy core does in a second.
const ACCESSES_PER_SECOND: u64 = 1_000_000_000;
/// SPE's register for the period lacks the lowest eight bits.
const SPE_PERIOD_STEP: u64 = 256;

/// On Sapphire Rapids and later, sampled loads need this event to lead their group.
pub(super) fn is_helper(event: &Event) -> bool {
    event.name.contains("mem-loads-aux")
}

pub(super) fn samples_data(event: &Event) -> bool {
    ["mem-loads", "mem-stores", "ibs_op", "arm_spe"].iter().any(|name| event.name.contains(name))
}

/// SPE takes no frequency. The kernel writes no samples for it, so the fields are those that we make of its packets.
pub(super) fn spe_layout(event: &Event, wish: &Wish) -> Layout {
    use sample_bit::*;
    let period = match event.period.map(Rate::Period).or(wish.rate).unwrap_or(Rate::Frequency(USUAL_FREQUENCY)) {
        Rate::Period(period) => period,
        Rate::Frequency(frequency) => ACCESSES_PER_SECOND / frequency.clamp(1, 25 * USUAL_FREQUENCY),
    };
    Layout {
        period: period.next_multiple_of(SPE_PERIOD_STEP),
        sample_type: IP | TID | TIME | CPU | ADDR | WEIGHT | DATA_SRC,
        read_format: read_bit::TIME_ENABLED | read_bit::TIME_RUNNING | read_bit::ID | read_bit::LOST,
        // For whole CPUs, only these say which thread an operation is of.
        switches: wish.whole_cpus.is_some(),
        ..Layout::default()
    }
}

impl<K: Kernel> Host<K> {
    pub(super) fn memory_events(&self, wish: &Wish, plan: &mut SamplePlan) -> Vec<Event> {
        let mut found = Vec::new();
        for list in self.pmus.iter().flat_map(memory_lists) {
            let _ = self.resolver().extend(&mut found, &list);
        }
        if found.is_empty() {
            let inferred = if wish.registers == 0 {
                ""
            } else {
                " Addresses come from registers instead, without level or latency."
            };
            plan.note(format!("This machine cannot sample loads and stores (that takes PEBS, IBS or SPE).{inferred}"));
        }
        found
    }

    /// IBS cannot leave out a mode itself. A kernel that lists `swfilt` drops those samples when that is set.
    pub(super) fn filter_ibs_in_software(&self, event: &mut Event) {
        let Source::Counters(encodings) = &mut event.source else { return };
        for encoding in encodings.iter_mut().filter(|_| event.modifiers.levels.is_some()) {
            let can_filter = |pmu: &Pmu| pmu.name == encoding.pmu && pmu.field_layout("swfilt").is_some();
            encoding.config[2] |= u64::from(self.pmus.iter().any(can_filter));
        }
    }

    /// IBS answers every mistake alike, so this tries what else would open.
    pub(super) fn explain_ibs_refusal(&self, sampler: &Sampler, wish: &Wish, error: &io::Error) -> String {
        let whole_cpus = Wish { whole_cpus: Some(stallscope_machine::online_cpus(&self.root)), ..wish.clone() };
        let opens = |sampler: Sampler, wish| self.try_group(&[Sampler { inherit: false, ..sampler }], wish).is_ok();
        if sampler.event.modifiers.levels.is_some() && sampler.encoding().config[2] == 0 {
            let remedy = if sampler.event.is_narrowed { "it takes root or CAP_PERFMON" } else { "ask for both modes" };
            format!("this kernel's IBS cannot tell user from kernel mode (Linux 6.14 can), so {remedy}.")
        } else if wish.whole_cpus.is_none() && opens(sampler.clone(), &whole_cpus) {
            "this kernel's IBS samples only whole CPUs (Linux 6.2 can follow threads), so add -a.".into()
        } else {
            format!("the kernel refuses to sample it in this way ({}).", error.kind())
        }
    }
}

fn memory_lists(pmu @ Pmu { name, .. }: &Pmu) -> Vec<String> {
    if Pmu::is_spe(name) {
        return vec![format!("{name}/ts_enable=1,jitter=1,load_filter=1,store_filter=1/")];
    } else if name == "ibs_op" {
        // A draw by operations is fair to loads. One by cycles favours whatever follows a stall.
        return vec![format!("{name}/cnt_ctl=1/")];
    }
    let has = |alias: &str| pmu.is_core && pmu.alias(alias).is_some();
    let loads = format!("{name}/mem-loads,ldlat={LOAD_LATENCY}/P");
    let loads = if has("mem-loads-aux") { format!("{{{name}/mem-loads-aux/,{loads}}}") } else { loads };
    let lists = [has("mem-loads").then_some(loads), has("mem-stores").then(|| format!("{name}/mem-stores/P"))];
    lists.into_iter().flatten().collect()
}
