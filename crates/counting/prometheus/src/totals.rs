//! The open counters of the whole machine and of each cgroup, and their totals so far.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use procfs::{CurrentSI, KernelStats};
use stallscope_event_syntax::{Event, Pool};
use stallscope_formulas::Metric;
use stallscope_machine::{Position, online_cpus};
use stallscope_pmu::{Group, Host, Meter, Plan, Scope, Span, Split, Subject};
use stallscope_process::DescriptorLimit;
use stallscope_readings::{Place, Reason, Table, metric_rows};
use stallscope_stat::CgroupSearch;

use crate::page::{Kind, Labels, Level, Page};

/// Every cgroup that is counted adds to the cost of each context switch.
const MOST_CGROUPS: usize = 256;
/// The name under which each cgroup's folder is handed over.
const EACH: &str = "each";

pub struct Wanted {
    host: Host,
    events: Vec<Event>,
    events_in_cgroups: Vec<Event>,
    metrics: Vec<Metric>,
    groups: Vec<Group>,
    cgroups: Option<CgroupSearch>,
}

pub struct RunningTotals<'a> {
    wanted: &'a Wanted,
    descriptors: DescriptorLimit,
    cpus: Vec<u32>,
    machine: Post<'a>,
    /// By name and inode, since one may be removed and made again between two scrapes.
    cgroups: BTreeMap<(String, u64), Post<'a>>,
}

/// One set of counters.
struct Post<'a> {
    meter: Meter<'a>,
    last_read: Instant,
    /// Sums of the intervals, since an estimate of the total can go down.
    totals: BTreeMap<(usize, Place), f64>,
}

impl Wanted {
    pub fn new(host: Host, events: Vec<Event>, metrics: Vec<Metric>, cgroups: Option<CgroupSearch>) -> Self {
        let groups = Plan::new(&host, &events, false).passes.concat();
        let events_in_cgroups =
            events.iter().map(|event| Event { cgroup: Some(EACH.into()), ..event.clone() }).collect();
        Self { host, events, events_in_cgroups, metrics, groups, cgroups }
    }

    fn post(&self, cpus: &[u32], cgroup: Option<File>, descriptor_limit: u64) -> Post<'_> {
        let is_countable = |&event: &usize| cgroup.is_none() || self.events[event].pool() != Pool::Uncore;
        let groups =
            Vec::from_iter(self.groups.iter().map(|group| group.iter().copied().filter(is_countable).collect()));
        let (events, split) =
            if cgroup.is_some() { (&self.events_in_cgroups, Split::Whole) } else { (&self.events, Split::Cpu) };
        let (subject, cgroups) =
            (Subject::Cpus(cpus.into()), &BTreeMap::from_iter(cgroup.map(|folder| (EACH.into(), folder))));
        let scope =
            Scope { subject, split, inherit: false, starts_at_exec: false, scales: true, cgroups, descriptor_limit };
        let meter = Meter::open(&self.host, events, &groups, scope);
        // What stays off has no values, and says so.
        let _ = meter.start();
        Post { meter, last_read: Instant::now(), totals: BTreeMap::new() }
    }
}

impl<'a> RunningTotals<'a> {
    pub fn open(wanted: &'a Wanted) -> Self {
        let (descriptors, cpus) = (DescriptorLimit::raise(), online_cpus(&wanted.host.root));
        let machine = wanted.post(&cpus, None, descriptors.limit);
        let mut running_totals = Self { wanted, descriptors, cpus, machine, cgroups: BTreeMap::new() };
        running_totals.follow_cgroups();
        running_totals
    }

    /// For each reason, the events that cannot be counted because of it.
    pub fn refusals(&self) -> Vec<String> {
        let mut names = BTreeMap::<String, BTreeSet<&str>>::new();
        for (index, event) in self.wanted.events.iter().enumerate() {
            self.machine
                .meter
                .refusal(index)
                .inspect(|reason| _ = names.entry(reason.to_string()).or_default().insert(&event.name));
        }
        names.into_iter().map(|(reason, names)| format!("{}: {reason}", Vec::from_iter(names).join(", "))).collect()
    }

    pub(crate) fn page(&mut self) -> String {
        let (mut page, wanted) = (Page::default(), self.wanted);
        // A CPU that goes offline loses its counters for good.
        if std::mem::replace(&mut self.cpus, online_cpus(&wanted.host.root)) != self.cpus {
            let totals = std::mem::take(&mut self.machine.totals);
            self.machine = Post { totals, ..wanted.post(&self.cpus, None, self.descriptors.limit) };
            self.cgroups.clear();
        }
        let sockets =
            BTreeMap::from_iter(self.cpus.iter().map(|&cpu| (cpu, Position::read(&wanted.host.root, cpu).socket)));
        let socket_of = |place: &Place| if let Place::Cpu(cpu) = place { sockets.get(cpu).copied() } else { None };
        let of_socket = |place: &Place| match place {
            Place::Socket(socket) => Some(*socket),
            cpu => socket_of(cpu),
        };
        let socket_labels = |place: &Place| Some(vec![("socket", of_socket(place)?.to_string())]);
        let cpu_labels = |place: &Place| match place {
            Place::Cpu(cpu) => Some([vec![("cpu", cpu.to_string())], socket_labels(place)?].concat()),
            _ => None,
        };

        add_cpu_times(&mut page, &self.cpus, cpu_labels);
        if let Some(mut by_cpu) = self.machine.read() {
            let merge = |place: &Place| Place::Socket(socket_of(place).unwrap_or(0));
            let by_socket = self.machine.meter.merged_table(Span::Interval, by_cpu.elapsed_ns, merge);
            by_cpu.rows.retain(|row| wanted.events[row.event].pool() != Pool::Uncore);
            self.machine.publish(wanted, &by_cpu, Level::Cpu, &cpu_labels, &mut page);
            self.machine.publish(wanted, &by_socket, Level::Socket, &socket_labels, &mut page);
        }

        let left_out = self.follow_cgroups();
        for ((name, _), post) in &mut self.cgroups {
            let Some(table) = post.read() else { continue };
            post.publish(wanted, &table, Level::Cgroup, &|_| Some(vec![("cgroup", name.clone())]), &mut page);
        }
        if left_out {
            let why = "there are more cgroups than the limit; choose some with --for-each-cgroup";
            page.add(Level::Cgroup, Kind::Missing, vec![("name", "all".into()), ("reason", why.into())], 1.0);
        }
        page.text()
    }

