//! Chooses the events that a machine can count: for metrics, and for a `stat` that names none.

use stallscope_catalog::MetricInfo;
use stallscope_event_syntax::{Encoding, Event, Levels, Modifiers, Role};
use stallscope_formulas::{Machine, MachineFacts, Metric, MetricError, resolve_on, schedule};
use stallscope_perf_sys::{Kernel, Request, Site};

use crate::{Host, Plan};

/// What formulas are told of a machine whose kernel can be asked.
struct Facts<'a, K> {
    host: &'a Host<K>,
    listed: Machine<'a>,
    is_for_samples: bool,
}

impl<K: Kernel> Host<K> {
    /// Adds the events that the metrics need, in groups that fit this machine's counters.
    pub fn schedule(
        &self,
        wanted: &[MetricInfo],
        counts_whole_cpus: bool,
        events: &mut Vec<Event>,
    ) -> Result<Vec<Metric>, MetricError> {
        self.schedule_for(false, wanted, counts_whole_cpus, events)
    }

    /// The same, with events that can be sampled wherever a formula has the choice.
    pub fn schedule_samples(
        &self,
        wanted: &[MetricInfo],
        counts_whole_cpus: bool,
        events: &mut Vec<Event>,
    ) -> Result<Vec<Metric>, MetricError> {
        self.schedule_for(true, wanted, counts_whole_cpus, events)
    }

    fn schedule_for(
        &self,
        is_for_samples: bool,
        wanted: &[MetricInfo],
        counts_whole_cpus: bool,
        events: &mut Vec<Event>,
    ) -> Result<Vec<Metric>, MetricError> {
        let resolver = &self.resolver();
        let listed = Machine { resolver, root: Some(&self.root), counts_whole_cpus };
        schedule(wanted, resolver, &Facts { host: self, listed, is_for_samples }, self, events)
    }

    /// A guest without the slots counter refuses a share. One that lacks only the register of shares opens it even without
    /// its leader, and it then counts nonsense.
    fn counts_share(&self, share: &Event) -> bool {
        let modifiers = Modifiers { levels: Some(Levels::USER), ..Modifiers::default() };
        let opens_alone =
            |it: &Encoding| self.kernel.open(&Request::new(it, modifiers), Site::THIS_THREAD, None).is_ok();
        self.quick_obstacle(share).is_none()
            && !share.encodings().iter().any(|it| it.role == Role::ShareOfSlots && opens_alone(it))
    }

    /// The hardware's part of what `stat` counts by default. Scripts get perf's rows. People also get reference cycles, and
    /// get no optional event that would make the others take turns.
    pub fn default_events(&self, is_for_scripts: bool) -> Vec<&'static str> {
        const IN_ORDER: [&str; 7] = [
            "cycles",
            "ref-cycles",
            "stalled-cycles-frontend",
            "stalled-cycles-backend",
            "instructions",
            "branches",
            "branch-misses",
        ];
        let mut chosen = vec!["cycles", "instructions", "branches", "branch-misses"];
        let optional = ["stalled-cycles-frontend", "stalled-cycles-backend"].into_iter();
        for name in optional.chain((!is_for_scripts).then_some("ref-cycles")) {
            let with_it = || Vec::from_iter(chosen.iter().chain([&name]).filter_map(|name| self.event(name)));
            if self.cores().any(|pmu| pmu.alias(name).is_some())
                && (is_for_scripts || Plan::fits_at_once(self, &with_it()))
            {
                chosen.push(name);
            }
        }
        IN_ORDER.into_iter().filter(|name| chosen.contains(name)).collect()
    }
}

impl<K: Kernel> MachineFacts for Facts<'_, K> {
    fn literal(&self, name: &str) -> Option<f64> {
        self.listed.literal(name)
    }

    /// Shares of the slots cannot be sampled, and kernels before 2024 list them in guests that lack them.
    fn has_event(&self, core: &str, name: &str) -> bool {
        match resolve_on(self.listed.resolver, core, name) {
            Ok(share) if share.has_role(Role::ShareOfSlots) => {
                !self.is_for_samples && *self.host.has_slot_shares.get_or_init(|| self.host.counts_share(&share))
            }
            _ => self.listed.has_event(core, name),
        }
    }
}
