//! The figure that stands beside a count.

use std::collections::HashMap;

use stallscope_event_syntax::{Event, RatioKind, RatioRule, Source, partners};

use crate::{Count, Place, Row, Table, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Ratio {
    /// None if what it is divided by is unknown or 0, or the result is impossible.
    pub value: Option<f64>,
    pub label: &'static str,
    pub decimals: usize,
    pub is_percent: bool,
}

/// For each event of a list, the others that its figures need.
pub struct Ratios<'a> {
    events: &'a [Event],
    partners: Vec<Option<usize>>,
    clocks: Vec<Option<usize>>,
    /// Machine formats have perf's figures alone.
    as_perf: bool,
}

impl<'a> Ratios<'a> {
    pub fn new(events: &'a [Event], as_perf: bool) -> Self {
        let clocks = events.iter().enumerate().rev().filter(|(_, event)| event.is_clock());
        let clocks: HashMap<_, _> = clocks.map(|(index, event)| (&event.cgroup, index)).collect();
        let clocks = events.iter().map(|event| clocks.get(&event.cgroup).copied()).collect();
        Self { events, partners: partners(events), clocks, as_perf }
    }

    /// One for each row.
    pub fn of(&self, table: &Table) -> Vec<Option<Ratio>> {
        let counts: HashMap<(usize, &Place), &Count> =
            table.rows.iter().map(|row| ((row.event, &row.place), &row.count)).collect();
        let ratio = |row: &Row| {
            let beside = |event: Option<usize>| counts.get(&(event?, &row.place)).copied();
            let clock = beside(self.clocks[row.event]).filter(|_| !matches!(row.count.value, Value::Partial(_)));
            self.ratio(row, beside(self.partners[row.event]), clock.and_then(Count::number), table.elapsed_ns as f64)
        };
        table.rows.iter().map(ratio).collect()
    }

    fn ratio(&self, row: &Row, partner: Option<&Count>, clock_ns: Option<f64>, elapsed_ns: f64) -> Option<Ratio> {
        let (event, number) = (&self.events[row.event], row.count.number()?);
        let plain = |value, label| Some(Ratio { value, label, decimals: 3, is_percent: false });
        if let Some(rule) = RatioRule::of(event).filter(|rule| rule.kind != RatioKind::Turbo || !self.as_perf) {
            // Counts of different parts of the run divide only if both are sound estimates of all of it.
            let is_sound = |count: &Count| !count.is_thin() && !matches!(count.value, Value::Partial(_));
            let were_together = |other: &Count| (other.coverage - row.count.coverage).abs() < 1e-4;
            let other = partner.filter(|other| is_sound(other) && is_sound(&row.count) || were_together(other));
            let value = other.and_then(Count::number).and_then(|other| match rule.kind {
                RatioKind::Quotient => divide(number, other),
                RatioKind::Turbo => divide(other, number),
                RatioKind::Share => divide(100.0 * number, other).filter(|percent| *percent <= 100.0),
            });
            Some(Ratio { value, label: rule.label, decimals: rule.decimals, is_percent: rule.kind == RatioKind::Share })
        } else if event.is_clock() {
            plain(divide(number, elapsed_ns), "CPUs utilized")
        } else if event.generic_name() == Some("cycles") {
            plain(clock_ns.and_then(|clock_ns| divide(number, clock_ns)), "GHz")
        } else if !self.as_perf && (matches!(event.source, Source::Tool(_)) || !event.unit.is_empty()) {
            None
        } else {
            let rate = divide(1e9 * number, clock_ns?)?;
            let sizes = [(1e9, "G/sec"), (1e6, "M/sec"), (1e3, "K/sec")];
            let (size, label) = sizes.into_iter().find(|(size, _)| rate > *size).unwrap_or((1.0, "/sec"));
            plain(Some(rate / size), label)
        }
    }
}

fn divide(number: f64, by: f64) -> Option<f64> {
    (by > 0.0).then(|| number / by)
}
