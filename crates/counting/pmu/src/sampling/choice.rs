//! Chooses the events to sample: the best there is for time, and for loads and stores.

use stallscope_event_syntax::{Event, Pool, Source};
use stallscope_machine::Pmu;
use stallscope_perf_sys::{Kernel, Site};
use stallscope_readings::Reason;

use super::{SamplePlan, Wish};
use crate::Host;

/// Loads that take fewer cycles hit in L1 or L2. perf's threshold is the same.
const LOAD_LATENCY: u32 = 30;

/// On Sapphire Rapids and later, sampled loads need this event to lead their group.
pub(super) fn is_helper(event: &Event) -> bool {
    event.name.contains("mem-loads-aux")
}

pub(super) fn samples_data(event: &Event) -> bool {
    ["mem-loads", "mem-stores", "ibs_op"].iter().any(|name| event.name.contains(name))
}

impl<K: Kernel> Host<K> {
    /// Each has one encoding, and comes with its place in the wish.
    pub(super) fn choose_events(
        &self,
        wish: &Wish,
        plan: &mut SamplePlan,
    ) -> Result<(Vec<Event>, Vec<Option<usize>>), String> {
        let mut own = Vec::from_iter(self.event("cycles:P").filter(|_| wish.time));
        if wish.memory {
            self.add_memory_events(&mut own, wish, plan);
        }
        let is_for_data = |event: &Event| wish.memory && samples_data(event);
        let (for_data, for_time): (Vec<_>, Vec<_>) = own.into_iter().partition(is_for_data);
        let shift = for_data.len() + 1;
        let wished = wish.events.iter().enumerate().map(|(index, event)| {
            (Event { group: event.group.map(|group| group + shift), ..event.clone() }, Some(index))
        });
        let all =
            for_time.into_iter().map(|it| (it, None)).chain(wished).chain(for_data.into_iter().map(|it| (it, None)));

        let (mut chosen, mut refusals) = (Vec::<(Event, Option<usize>)>::new(), Vec::new());
        for (event, origin) in all {
            match self.usable(event, wish, plan) {
                Ok(event) => chosen.extend(event.unmerged().into_iter().map(|event| (event, origin))),
                Err(refusal) => refusals.push(refusal),
            }
        }
        if chosen.is_empty() {
            return Err(if refusals.is_empty() { "there is no event to sample.".into() } else { refusals.join(" ") });
        }
        refusals.into_iter().for_each(|refusal| plan.note(refusal));
        // A group cannot span two types of core.
        let key = |event: &Event| (event.group, event.encodings()[0].cpus.clone());
        let groups =
            Vec::from_iter(chosen.iter().map(|(event, _)| {
                event.group.and_then(|_| chosen.iter().position(|(other, _)| key(other) == key(event)))
            }));
        Ok(chosen.into_iter().zip(groups).map(|((event, origin), group)| (Event { group, ..event }, origin)).unzip())
    }

    /// As in perf, a timer stands in for cycles.
    fn usable(&self, mut event: Event, wish: &Wish, plan: &mut SamplePlan) -> Result<Event, String> {
        if matches!(event.source, Source::Tool(_)) || event.pool() == Pool::Uncore {
            return Err(format!("{} can be counted with `stallscope stat`, but not sampled.", event.name));
        }
        event.modifiers.levels = wish.levels.or(event.modifiers.levels);
        let site = wish.whole_cpus.iter().flatten().next().map_or(Site::THIS_THREAD, |&cpu| Site::Cpu(cpu));
        if !site.is_cpu_wide() {
            self.narrow_to_what_is_allowed(std::slice::from_mut(&mut event));
        }
        if event.is_narrowed {
            plan.note(
                "The kernel's own code is not sampled; that takes root, or kernel.perf_event_paranoid below 2.".into(),
            );
        }
        let is_cycles = event.generic_name() == Some("cycles");
        // The rest is found by opening the event to sample, which some events allow and counting does not.
        let obstacle = match &event.source {
            Source::Absent(absence) => Some(self.explain_absence(absence)),
            _ if is_cycles => self.obstacle(&event, if event.encodings().len() > 1 { Site::THIS_THREAD } else { site }),
            _ => self.objection(&event),
        };
        let is_lacking = |reason: &Reason| {
            matches!(reason, Reason::NoPmu { .. } | Reason::NoMapping { .. } | Reason::DeadPmu | Reason::Silent)
        };
        match (obstacle, self.event("cpu-clock")) {
            (None, _) => Ok(event),
            (Some(reason), Some(timer)) if is_cycles && is_lacking(&reason) => {
                plan.note(format!("A timer (cpu-clock) stands in for cycles: {}.", reason.cause()));
                let levels = event.modifiers.levels.filter(|levels| levels.user != levels.kernel);
                let name =
                    levels.map_or(timer.name.clone(), |it| format!("cpu-clock:{}", if it.user { 'u' } else { 'k' }));
                let modifiers = stallscope_event_syntax::Modifiers { precision: 0, ..event.modifiers };
                Ok(Event {
                    name,
                    modifiers,
                    group: event.group,
                    period: event.period,
                    is_narrowed: event.is_narrowed,
                    ..timer
                })
            }
            (Some(reason), _) => Err(format!("{} cannot be sampled: {reason}", event.name)),
        }
    }

    /// Intel's load latency and precise stores, or AMD's instruction-based sampling.
    fn add_memory_events(&self, events: &mut Vec<Event>, wish: &Wish, plan: &mut SamplePlan) {
        let of_core = |pmu @ Pmu { name, .. }: &Pmu| {
            let loads = format!("{name}/mem-loads,ldlat={LOAD_LATENCY}/P");
            let loads =
                if pmu.alias("mem-loads-aux").is_some() { format!("{{{name}/mem-loads-aux/,{loads}}}") } else { loads };
            [("mem-loads", loads), ("mem-stores", format!("{name}/mem-stores/P"))]
                .map(|(alias, list)| pmu.alias(alias).map(|_| list))
        };
        let ibs = self.pmus.iter().find(|pmu| pmu.name == "ibs_op").map(|_| "ibs_op//".into());
        let mut found = Vec::new();
        for list in self.cores().flat_map(of_core).chain([ibs]).flatten() {
            let _ = self.resolver().extend(&mut found, &list);
        }
        if found.is_empty() {
            let inferred = if wish.registers == 0 {
                ""
            } else {
                " Addresses come from registers instead, without level or latency."
            };
            plan.note(format!("This machine cannot sample loads and stores (that takes PEBS or IBS).{inferred}"));
        }
        events.extend(found);
    }
}
