//! What any thread opens to count some events for itself, and what its readings then mean.

use stallscope_event_syntax::{Event, Pool, Role, Source, Tool};
use stallscope_perf_sys::own::{Figure, Probe};
use stallscope_perf_sys::{Kernel, Reading, Request, Site};
use stallscope_readings::{Count, Place, Reason, Row, Table, Value};

use crate::meter::{may_truly_be_zero, shows_filter};
use crate::{Group, Host, lanes, value};

#[derive(Default)]
pub struct ThreadCounters {
    pub probes: Vec<Probe>,
    by_event: Vec<EventCounters>,
}

#[derive(Default)]
struct EventCounters {
    event: usize,
    /// One for each type of core that has it. Elapsed time has none.
    probes: Vec<usize>,
    misses_core_types: bool,
    /// Why it gives no reading, and why a count of 0 cannot be believed.
    refusal: Option<Reason>,
    silence: Option<Reason>,
}

impl ThreadCounters {
    /// Asks the kernel nothing, so `vet` must follow before there are tables.
    pub fn new<K: Kernel>(host: &Host<K>, events: &[Event], groups: &[Group]) -> Self {
        let (mut thread_counters, core_types) = (Self::default(), host.cores().count());
        for group in groups {
            let (first, mut openable) = (thread_counters.by_event.len(), Vec::new());
            for &index in group {
                let event = &events[index];
                let misses_core_types = event.pool() == Pool::Core && event.encodings().len() < core_types;
                let mut of_event = EventCounters { event: index, misses_core_types, ..EventCounters::default() };
                if event.pool() == Pool::Uncore {
                    of_event.refusal = Some(Reason::NotByThread);
                } else if !event.encodings().is_empty() && host.objection(event).is_none() {
                    openable.push(index);
                } else if let Some(figure) = stand_in(event) {
                    of_event.probes.push(thread_counters.probes.len());
                    thread_counters.probes.push(Probe::of_usage(figure));
                }
                thread_counters.by_event.push(of_event);
            }
            for (position, member) in lanes::lanes(events, &openable).iter().flat_map(|lane| lane.iter().enumerate()) {
                let mut probe = Probe::of(&Request::new(member.encoding, member.event.modifiers));
                (probe.leads, probe.stand_in) = (position == 0, stand_in(member.event));
                // A thread that moves to another type of core in the middle of a read would get a signal.
                probe.may_map =
                    member.encoding.pool == Pool::Core && member.encoding.role == Role::Plain && core_types == 1;
                let own =
                    thread_counters.by_event[first..].iter_mut().filter(|of_event| of_event.event == member.index);
                own.for_each(|of_event| of_event.probes.push(thread_counters.probes.len()));
                thread_counters.probes.push(probe);
            }
        }
        thread_counters.by_event.sort_by_key(|of_event| of_event.event);
        thread_counters
    }

    /// Tries each event on this thread, for the reason that a missing value would have.
    pub fn vet<K: Kernel>(&mut self, host: &Host<K>, events: &[Event]) {
        let untried = self.by_event.iter_mut().filter(|of_event| of_event.refusal.is_none());
        let tried = Vec::from_iter(untried.map(|of_event| {
            let event = &events[of_event.event];
            (of_event, event, host.obstacle(event, Site::THIS_THREAD))
        }));
        let mut silent = tried.iter().filter(|(.., obstacle)| *obstacle == Some(Reason::Silent));
        let is_filtered = silent.any(|(_, event, _)| shows_filter(host, event));
        for (of_event, event, obstacle) in tried {
            match obstacle {
                Some(Reason::Silent) if may_truly_be_zero(event) && !is_filtered => {}
                silence @ Some(Reason::Silent | Reason::DeadPmu) => of_event.silence = silence,
                refusal => of_event.refusal = refusal,
            }
        }
    }

    /// Why an event will have no value on any thread, if so.
    pub fn lasting_reason(&self, event: usize) -> Option<&Reason> {
        let of_event = self.by_event.iter().find(|of_event| of_event.event == event)?;
        let has_stand_in = of_event.probes.iter().any(|&probe| self.probes[probe].stand_in.is_some());
        of_event.refusal.as_ref().or(of_event.silence.as_ref()).filter(|_| !has_stand_in)
    }

    /// The probes that together count an event. There are none if it is known to count nothing.
    pub fn probes_of(&self, event: usize) -> Vec<usize> {
        let sound = self.by_event.iter().find(|of_event| of_event.event == event && of_event.silence.is_none());
        sound.map(|of_event| of_event.probes.clone()).unwrap_or_default()
    }

    /// `readings` has what each probe counted.
    pub fn table(&self, readings: &[Option<Reading>], elapsed_ns: u64, place: &Place, scales: bool) -> Table {
        let row = |of_event: &EventCounters| {
            Row::new(of_event.event, place.clone(), of_event.count(readings, elapsed_ns, scales))
        };
        Table { rows: self.by_event.iter().map(row).collect(), elapsed_ns, notes: Vec::new() }
    }
}

impl EventCounters {
    fn count(&self, readings: &[Option<Reading>], elapsed_ns: u64, scales: bool) -> Count {
        if self.probes.is_empty() {
            return self.refusal.clone().map_or(Count::measured(elapsed_ns as f64, elapsed_ns), Count::missing);
        }
        let own = Vec::from_iter(self.probes.iter().filter_map(|&probe| *readings.get(probe)?));
        if own.is_empty() {
            return Count::missing(self.refusal.clone().unwrap_or(Reason::NotInThread));
        }
        let is_part = self.misses_core_types || own.len() < self.probes.len();
        match (value::total(&[value::across_core_types(own.into_iter())], scales && !is_part), &self.silence) {
            (None, _) => Count::missing(if is_part { Reason::OtherCores } else { Reason::NeverScheduled }),
            (Some(count), Some(reason)) if count.number() == Some(0.0) => Count::missing(reason.clone()),
            (Some(count @ Count { value: Value::Measured(_), .. }), _) if count.running_ns < elapsed_ns / 1000 => {
                // Without a clock in user space, the time of a whole count stands still.
                Count { running_ns: elapsed_ns, ..count }
            }
            (Some(count), _) => count,
        }
    }
}

fn stand_in(event: &Event) -> Option<Figure> {
    let name = event.generic_name().filter(|_| event.is_narrowed || event.modifiers.levels.is_none());
    Some(match (&event.source, name) {
        (Source::Tool(Tool::User), _) => Figure::UserNs,
        (Source::Tool(Tool::System), _) => Figure::SystemNs,
        (_, Some("task-clock" | "cpu-clock")) => Figure::CpuNs,
        (_, Some("page-faults")) => Figure::Faults,
        (_, Some("minor-faults")) => Figure::MinorFaults,
        (_, Some("major-faults")) => Figure::MajorFaults,
        (_, Some("context-switches")) => Figure::Switches,
        _ => return None,
    })
}
