//! What any thread opens to count some events for itself, and what its readings then mean.

use stallscope_events::{Event, Pool, Role, Source, Tool};
use stallscope_kernel::own::{Figure, Probe};
use stallscope_kernel::{Kernel, Reading, Request, Site};
use stallscope_tally::{Count, Place, Reason, Row, Table, Value};

use crate::meter::may_truly_be_zero;
use crate::{Group, Host, lanes, value};

#[derive(Default)]
pub struct Kit {
    pub probes: Vec<Probe>,
    gauges: Vec<Gauge>,
}

#[derive(Default)]
struct Gauge {
    event: usize,
    /// One for each type of core that has it. Elapsed time has none.
    probes: Vec<usize>,
    misses_core_types: bool,
    /// Why it gives no reading, and why a count of 0 cannot be believed.
    refusal: Option<Reason>,
    silence: Option<Reason>,
}

impl Kit {
    /// Asks the kernel nothing, so `vet` must follow before there are tables.
    pub fn new<K: Kernel>(host: &Host<K>, events: &[Event], groups: &[Group]) -> Self {
        let (mut kit, core_types) = (Self::default(), host.cores().count());
        for group in groups {
            let (first, mut openable) = (kit.gauges.len(), Vec::new());
            for &index in group {
                let event = &events[index];
                let misses_core_types = event.pool() == Pool::Core && event.encodings().len() < core_types;
                let mut gauge = Gauge { event: index, misses_core_types, ..Gauge::default() };
                if event.pool() == Pool::Uncore {
                    gauge.refusal = Some(Reason::NotByThread);
                } else if !event.encodings().is_empty() && host.objection(event).is_none() {
                    openable.push(index);
                } else if let Some(figure) = stand_in(event) {
                    gauge.probes.push(kit.probes.len());
                    kit.probes.push(Probe::of_usage(figure));
                }
                kit.gauges.push(gauge);
            }
            for (position, member) in lanes::lanes(events, &openable).iter().flat_map(|lane| lane.iter().enumerate()) {
                let mut probe = Probe::of(&Request::new(member.encoding, member.event.modifiers));
                (probe.leads, probe.stand_in) = (position == 0, stand_in(member.event));
                // A thread that moves to another type of core in the middle of a read would get a signal.
                probe.may_map =
                    member.encoding.pool == Pool::Core && member.encoding.role == Role::Plain && core_types == 1;
                let own = kit.gauges[first..].iter_mut().filter(|gauge| gauge.event == member.index);
                own.for_each(|gauge| gauge.probes.push(kit.probes.len()));
                kit.probes.push(probe);
            }
        }
        kit.gauges.sort_by_key(|gauge| gauge.event);
        kit
    }

    /// Tries each event on this thread, for the reason that a missing value would have.
    pub fn vet<K: Kernel>(&mut self, host: &Host<K>, events: &[Event]) {
        for gauge in self.gauges.iter_mut().filter(|gauge| gauge.refusal.is_none()) {
            let event = &events[gauge.event];
            match (!event.has_role(Role::ShareOfSlots)).then(|| host.obstacle(event, Site::THIS_THREAD)).flatten() {
                Some(Reason::Silent) if may_truly_be_zero(event) => {}
                silence @ Some(Reason::Silent | Reason::DeadPmu) => gauge.silence = silence,
                refusal => gauge.refusal = refusal,
            }
        }
    }

    /// Why an event will have no value on any thread, if so.
    pub fn lasting_reason(&self, event: usize) -> Option<&Reason> {
        let gauge = self.gauges.iter().find(|gauge| gauge.event == event)?;
        let has_stand_in = gauge.probes.iter().any(|&probe| self.probes[probe].stand_in.is_some());
        gauge.refusal.as_ref().or(gauge.silence.as_ref()).filter(|_| !has_stand_in)
    }

    /// The probe that alone counts an event, unless that is known to count nothing.
    pub fn sole_probe(&self, event: usize) -> Option<usize> {
        let gauge = self.gauges.iter().find(|gauge| gauge.event == event)?;
        let is_sound = gauge.probes.len() == 1 && !gauge.misses_core_types && gauge.silence.is_none();
        is_sound.then(|| gauge.probes[0])
    }

    /// `readings` has what each probe counted.
    pub fn table(&self, readings: &[Option<Reading>], elapsed_ns: u64, place: &Place, scales: bool) -> Table {
        let row = |gauge: &Gauge| Row::new(gauge.event, place.clone(), gauge.count(readings, elapsed_ns, scales));
        Table { rows: self.gauges.iter().map(row).collect(), elapsed_ns, notes: Vec::new() }
    }
}

impl Gauge {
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
