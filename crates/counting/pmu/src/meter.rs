//! The open counters of one run.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use stallscope_event_syntax::{Event, Origin, Pool, Source};
use stallscope_perf_sys::{Kernel, Linux, Reading, Request, Site};
use stallscope_readings::{Count, Note, Place, Reason, Row, Table, Value};

use crate::lanes::{self, Member, Opened};
use crate::{Group, Host, Scope, Subject, stopwatch, value};

/// For standard streams, pipes and files that we read meanwhile.
const OTHER_DESCRIPTORS: u64 = 32;

pub struct Meter<'a, K: Kernel = Linux> {
    host: &'a Host<K>,
    events: &'a [Event],
    is_on_threads: bool,
    starts_at_exec: bool,
    scales: bool,
    places: Vec<Place>,
    slots: Vec<Slot<K::Counter>>,
    by_event: BTreeMap<usize, EventCounters<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Span {
    /// Between the last two reads.
    Interval,
    Total,
}

struct Slot<C> {
    opened: Opened<C>,
    /// The kernel switches it on at the exec.
    starts_itself: bool,
    before: Reading,
    now: Reading,
}

/// For each thread or CPU of a row, the PMUs and their slots.
type Cells<'a> = BTreeMap<u32, Vec<(&'a str, usize)>>;

/// One event's counters.
#[derive(Default)]
struct EventCounters<'a> {
    cells: BTreeMap<Place, Cells<'a>>,
    /// By PMU.
    refusals: BTreeMap<&'a str, Reason>,
    is_silent: OnceCell<bool>,
    starvation: OnceCell<Reason>,
}

impl<'a, K: Kernel> Meter<'a, K> {
    /// Never fails: an event that cannot be opened has rows with the reason.
    pub fn open(host: &'a Host<K>, events: &'a [Event], groups: &[Group], scope: Scope) -> Self {
        let places = scope.places(&host.root);
        let (is_on_threads, Scope { starts_at_exec, scales, .. }) =
            (matches!(scope.subject, Subject::Threads(_)), &scope);
        let (starts_at_exec, scales, slots, by_event) = (*starts_at_exec, *scales, Vec::new(), BTreeMap::new());
        let mut meter = Self { host, events, is_on_threads, starts_at_exec, scales, places, slots, by_event };
        let mut wanted = Vec::new();
        for group in groups {
            let mut openable = Vec::new();
            for &index in group {
                let objection = match &events[index].source {
                    Source::Tool(_) => continue,
                    Source::Absent(absence) => Some(host.explain_absence(absence)),
                    Source::Counters(_) => host.objection(&events[index]),
                };
                openable.extend(objection.is_none().then_some(index));
                meter.by_event.entry(index).or_default().refusals.extend(objection.map(|reason| ("", reason)));
            }
            let lanes = lanes::lanes(events, &openable).into_iter();
            wanted.extend(lanes.map(|lane| (scope.sites(&host.root, &lane[0]), lane)));
        }
        let each = |lane: &[Member]| lane.len() + lane[0].event.cgroup.as_ref().map_or(0, |_| stopwatch::DESCRIPTORS);
        let needed = wanted.iter().map(|(sites, lane)| (sites.len() * each(lane)) as u64).sum::<u64>();
        for (sites, mut lane) in wanted {
            for (site, place) in sites {
                meter.open_at(&scope, &mut lane, site, &place, needed + OTHER_DESCRIPTORS);
            }
        }
        meter
    }

    /// Members that are refused leave the lane.
    fn open_at(&mut self, scope: &Scope, lane: &mut Vec<Member<'a>>, site: Site, place: &Place, descriptors: u64) {
        let inherit = scope.inherit && !site.is_cpu_wide();
        let starts_itself = scope.starts_at_exec && !site.is_cpu_wide();
        let requests = lane.iter().map(|member| Request {
            inherit,
            starts_at_exec: starts_itself,
            ..Request::new(member.encoding, member.event.modifiers)
        });
        let mut outcomes = lanes::open(&self.host.kernel, requests, site).into_iter();
        lane.retain(|&Member { index, event, encoding }| {
            let of_event = self.by_event.entry(index).or_default();
            match outcomes.next() {
                Some(Ok(opened)) => {
                    let (Site::Thread(id) | Site::ThreadOnCpu(id, _) | Site::Cpu(id) | Site::CgroupOnCpu(_, id)) = site;
                    of_event
                        .cells
                        .entry(place.clone())
                        .or_default()
                        .entry(id)
                        .or_default()
                        .push((&encoding.pmu, self.slots.len()));
                    let [before, now] = Default::default();
                    self.slots.push(Slot { opened, starts_itself, before, now });
                    true
                }
                Some(Err(error)) if error.raw_os_error() != Some(libc::ESRCH) => {
                    let reason =
                        self.host.explain(event, encoding, site, &error, [descriptors, scope.descriptor_limit]);
                    of_event.refuse(&encoding.pmu, reason);
                    false
                }
                // The thread has ended.
                _ => true,
            }
        });
    }

