//! What `report` and `annotate` print.

pub mod annotation;
pub mod difference;
pub mod exports;
pub mod flame;
pub mod hardware;
pub mod samples;
pub mod table;
pub mod trace;

use stallscope_evidence::OFF_CPU_EVENT;
use stallscope_hotspots::{Column, Hotspots, Measure};

use crate::grid::Cell;
use crate::lines::clipped;
use crate::lines::{BOLD, wrapped};
use crate::printable;
use crate::units::{count, precise_seconds, seconds};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Text,
    Json,
    Csv,
}

/// "4,003 samples of cycles in 1.2 s"
pub(crate) fn extent(hotspots: &Hotspots) -> String {
    let profile = hotspots.profile;
    if let Some(seconds) = blocked_seconds(hotspots) {
        return format!("Blocked for {} in all threads together", precise_seconds(seconds));
    }
    let names = Vec::from_iter(hotspots.main_events().iter().map(|&event| profile.events[event].name.as_str()));
    let has_others = profile.tallies.iter().any(|tally| !hotspots.main_events().contains(&tally.origin.event.into()));
    let of = if names.is_empty() { String::new() } else { format!(" of {}", names.join(" and ")) };
    let span = Some(profile.span_ns.end - profile.span_ns.start).filter(|&span_ns| span_ns > 0);
    let span = span.map(|span_ns| format!(", from {} of recording", seconds(span_ns as f64 / 1e9))).unwrap_or_default();
    format!(
        "{}{of}{}{span}",
        count(profile.samples as usize, "sample"),
        if has_others { " and other events" } else { "" }
    )
}

/// None unless its samples are of blocked time.
fn blocked_seconds(hotspots: &Hotspots) -> Option<f64> {
    let profile = hotspots.profile;
    let is_blocked = matches!(hotspots.main_events(), [only] if profile.events[*only].name == OFF_CPU_EVENT);
    is_blocked.then(|| profile.tallies.iter().map(|tally| tally.period as f64).sum::<f64>() / 1e9)
}

fn heading(hotspots: &Hotspots) -> String {
    let command = clipped(&printable(&hotspots.profile.command.join(" ")), crate::lines::WIDTH);
    let command = if command.is_empty() { command } else { format!("{BOLD}{command}{BOLD:#}\n") };
    command + &wrapped(&(extent(hotspots) + "."), "", "")
}

/// Each a sentence with its remedy.
pub fn losses(lost: u64, throttled: u64) -> Vec<String> {
    let lost = (lost > 0).then(|| {
        format!(
            "{} lost, so shares may be off. Record with a lower -F, or larger buffers (-m).",
            count(lost as usize, "sample")
        )
    });
    let throttled = (throttled > 0).then(|| {
        format!(
            "The kernel throttled sampling {}, so busy stretches are undercounted. Record with a lower -F, or a higher -c.",
            count(throttled as usize, "time")
        )
    });
    lost.into_iter().chain(throttled).collect()
}

pub(crate) fn column_cells<'a>(
    columns: &'a [Column],
    values: &'a [Option<f64>],
) -> impl Iterator<Item = (String, Cell)> {
    columns.iter().zip(values).map(|(column, &value)| {
        (column.name.clone(), if column.measure == Measure::Number { Cell::Number(value) } else { Cell::Share(value) })
    })
}
