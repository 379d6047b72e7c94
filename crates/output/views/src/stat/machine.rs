//! CSV and JSON, field for field as perf 6.1 prints them.

use serde_json::Value::String as Json;
use stallscope_readings::{Mark, Place, Ratio, Row, Table};

use super::layout::{seconds, value};
use super::{Layout, Printer, When};
use crate::data::cell;

struct Line<'a> {
    when: When,
    place: Option<&'a Place>,
    row: &'a Row,
    ratio: Option<Ratio>,
    has_cgroups: bool,
}

impl Printer<'_> {
    /// A mark takes the place of the ratio's unit.
    pub(super) fn machine_rows(&self, when: When, table: &Table, names_places: bool, mark: Option<Mark>) -> String {
        const ALL_THREADS: &Place = &Place::Thread { tid: 0, name: String::new() };
        let has_cgroups = self.events.iter().any(|event| event.cgroup.is_some());
        let marked = mark.map(|mark| Ratio { value: None, label: mark.name(), decimals: 0, is_percent: false });
        let lines = table.rows.iter().zip(self.ratios.of(table)).map(|(row, ratio)| {
            let place = if mark == Some(Mark::Rest) { ALL_THREADS } else { &row.place };
            let place = Some(place).filter(|place| names_places && **place != Place::Whole);
            let line = Line { when, place, row, ratio: marked.clone().or(ratio), has_cgroups };
            match &self.layout {
                Layout::Csv { separator } => self.csv(&line, separator, mark.is_some()),
                _ => self.json(&line),
            }
        });
        lines.collect()
    }

    /// A row that is shaped like those of events.
    pub(super) fn machine_figure(&self, when: When, place: &Place, name: &str, unit: &str, value: f64) -> String {
        let Layout::Csv { separator } = &self.layout else {
            let own = [("counter-value", text(&format!("{value:.6}"))), ("unit", text(unit)), ("event", text(name))];
            return object(Self::json_start(when, Some(place), 1).into_iter().chain(own));
        };
        let own = [&format!("{value:.0}"), unit, name, "", "", "", ""].map(String::from);
        [&self.csv_start(when, Some(place), 1)[..], &own].concat().join(separator) + "\n"
    }

    pub(super) fn csv_text(&self, text: &str) -> String {
        let has_separator = |cell: &str| matches!(&self.layout, Layout::Csv { separator } if cell.contains(separator));
        match cell(text) {
            cell if has_separator(&cell) || cell.contains('"') => format!("\"{}\"", cell.replace('"', "\"\"")),
            cell => cell,
        }
    }

    pub(super) fn csv_start(&self, when: When, place: Option<&Place>, cpus: usize) -> Vec<String> {
        let mut fields = Vec::from_iter(match when {
            When::Total => None,
            When::EndingAt(time_ns) => Some(format!("{:>16}", seconds(time_ns))),
            When::Summary => Some(format!("{:>16}", "summary")),
        });
        fields.extend(
            place.map(|place| if place.spans_cpus() { place.to_string() } else { self.csv_text(&label(place)) }),
        );
        fields.extend(place.filter(|place| place.spans_cpus()).map(|_| cpus.to_string()));
        fields
    }

    fn csv(&self, Line { when, place, row, ratio, has_cgroups }: &Line, separator: &str, is_marked: bool) -> String {
        let (event, text) = (&self.events[row.event], |text: &str| self.csv_text(text));
        let mut fields = self.csv_start(*when, *place, row.cpus);
        fields.extend([value(event, &row.count, None), event.unit.clone(), text(&event.name)]);
        fields.extend(has_cgroups.then(|| text(event.cgroup.as_deref().unwrap_or_default())));
        fields.extend(row.spread.map(|spread| format!("{:.2}%", 100.0 * spread)));
        fields.extend([row.count.running_ns.to_string(), format!("{:.2}", 100.0 * row.count.coverage)]);
        fields.extend(match ratio {
            Some(Ratio { value: Some(value), label, decimals, .. }) => [format!("{value:.decimals$}"), (*label).into()],
            Some(Ratio { label, .. }) if is_marked => [String::new(), (*label).into()],
            _ => Default::default(),
        });
        fields.join(separator) + "\n"
    }

    pub(super) fn json_start(when: When, place: Option<&Place>, cpus: usize) -> Vec<(&'static str, String)> {
        let mut fields = Vec::new();
        if let When::EndingAt(time_ns) = when {
            fields.push(("interval", seconds(time_ns)));
        }
        fields.extend(place.map(|place| match place {
            Place::Cpu(cpu) => ("cpu", text(&cpu.to_string())),
            Place::Core { .. } => ("core", text(&label(place))),
            Place::Die { .. } => ("die", text(&label(place))),
            Place::Socket(_) => ("socket", text(&label(place))),
            Place::Node(_) => ("node", text(&label(place))),
            Place::Region(_) => ("region", text(&label(place))),
            Place::Thread { .. } | Place::Whole => ("thread", text(&label(place))),
        }));
        fields.extend(place.filter(|place| place.spans_cpus()).map(|_| ("aggregate-number", cpus.to_string())));
        fields
    }

    fn json(&self, Line { when, place, row, ratio, has_cgroups }: &Line) -> String {
        let (event, mut fields) = (&self.events[row.event], Self::json_start(*when, *place, row.cpus));
        fields.push(("counter-value", text(&value(event, &row.count, Some(6)))));
        fields.extend([("unit", text(&event.unit)), ("event", text(&event.name))]);
        fields.extend(has_cgroups.then(|| ("cgroup", text(event.cgroup.as_deref().unwrap_or_default()))));
        fields.extend(row.spread.map(|spread| ("variance", format!("{:.2}", 100.0 * spread))));
        fields.push(("event-runtime", row.count.running_ns.to_string()));
        fields.push(("pcnt-running", format!("{:.2}", 100.0 * row.count.coverage)));
        fields.push(("metric-value", format!("{:.6}", ratio.as_ref().and_then(|ratio| ratio.value).unwrap_or(0.0))));
        // A unit beside that 0 would make it a false number. "(null)" is what perf prints for none.
        let unit = ratio.as_ref().filter(|ratio| ratio.value.is_some() || ratio.decimals == 0).map(|ratio| ratio.label);
        fields.push(("metric-unit", text(unit.unwrap_or(if row.count.reason().is_some() { "" } else { "(null)" }))));
        object(fields.into_iter())
    }
}

fn object(fields: impl Iterator<Item = (&'static str, String)>) -> String {
    format!("{{{}}}\n", Vec::from_iter(fields.map(|(name, value)| format!("\"{name}\" : {value}"))).join(", "))
}

fn text(text: &str) -> String {
    Json(text.into()).to_string()
}

fn label(place: &Place) -> String {
    if let Place::Thread { tid: 0, .. } = place { "all".into() } else { place.to_string() }
}