    /// Closes those that have gone and opens new ones. True if some are left out.
    fn follow_cgroups(&mut self) -> bool {
        let can_count = (0..self.wanted.events.len()).any(|event| self.machine.meter.refusal(event).is_none());
        let found = self.wanted.cgroups.iter().filter(|_| can_count).flat_map(CgroupSearch::find);
        let found =
            BTreeMap::from_iter(found.filter_map(|(name, path)| Some(((name, path.metadata().ok()?.ino()), path))));
        self.cgroups.retain(|key, _| found.contains_key(key));
        // Clients need descriptors too. Each group has two more for its times.
        let each = self.cpus.len() * (self.wanted.events.len() + 2 * self.wanted.groups.len());
        let most =
            MOST_CGROUPS.min(((self.descriptors.limit as usize).saturating_sub(128) / each.max(1)).saturating_sub(1));
        for (key, path) in &found {
            if self.cgroups.len() < most
                && !self.cgroups.contains_key(key)
                && let Ok(folder) = File::open(path)
            {
                self.cgroups.insert(key.clone(), self.wanted.post(&self.cpus, Some(folder), self.descriptors.limit));
            }
        }
        found.len() > most
    }
}

impl Post<'_> {
    /// An interval that could not be read is part of the next.
    fn read(&mut self) -> Option<Table> {
        self.meter.read().ok()?;
        let elapsed = std::mem::replace(&mut self.last_read, Instant::now()).elapsed();
        Some(self.meter.table(Span::Interval, elapsed.as_nanos() as u64))
    }

    fn publish(
        &mut self,
        wanted: &Wanted,
        table: &Table,
        level: Level,
        labels: &dyn Fn(&Place) -> Option<Labels>,
        page: &mut Page,
    ) {
        let mut add = |kind, place: &Place, key, name: &str, value| {
            if let Some(own) = labels(place) {
                page.add(level, kind, [own, vec![(key, name.into())]].concat(), value);
            }
        };
        let (mut shown, mut missing) = (BTreeSet::new(), Vec::new());
        // A metric may need a second copy of an event in its own group.
        for row in table.rows.iter().filter(|row| shown.insert((&wanted.events[row.event].name, &row.place))) {
            let (event, key) = (&wanted.events[row.event], (row.event, row.place.clone()));
            match row.count.reason() {
                None | Some(Reason::Idle) => {
                    *self.totals.entry(key.clone()).or_default() += row.count.number().unwrap_or(0.0)
                }
                Some(reason) => missing.extend(reason.is_failure().then(|| (event.name.clone(), reason.brief()))),
            }
            let Some(total) = self.totals.get(&key) else { continue };
            add(
                Kind::Events,
                &row.place,
                "event",
                &event.name,
                total * if event.is_clock() { 1e-9 } else { event.scale },
            );
            if event.pool() != Pool::Software {
                add(Kind::Coverage, &row.place, "event", &event.name, row.count.coverage);
            }
        }
        for row in metric_rows(&wanted.metrics, table) {
            let Metric { label, info, .. } = &wanted.metrics[row.metric];
            let whole = if info.unit.starts_with('%') { 100.0 } else { 1.0 };
            match row.trusted() {
                Ok(value) => add(Kind::Metric, &row.place, "metric", label, info.in_unit(value) / whole),
                // Without its figures, so that it stays one series.
                Err(_) if row.is_impossible => missing.push((label.clone(), "its value is impossible".into())),
                Err(why) => missing.extend((row.is_failure || row.value.is_ok()).then(|| (label.clone(), why))),
            }
        }
        missing
            .into_iter()
            .for_each(|(name, reason)| page.add(level, Kind::Missing, vec![("name", name), ("reason", reason)], 1.0));
    }
}

/// These need no privilege and no PMU.
fn add_cpu_times(page: &mut Page, cpus: &[u32], labels: impl Fn(&Place) -> Option<Labels>) {
    let times = KernelStats::current().map(|stats| stats.cpu_time).ok().filter(|times| times.len() == cpus.len());
    for (time, labels) in
        times.iter().flatten().zip(cpus).filter_map(|(time, &cpu)| Some((time, labels(&Place::Cpu(cpu))?)))
    {
        let kernel = time.system + time.irq.unwrap_or(0) + time.softirq.unwrap_or(0);
        let modes = [("user", Some(time.user + time.nice)), ("system", Some(kernel)), ("steal", time.steal)];
        for (mode, ticks) in modes.into_iter().filter_map(|(mode, ticks)| Some((mode, ticks?))) {
            let labels = [labels.clone(), vec![("mode", mode.into())]].concat();
            page.add(Level::Cpu, Kind::Seconds, labels, ticks as f64 / procfs::ticks_per_second() as f64);
        }
    }
}
