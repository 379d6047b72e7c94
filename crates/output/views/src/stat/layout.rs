//! How counts are laid out, in any format.

use stallscope_event_syntax::Event;
use stallscope_readings::{Count, Place, Table};

#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Text { groups_digits: bool },
    Csv { separator: String },
    Json,
}

/// What a line is of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum When {
    Total,
    EndingAt(u64),
    /// The total after a time series.
    Summary,
}

pub(super) fn seconds(nanoseconds: u64) -> String {
    format!("{}.{:09}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000)
}

/// The value in the event's unit, or perf's placeholder. Only a fractional scale gives decimals.
pub(super) fn value(event: &Event, count: &Count, decimals: Option<usize>) -> String {
    let decimals = decimals.unwrap_or(if event.scale.fract() == 0.0 { 0 } else { 2 });
    match (count.number(), count.reason()) {
        (_, Some(reason)) => reason.placeholder().into(),
        (number, None) => format!("{:.decimals$}", number.unwrap_or_default() * event.scale),
    }
}

pub(super) const NAME_WIDTH: usize = 32;

pub(super) fn interval_header(table: &Table) -> String {
    let place = match table.rows.first().map(|row| &row.place) {
        Some(Place::Cpu(_)) => "CPU     ".into(),
        Some(Place::Thread { .. }) => format!("{:>24} ", "comm-pid"),
        Some(place) if place.spans_cpus() => format!("{:<15} {:>4} ", "where", "cpus"),
        _ => String::new(),
    };
    format!("#{:>15} {place}{:>18} unit events\n", "time", "counts")
}
