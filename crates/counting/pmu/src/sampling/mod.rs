//! Finds the richest way to sample that the kernel allows, by asking it, and says what was given up.

mod choice;
mod ladder;
mod memory;
mod plan;
mod wish;

pub use plan::{SamplePlan, Sampler};
pub use wish::Wish;
pub use wish::{CallGraph, Rate};

use plan::TRACEPOINT;
use stallscope_event_syntax::{Event, Modifiers, Role};
use stallscope_machine::Pmu;
use stallscope_perf_abi::{branch_bit, read_bit, sample_bit};
use stallscope_perf_sys::{Kernel, Layout};
use wish::USUAL_FREQUENCY;

use crate::{Host, Plan};

impl<K: Kernel> Host<K> {
    /// The error says why nothing that was wished for can be sampled.
    pub fn plan_sampling(&self, wish: &Wish) -> Result<SamplePlan, String> {
        let mut plan = SamplePlan::default();
        let (events, origins) = self.choose_events(wish, &mut plan)?;
        let grouping = Plan::as_typed(self, &events);
        grouping.notes.iter().for_each(|note| plan.note(format!("A group was split: {}", note.text)));
        let mut refusals = Vec::new();
        for mut group in grouping.passes.concat() {
            let reads = group.iter().any(|&index| events[index].modifiers.reads_group);
            // Neither a share of the slots nor the `slots` that must lead it can take the samples.
            let has_shares = group.iter().any(|&index| events[index].has_role(Role::ShareOfSlots));
            group.sort_by_key(|&index| !(has_shares && events[index].has_role(Role::Slots)));
            let can_sample = |&index: &usize| !has_shares || events[index].has_role(Role::Plain);
            let Some(first_able) = group.iter().position(can_sample) else {
                refusals.push(choice::SHARES_ARE_READ.into());
                continue;
            };
            let samplers = group.iter().enumerate().map(|(place, &index)| {
                let event = events[index].clone();
                let mut layout = self.layout(wish, &event, reads, &mut plan);
                if reads && place != first_able || memory::is_helper(&event) {
                    layout = Layout { period: 0, is_frequency: false, branch_filter: 0, precision: 0, ..layout };
                    layout.sample_type &= !sample_bit::BRANCH_STACK;
                }
                Sampler { event, layout, leads: place == 0, inherit: wish.inherit, origin: origins[index] }
            });
            let samplers = samplers.collect();
            match self.settle(samplers, wish, &mut plan) {
                Ok(settled) => plan.samplers.extend(settled),
                Err(refusal) => refusals.push(refusal),
            }
        }
        if plan.samplers.is_empty() {
            return Err(refusals.join(" "));
        }
        refusals.into_iter().for_each(|refusal| plan.note(refusal));
        self.add_tracking(wish, &mut plan);
        Ok(plan)
    }

    fn layout(&self, wish: &Wish, event: &Event, reads: bool, plan: &mut SamplePlan) -> Layout {
        use sample_bit::*;
        let is_tracepoint = event.encodings()[0].kind == TRACEPOINT;
        if Pmu::is_spe(&event.encodings()[0].pmu) {
            return memory::spe_layout(event, wish);
        }
        let usual = if is_tracepoint { Rate::Period(1) } else { Rate::Frequency(USUAL_FREQUENCY) };
        let (period, is_frequency) = match event.period.map(Rate::Period).or(wish.rate).unwrap_or(usual) {
            Rate::Period(period) => (period, false),
            Rate::Frequency(wanted) => (self.allowed_frequency(wanted, plan), true),
        };
        let is_for_data = wish.memory && memory::samples_data(event);
        let wants_branches =
            wish.branches != 0 && !is_for_data && (!self.has_branch_event() || event.name == choice::BRANCH_EVENT);
        let (branch_filter, stack_bytes) = match wish.call_graph {
            Some(CallGraph::Branches) if !wants_branches && !is_for_data => {
                (branch_bit::USER | branch_bit::CALL_STACK | branch_bit::NO_FLAGS | branch_bit::NO_CYCLES, 0)
            }
            Some(CallGraph::Dwarf(bytes)) => (if wants_branches { wish.branches } else { 0 }, bytes),
            _ => (if wants_branches { wish.branches } else { 0 }, 0),
        };
        let optional = [
            // With a period in the sample, the kernel samples every occurrence of a software event.
            (is_frequency, PERIOD),
            (reads, READ),
            (wish.call_graph.is_some(), CALLCHAIN),
            (wish.addresses || is_for_data, ADDR | DATA_SRC),
            (wish.weights || is_for_data, WEIGHT),
            (is_tracepoint, RAW),
            (branch_filter != 0, BRANCH_STACK),
            (wish.registers != 0, REGS_USER),
            (stack_bytes != 0, STACK_USER),
        ];
        let times = read_bit::TIME_ENABLED | read_bit::TIME_RUNNING;
        Layout {
            period,
            is_frequency,
            // On Golden Cove, the highest precision needs the one counter that can sample stores.
            precision: match event.modifiers.precision {
                Modifiers::HIGHEST_PRECISION if wish.memory && !is_for_data => 2,
                wanted => wanted.min(3),
            },
            sample_type: optional
                .iter()
                .filter(|(is_wanted, _)| *is_wanted)
                .fold(IP | TID | TIME | CPU, |all, (_, bit)| all | bit),
            read_format: times | read_bit::ID | read_bit::LOST | if reads { read_bit::GROUP } else { 0 },
            branch_filter,
            user_registers: wish.registers,
            stack_bytes,
            skips_user_chain: stack_bytes != 0,
            ..Layout::default()
        }
    }

    fn allowed_frequency(&self, wanted: u64, plan: &mut SamplePlan) -> u64 {
        let setting = std::fs::read_to_string(self.root.join("proc/sys/kernel/perf_event_max_sample_rate"));
        let allowed = setting.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(USUAL_FREQUENCY).min(wanted);
        if allowed < wanted && wanted != u64::MAX {
            plan.note(format!("It samples {allowed} times a second, which is kernel.perf_event_max_sample_rate."));
        }
        allowed
    }

    /// One event that is open on every CPU must report the processes and their mappings.
    fn add_tracking(&self, wish: &Wish, plan: &mut SamplePlan) {
        let first = &plan.samplers[0];
        let is_everywhere = first.encoding().cpus.is_none() && !first.event.has_role(Role::OnlySamples);
        let mut tracker = 0;
        if let Some(mut event) = self.event("dummy:u").filter(|_| !is_everywhere) {
            event.name = "dummy:u".into();
            let common = sample_bit::IP | sample_bit::TID | sample_bit::TIME | sample_bit::CPU;
            let (sample_type, read_format) =
                (first.layout.sample_type & common, first.layout.read_format & !read_bit::GROUP);
            let layout = Layout { sample_type, read_format, ..Layout::default() };
            tracker = plan.samplers.len();
            plan.samplers.push(Sampler { event, layout, leads: true, inherit: wish.inherit, origin: None });
        }
        if plan.samplers.len() > 1 {
            plan.samplers.iter_mut().for_each(|sampler| sampler.layout.sample_type |= sample_bit::IDENTIFIER);
        }
        // perf finds the unwind tables through the mappings of data.
        let tracks_data = wish.addresses || wish.memory || matches!(wish.call_graph, Some(CallGraph::Dwarf(_)));
        let tracker = &mut plan.samplers[tracker];
        tracker.layout = Layout { tracks: true, tracks_data, build_ids: true, ..tracker.layout };
        tracker.layout.build_ids = self.try_group(std::slice::from_ref(tracker), wish).is_ok();
    }
}
