//! Counts the metrics that `diagnose` judges by, beside its samples.

use std::collections::BTreeMap;
use std::fs::File;

use stallscope_events::{Event, Levels, Pool};
use stallscope_evidence::Counters;
use stallscope_meter::{Group, Host, Meter, Plan, Scope, Span, Split, Subject};
use stallscope_metrics::{Metric, for_diagnosis};
use stallscope_tally::metric_rows;

use crate::os::tree;

pub(crate) struct Counting {
    host: Host,
    events: Vec<Event>,
    metrics: Vec<Metric>,
    groups: Vec<Group>,
    no_cgroups: BTreeMap<String, File>,
}

impl Counting {
    /// None without a PMU.
    pub fn prepare() -> Option<Self> {
        let (mut host, mut events) = (Host::live(), Vec::new());
        host.cores().next()?;
        // A verdict must not depend on what is installed.
        host.catalog.stores.clear();
        let metrics = host.schedule(&for_diagnosis(&host.catalog), false, &mut events).ok()?;
        // The samples account for the kernel.
        let in_core = events.iter_mut().filter(|event| event.pool() == Pool::Core);
        in_core.for_each(|event| event.modifiers.levels = Some(Levels::USER));
        let groups = Plan::new(&host, &events, false).passes.concat();
        Some(Self { host, events, metrics, groups, no_cgroups: BTreeMap::new() })
    }

    /// None for a program with so many threads that sampling would run out of descriptors.
    pub fn start(&self, pid: u32, starts_at_exec: bool, descriptor_limit: u64) -> Option<Meter<'_>> {
        let threads = Vec::from_iter(tree::threads_under(pid).into_iter().map(|(_, tid)| (tid, String::new())));
        ((threads.len() * self.events.len()) as u64 <= descriptor_limit / 4).then_some(())?;
        let (subject, split, cgroups) = (Subject::Threads(threads), Split::Whole, &self.no_cgroups);
        let scope = Scope { subject, split, inherit: true, starts_at_exec, scales: true, cgroups, descriptor_limit };
        let meter = Meter::open(&self.host, &self.events, &self.groups, scope);
        meter.start().ok().map(|()| meter)
    }

    pub fn finish(&self, mut meter: Meter, elapsed_ns: u64) -> Option<Counters> {
        meter.read().ok()?;
        let rows = metric_rows(&self.metrics, &meter.table(Span::Total, elapsed_ns));
        let sound = rows
            .iter()
            .filter(|row| !row.is_thin)
            .filter_map(|row| Some((&self.metrics[row.metric], row.value.clone().ok()?, row.coverage)));
        let busiest =
            sound.clone().filter(|(metric, ..)| metric.info.name == "ipc").max_by(|a, b| a.2.total_cmp(&b.2))?.0;
        let own =
            sound.filter(|(metric, ..)| metric.info.pmu == busiest.info.pmu || metric.info.name == "memory_bandwidth");
        let metrics = own.map(|(metric, value, _)| (metric.info.name.clone(), value)).collect();
        Some(Counters { metrics, core: (busiest.label != busiest.info.name).then(|| busiest.info.pmu.clone()) })
    }
}
