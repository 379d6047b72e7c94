//! Gathers the intervals of `stat -I` for one page.

use stallscope_catalog::Catalog;
use stallscope_event_syntax::Event;
use stallscope_formulas::Metric;
use stallscope_readings::{Place, Ratios, Summary, Table, metric_rows};
use stallscope_verdict::{Cause, diagnose_log};
use stallscope_views::Report;
use stallscope_views::page::{Page, Plots};
use stallscope_views::stat::{Layout, Printer};

pub struct Series<'a> {
    catalog: &'a Catalog,
    events: &'a [Event],
    metrics: &'a [Metric],
    ratios: Ratios<'a>,
    plots: Plots,
    /// What was counted, once there are totals.
    subject: Option<String>,
    diagnosis: Option<Report>,
    pub notes: Vec<String>,
}

impl<'a> Series<'a> {
    pub fn new(catalog: &'a Catalog, events: &'a [Event], metrics: &'a [Metric]) -> Self {
        let (ratios, (plots, subject, diagnosis, notes)) = (Ratios::new(events, false), Default::default());
        Self { catalog, events, metrics, ratios, plots, subject, diagnosis, notes }
    }

    pub fn add(&mut self, end_ns: u64, table: &Table) {
        let line = |place: &Place| if *place == Place::Whole { String::new() } else { place.to_string() };
        self.plots.advance(end_ns);
        for row in metric_rows(self.metrics, table) {
            let Metric { info, label, .. } = &self.metrics[row.metric];
            if let Ok(value) = row.value {
                self.plots.add(label, &info.unit, &line(&row.place), info.in_unit(value));
            }
        }
        for (row, ratio) in table.rows.iter().zip(self.ratios.of(table)) {
            let (event, line) = (&self.events[row.event], line(&row.place));
            let Some(count) = row.count.number() else { continue };
            let each_ns = count / table.elapsed_ns as f64;
            match event.is_clock() {
                true => self.plots.add(&event.name, "CPUs", &line, each_ns),
                false => self.plots.add(&event.name, &format!("{}/s", event.unit), &line, 1e9 * each_ns * event.scale),
            }
            let is_of_partner = stallscope_event_syntax::RatioRule::of(event).is_some();
            if let Some((value, ratio)) =
                ratio.filter(|it| is_of_partner && !it.label.ends_with("/sec")).and_then(|it| Some((it.value?, it)))
            {
                let unit = format!("{}{}", if ratio.is_percent { "% " } else { "" }, ratio.label);
                self.plots.add(&event.name, &unit, &line, value);
            }
        }
    }

    /// The verdict is what `diagnose -i` would make of the totals. Without one, the page is of the plots alone.
    pub fn judge(&mut self, summary: &Summary, subject: String) {
        let log = Printer::new(self.events, &[], false, Layout::Text { groups_digits: false }).total(summary, &subject);
        let diagnosis = stallscope_stat_log::read(&log, Some(self.catalog)).ok().map(|log| diagnose_log(&log));
        self.diagnosis = diagnosis.filter(|it| it.verdict.cause != Cause::Inconclusive).map(Into::into);
        self.subject = Some(subject);
    }

    /// None if nothing was counted.
    pub fn html(mut self) -> Option<String> {
        let left_out = "Only the first 48 plots, and the first 16 lines of each, are shown.";
        self.notes.extend(self.plots.is_incomplete.then(|| left_out.into()));
        let (title, machine) = (self.subject?.replace('\'', ""), Some(&*self.catalog.model().title));
        let (diagnosis, plots) = (self.diagnosis.as_ref(), self.plots.finish());
        Some(Page { title, machine, diagnosis, plots, notes: self.notes, ..Page::default() }.html())
    }
}
