//! Counts as perf lays them out: text for people, CSV and JSON for its scripts.

mod drill;
mod layout;
mod machine;
mod metrics;
mod regions;
mod remarks;
mod series;
mod text;

use std::cell::Cell;

use layout::When;
use stallscope_event_syntax::Event;
use stallscope_formulas::Metric;
use stallscope_readings::{Ratios, Stretch, Summary, Table};

pub use drill::DrillView;
pub use layout::Layout;
pub use remarks::Remarks;

pub struct Printer<'a> {
    events: &'a [Event],
    ratios: Ratios<'a>,
    layout: Layout,
    /// Whether the lines of a time series have begun.
    has_series: bool,
    metrics: &'a [Metric],
    shows_only_metrics: bool,
    has_metric_header: Cell<bool>,
}

impl<'a> Printer<'a> {
    pub fn new(events: &'a [Event], metrics: &'a [Metric], shows_only_metrics: bool, layout: Layout) -> Self {
        let ratios = Ratios::new(events, !matches!(layout, Layout::Text { .. }));
        Self { events, ratios, layout, has_series: false, metrics, shows_only_metrics, has_metric_header: false.into() }
    }

    pub fn is_for_people(&self) -> bool {
        matches!(self.layout, Layout::Text { .. })
    }

    pub fn interval(&mut self, end_ns: u64, table: &Table) -> String {
        let is_first = !std::mem::replace(&mut self.has_series, true);
        let header =
            (is_first && self.is_for_people() && !self.shows_only_metrics).then(|| layout::interval_header(table));
        header.unwrap_or_default() + &self.rows(When::EndingAt(end_ns), table)
    }

    fn rows(&self, when: When, table: &Table) -> String {
        let counts = match self.is_for_people() {
            _ if self.shows_only_metrics => String::new(),
            true if when == When::Total && !self.metrics.is_empty() => self.text_rows(when, table) + "\n",
            true => self.text_rows(when, table),
            false => self.machine_rows(when, table, true, None),
        };
        counts + &self.metric_lines(when, table)
    }

    /// Machine formats name the thread only on request, as they do for intervals.
    pub fn stretches(&mut self, stretches: &[Stretch], names_threads: bool) -> String {
        let is_first = !std::mem::replace(&mut self.has_series, true);
        let rows = |Stretch { end_ns, table, mark }: &Stretch| {
            self.machine_rows(When::EndingAt(*end_ns), table, names_threads, *mark)
        };
        if self.is_for_people() { self.series(stretches, is_first) } else { stretches.iter().map(rows).collect() }
    }

    /// `subject` ends the title, as in `'ls -l'` or `process id '12'`.
    pub fn total(&self, summary: &Summary, subject: &str) -> String {
        let when = if self.has_series { When::Summary } else { When::Total };
        let whole =
            if self.is_for_people() { self.text_total(summary, subject) } else { self.rows(when, &summary.table) };
        whole + &String::from_iter(summary.regions.iter().map(|region| self.region(when, &summary.table, region)))
    }
}
