//! Chooses the events to sample: those that were asked for, and the best there is for time and for branches.

use stallscope_event_syntax::{Event, Pool, Role, Source};
use stallscope_perf_sys::{Kernel, Site};
use stallscope_readings::Reason;

use super::{Rate, SamplePlan, Wish};
use crate::Host;

/// Zen 3 records branches only with this event, and only at a fixed period.
pub(super) const BRANCH_EVENT: &str = "cpu/branch-brs/";
/// A busy core then gives a few thousand samples a second.
const TAKEN_BRANCHES_PER_SAMPLE: u64 = 200_003;
pub(super) const SHARES_ARE_READ: &str = "Top-down events cannot be sampled, but can be read with each sample of another: \
    -e '{slots,cycles,topdown-retiring}:S'. `-M TopdownL1` samples other events that give the same shares.";

impl<K: Kernel> Host<K> {
    /// Each has one encoding, and comes with its place in the wish.
    pub(super) fn choose_events(
        &self,
        wish: &Wish,
        plan: &mut SamplePlan,
    ) -> Result<(Vec<Event>, Vec<Option<usize>>), String> {
        // On AMD, precise cycles are sampled by the one unit that also samples loads.
        let is_precise = !(wish.memory && self.pmus.iter().any(|pmu| pmu.name == "ibs_op"));
        let for_time = self.event(if is_precise { "cycles:P" } else { "cycles" }).filter(|_| wish.time);
        let mut added = if wish.memory { self.memory_events(wish, plan) } else { Vec::new() };
        let shift = added.len() + 1;
        added.extend(self.branch_event(wish));
        let mut wished = wish.events.clone();
        self.resolver().add_slots_leaders(&mut wished);
        let wished = wished.into_iter().enumerate().filter_map(|(index, event)| {
            let origin = (index < wish.events.len()).then_some(index);
            let is_needed = origin.is_some() || event.modifiers.reads_group;
            is_needed.then(|| (Event { group: event.group.map(|group| group + shift), ..event }, origin))
        });
        let all = for_time.into_iter().map(|it| (it, None)).chain(wished).chain(added.into_iter().map(|it| (it, None)));

        let (mut chosen, mut refusals) = (Vec::<(Event, Option<usize>)>::new(), Vec::new());
        for (event, origin) in all {
            match self.usable(event, wish, plan) {
                Ok(event) => chosen.extend(event.unmerged().into_iter().map(|event| (event, origin))),
                Err(refusal) => refusals.push(refusal),
            }
        }
        refusals.dedup();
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
        if event.has_role(Role::ShareOfSlots) && !event.modifiers.reads_group {
            return Err(SHARES_ARE_READ.into());
        }
        event.modifiers.levels = wish.levels.or(event.modifiers.levels);
        let site = wish.whole_cpus.iter().flatten().next().map_or(Site::THIS_THREAD, |&cpu| Site::Cpu(cpu));
        if !site.is_cpu_wide() {
            self.narrow_to_what_is_allowed(std::slice::from_mut(&mut event));
        }
        self.filter_ibs_in_software(&mut event);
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
            _ => self.hidden_in_kernel(&event),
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

    pub(super) fn has_branch_event(&self) -> bool {
        self.cores().any(|pmu| pmu.alias("branch-brs").is_some())
    }

    fn branch_event(&self, wish: &Wish) -> Option<Event> {
        let period = if let Some(Rate::Period(period)) = wish.rate { period } else { TAKEN_BRANCHES_PER_SAMPLE };
        let event = (wish.branches != 0 && self.has_branch_event()).then(|| self.event(BRANCH_EVENT))??;
        Some(Event { period: Some(period), ..event })
    }
}
