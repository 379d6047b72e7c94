//! A job's processes, with those on its critical path first.

use stallscope_verdict::{Cause, Parallelism, ProcessSummary};

use crate::Report;
use crate::grid::{Cell, Grid};
use crate::labels::label;
use crate::lines::wrapped;
use crate::units::{percent, precise_seconds, rounded};
use crate::wording::places;

const MOST_ROWS: usize = 6;
/// A process with less of the path only starts and reaps the others.
const SMALLEST_STEP: f64 = 0.02;

/// Returns each process's time on the path.
pub(crate) fn seconds_on_path(report: &Report) -> Vec<f64> {
    let mut all = vec![0.0; report.processes.len()];
    report.path.iter().for_each(|step| all[step.process] += step.to_seconds - step.from_seconds);
    all
}

/// Returns None unless the path goes through several processes.
pub(crate) fn grid(report: &Report, most_rows: usize) -> Option<Grid> {
    let (on_path, elapsed) = (seconds_on_path(report), report.run.seconds?);
    let mut rows = Vec::from_iter(report.processes.iter().zip(on_path).filter(|(_, time)| *time > 0.0));
    rows.sort_by(|a, b| b.1.total_cmp(&a.1));
    let beside_longest: f64 = rows.iter().skip(1).map(|(_, time)| time).sum();
    let shortest = rows.get(most_rows).map_or(0.0, |(_, time)| *time).max(SMALLEST_STEP * rows.first()?.1);
    rows.sort_by(|a, b| a.0.from_seconds.total_cmp(&b.0.from_seconds));
    let row = |&(process, time): &(&ProcessSummary, f64)| {
        let cells = [
            ("Starts", Cell::Amount(format!("{:.2} s", process.from_seconds))),
            ("On the path", Cell::Amount(precise_seconds(time))),
            ("Mostly", process.cause.map(name).into()),
            ("Command", Cell::Text(places::command(&process.command))),
        ];
        cells.map(|(heading, cell)| (heading.into(), cell)).into()
    };
    (beside_longest > 2.0 * SMALLEST_STEP * elapsed)
        .then(|| Grid::of("The critical path", &rows, |_, (_, time)| *time > shortest, row))
}

pub(crate) fn name(cause: Cause) -> String {
    label(cause).replace('\u{a0}', " ")
}

pub(crate) fn gain(&Parallelism { busy_cpus, cpus, most_saved }: &Parallelism) -> String {
    let busy = format!("Its steps keep {busy_cpus:.1} of {} CPUs busy", rounded(cpus));
    match most_saved < 0.05 {
        true => format!("{busy}, and more jobs at once would gain nothing."),
        false => format!(
            "{busy}. If none had to wait for another, more jobs at once could save up to {} of the time.",
            percent(most_saved)
        ),
    }
}

pub(crate) fn text(report: &Report) -> Option<String> {
    let gain = report.parallelism.as_ref().map(gain).unwrap_or_default();
    Some(grid(report, MOST_ROWS)?.plain() + &wrapped(&gain, "  ", "  "))
}