    /// Why an event cannot be counted anywhere, if so.
    pub fn refusal(&self, event: usize) -> Option<&Reason> {
        self.by_event.get(&event).filter(|of_event| of_event.cells.is_empty())?.refusals.values().next()
    }

    pub fn places(&self) -> &[Place] {
        &self.places
    }

    /// Switches on all that the exec will not.
    pub fn start(&self) -> io::Result<()> {
        self.slots.iter().filter(|slot| !slot.starts_itself).try_for_each(|slot| slot.opened.set_enabled(true))
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.slots.iter().try_for_each(|slot| slot.opened.set_enabled(enabled))
    }

    /// A failure changes nothing.
    pub fn read(&mut self) -> io::Result<()> {
        let readings = self.slots.iter().map(|slot| slot.opened.read()).collect::<io::Result<Vec<_>>>()?;
        for (slot, reading) in self.slots.iter_mut().zip(readings) {
            // A pinned event that lost its counter waits in vain from then on.
            let starved = Reading { enabled_ns: slot.now.enabled_ns + 1, ..slot.now };
            (slot.before, slot.now) = (slot.now, reading.unwrap_or(starved));
        }
        Ok(())
    }

    /// `elapsed_ns` is how long counting was on in the span.
    pub fn table(&self, span: Span, elapsed_ns: u64) -> Table {
        self.merged_table(span, elapsed_ns, Place::clone)
    }

    /// With one row for all the places that `merge` gives the same place for.
    pub fn merged_table(&self, span: Span, elapsed_ns: u64, merge: impl Fn(&Place) -> Place) -> Table {
        let places = BTreeSet::from_iter(self.places.iter().map(&merge));
        let mut table = Table { elapsed_ns, ..Table::default() };
        let nothing = match (elapsed_ns, span) {
            (0, Span::Total) => Reason::NeverOn,
            (0, Span::Interval) => Reason::Off,
            _ => Reason::Idle,
        };
        for (&index, of_event) in &self.by_event {
            let (event, refusal) = (&self.events[index], of_event.refusals.values().next());
            let mut merged = BTreeMap::<Place, (usize, Vec<Reading>)>::new();
            for (place, cells) in &of_event.cells {
                let (cpus, readings) = merged.entry(merge(place)).or_default();
                *cpus += cells.len();
                readings.extend(self.readings(event, cells, span));
            }
            for (place, (cpus, readings)) in &merged {
                let count = self.count(event, of_event, readings, &nothing);
                table.rows.push(Row { cpus: *cpus, ..Row::new(index, place.clone(), count) });
            }
            let empty = places.iter().filter(|place| !merged.contains_key(place));
            let reason = refusal.cloned().or_else(|| {
                of_event.cells.is_empty().then_some(if self.is_on_threads { Reason::Idle } else { Reason::OtherCores })
            });
            table.rows.extend(
                empty.filter_map(|place| Some(Row::new(index, place.clone(), Count::missing(reason.clone()?)))),
            );
            table.notes.extend(self.remark(event, of_event, span).map(|text| Note::on(index, text)));
        }
        table
    }

    fn readings(&self, event: &Event, cells: &Cells, span: Span) -> Vec<Reading> {
        let reading = |&(_, slot): &(&str, usize)| {
            let Slot { before, now, opened, .. } = &self.slots[slot];
            let reading = if span == Span::Total { *now } else { now.since(*before) };
            if opened.stopwatch.is_some() { stopwatch::without_skew(reading) } else { reading }
        };
        match event.pool() {
            Pool::Uncore => cells.values().flatten().map(reading).collect(),
            _ => cells.values().map(|types| value::across_core_types(types.iter().map(reading))).collect(),
        }
    }

    fn count(&self, event: &Event, of_event: &EventCounters, readings: &[Reading], nothing: &Reason) -> Count {
        let misses_cores = self.misses_core_types(event, of_event);
        let waited = readings.iter().any(|reading| reading.enabled_ns > 0);
        match value::total(readings, self.scales && !misses_cores) {
            None if waited && misses_cores => Count::missing(Reason::OtherCores),
            None if waited => {
                Count::missing(of_event.starvation.get_or_init(|| self.host.explain_starvation(event)).clone())
            }
            // A pinned event's clock stops when it loses its counter.
            None if event.modifiers.pinned
                && *nothing == Reason::Idle
                && self.has_run()
                && !of_event.has_run(&self.slots) =>
            {
                Count::missing(Reason::PinnedOut)
            }
            None => Count::missing(nothing.clone()),
            Some(_) if self.is_silent(event, of_event) && self.host.pmu_is_dead() => Count::missing(Reason::DeadPmu),
            Some(_) if self.is_silent(event, of_event) && (!may_truly_be_zero(event) || self.is_filtered()) => {
                Count::missing(Reason::Silent)
            }
            Some(count) if !of_event.refusals.is_empty() => {
                Count { value: Value::Partial(count.number().unwrap_or_default()), ..count }
            }
            Some(count) => count,
        }
    }

