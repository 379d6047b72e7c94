//! Counts events for a whole command: those that `diagnose` judges by, or those that `compare` is given.

use std::collections::BTreeMap;
use std::fs::File;

use stallscope_event_syntax::{Event, Levels, Pool};
use stallscope_evidence::Counters;
use stallscope_formulas::{Metric, as_built_in, borrowed_for_diagnosis, for_diagnosis};
use stallscope_pmu::{Group, Host, Meter, Plan, Scope, Span, Split, Subject};
use stallscope_readings::{Reason, metric_rows};

use stallscope_process::tree;

pub struct Counting {
    pub host: Host,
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
        let borrowed = borrowed_for_diagnosis(&host.catalog);
        if borrowed.is_empty() {
            // What is built in must not depend on what is installed.
            host.catalog.stores.clear();
        }
        let metrics = host.schedule(&[for_diagnosis(&host.catalog), borrowed].concat(), false, &mut events).ok()?;
        // The samples account for the kernel.
        let in_core = events.iter_mut().filter(|event| event.pool() == Pool::Core);
        in_core.for_each(|event| event.modifiers.levels = Some(Levels::USER));
        Some(Self::new(host, events, metrics))
    }

    pub fn new(host: Host, events: Vec<Event>, metrics: Vec<Metric>) -> Self {
        let groups = Plan::new(&host, &events, false).passes.concat();
        Self { host, events, metrics, groups, no_cgroups: BTreeMap::new() }
    }

    pub fn event_count(&self) -> usize {
        self.events.len()
    }

    /// Of each event and then of each metric, in its unit, or why there is none.
    pub fn values(&self, mut meter: Meter, elapsed_ns: u64) -> std::io::Result<Vec<Result<f64, String>>> {
        const THIN: &str = "it was counted too briefly to trust";
        meter.read()?;
        let table = meter.table(Span::Total, elapsed_ns);
        let of_event = |index: usize| match table.rows.iter().find(|row| row.event == index).map(|row| &row.count) {
            Some(count) if count.is_thin() => Err(THIN.into()),
            Some(count) => count.number().ok_or_else(|| count.reason().map(Reason::cause).unwrap_or_default()),
            None => Err("it is among the times, which are always shown".into()),
        };
        let rows = metric_rows(&self.metrics, &table);
        let of_metric = |(index, metric): (usize, &Metric)| match rows.iter().find(|row| row.metric == index) {
            Some(row) if !row.is_thin => row.value.clone().map(|value| metric.info.in_unit(value)),
            _ => Err(THIN.into()),
        };
        Ok((0..self.events.len()).map(of_event).chain(self.metrics.iter().enumerate().map(of_metric)).collect())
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
        let table = meter.table(Span::Total, elapsed_ns);
        let rows = metric_rows(&self.metrics, &table).into_iter().filter(|row| !row.is_thin);
        let sound = Vec::from_iter(rows.filter_map(|row| Some((&self.metrics[row.metric], row.value.ok()?))));
        let presence = |metric: &Metric| {
            table.rows.iter().find(|row| Some(row.event) == metric.presence).map(|row| row.count.coverage)
        };
        let of_cores = sound.iter().map(|(metric, _)| *metric).filter(|metric| metric.info.name == "ipc");
        let busiest = of_cores.max_by(|a, b| presence(a).unwrap_or(1.0).total_cmp(&presence(b).unwrap_or(1.0)))?;
        let own = sound.iter().filter(|(metric, _)| metric.info.pmu == busiest.info.pmu || metric.presence.is_none());
        let metrics = own.filter_map(|(metric, value)| as_built_in(&metric.info, *value)).collect();
        Some(Counters {
            metrics,
            core: busiest.presence.map(|_| busiest.info.pmu.clone()),
            core_share: presence(busiest),
        })
    }
}