    fn has_run(&self) -> bool {
        self.starts_at_exec || self.slots.iter().any(|slot| slot.now.enabled_ns > 0)
    }

    /// Time on a type of core that lacks the event says nothing about it, and must not be scaled.
    fn misses_core_types(&self, event: &Event, of_event: &EventCounters) -> bool {
        let types = event.encodings().len().saturating_sub(of_event.refusals.len());
        self.is_on_threads && event.pool() == Pool::Core && types < self.host.cores().count()
    }

    /// Whether it has read 0 so far, and also does for work that should move it.
    fn is_silent(&self, event: &Event, of_event: &EventCounters) -> bool {
        let has_counted = || of_event.slots().any(|(_, slot)| self.slots[slot].now.count > 0);
        event.pool() == Pool::Core && !has_counted() && *of_event.is_silent.get_or_init(|| self.host.is_silent(event))
    }

    fn is_filtered(&self) -> bool {
        let mut opened = self.by_event.iter().filter(|(_, of_event)| of_event.has_run(&self.slots));
        opened.any(|(&index, of_event)| {
            shows_filter(self.host, &self.events[index]) && self.is_silent(&self.events[index], of_event)
        })
    }

    fn remark(&self, event: &Event, of_event: &EventCounters, span: Span) -> Option<String> {
        let (pmu, refusal) = of_event.refusals.first_key_value().unzip();
        Some(if of_event.cells.is_empty() {
            return None;
        } else if let (Some(pmu), Some(refusal)) = (pmu, refusal) {
            format!("only a part is counted, and not scaled. On {pmu}, {refusal}")
        } else if may_truly_be_zero(event)
            && of_event.has_run(&self.slots)
            && self.is_silent(event, of_event)
            && !self.is_filtered()
        {
            "it also reads 0 in a test loop, so this CPU may not count it at all.".into()
        } else if event.happens_only_in_kernel() && event.modifiers.levels.is_some_and(|levels| !levels.kernel) {
            "it happens only in the kernel, so in user mode it is always 0.".into()
        } else if self.misses_core_types(event, of_event) {
            "counted on one type of core, and not scaled; the percentage is its share of the time.".into()
        } else if event.pool() == Pool::Uncore && (event.cgroup.is_some() || self.is_on_threads) {
            "counted for the whole machine, since its PMU cannot tell programs apart.".into()
        } else {
            let is_shared = span == Span::Total && event.pool() == Pool::Core && event.encodings().len() > 1;
            return is_shared.then(|| self.shares_of_core_types(of_event)).flatten();
        })
    }

    fn shares_of_core_types(&self, of_event: &EventCounters) -> Option<String> {
        let time = |wanted: Option<&str>| {
            let slots = of_event.slots().filter(|(pmu, _)| wanted.is_none_or(|wanted| wanted == *pmu));
            slots.map(|(_, slot)| self.slots[slot].now.running_ns as f64).sum::<f64>()
        };
        let all = Some(time(None)).filter(|all| *all > 0.0)?;
        let pmus: BTreeSet<&str> = of_event.slots().map(|(pmu, _)| pmu).collect();
        let shares = pmus.into_iter().map(|pmu| format!("{:.0}% on {pmu}", 100.0 * time(Some(pmu)) / all));
        Some(format!("summed over the types of core; the time was {}.", shares.collect::<Vec<_>>().join(", ")))
    }
}

impl<'a> EventCounters<'a> {
    fn slots(&self) -> impl Iterator<Item = (&'a str, usize)> {
        self.cells.values().flat_map(|cells| cells.values().flatten().copied())
    }

    fn has_run<C>(&self, slots: &[Slot<C>]) -> bool {
        self.slots().any(|(_, slot)| slots[slot].now.running_ns > 0)
    }

    /// What it counted on some threads or CPUs would pass for all, so that is forgotten. The slots
    /// stay open, since they may lead others.
    fn refuse(&mut self, pmu: &'a str, reason: Reason) {
        self.refusals.insert(pmu, reason);
        self.cells.retain(|_, cells| {
            cells.retain(|_, types| {
                types.retain(|(own, _)| *own != pmu);
                !types.is_empty()
            });
            !cells.is_empty()
        });
    }
}

/// The kernel vouches for events that it lists, and one node has no remote accesses.
pub(crate) fn may_truly_be_zero(event: &Event) -> bool {
    event.origin == Origin::Listed || event.generic_name().is_some_and(|name| name.starts_with("node-"))
}

/// Whether its silence would show that a hypervisor filters events. A rare event's 0 cannot be believed then.
pub(crate) fn shows_filter<K: Kernel>(host: &Host<K>, event: &Event) -> bool {
    !may_truly_be_zero(event) && event.pool() == Pool::Core && host.platform().is_virtual
}
