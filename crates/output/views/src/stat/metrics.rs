//! Metrics below the counts, or with `--metric-only` in columns.

use serde_json::Value::String as Json;
use stallscope_formulas::Metric;
use stallscope_readings::{MetricRow, Place, Table, metric_rows};

use super::layout::seconds;
use super::text::place_column;
use super::{Layout, Printer, When};
use crate::printable;

impl Printer<'_> {
    pub(super) fn metric_lines(&self, when: When, table: &Table) -> String {
        let rows = metric_rows(self.metrics, table);
        let places = rows.chunk_by(|a, b| a.place == b.place);
        let has_spread = table.rows.first().is_some_and(|row| row.spread.is_some());
        let cpus = |place: &Place| table.rows.iter().find(|row| row.place == *place).map_or(0, |row| row.cpus);
        let lines = |own: &[MetricRow]| {
            let start = self.start_of_line(when, &own[0].place, cpus(&own[0].place));
            match self.shows_only_metrics {
                true => self.columns(&start, own),
                false => own.iter().map(|row| self.metric_line(&start, row, has_spread)).collect(),
            }
        };
        places.map(lines).collect()
    }

    /// Fields in CSV, pairs in JSON.
    fn start_of_line(&self, when: When, place: &Place, cpus: usize) -> Vec<String> {
        let time = if let When::EndingAt(time_ns) = when { Some(format!("{:>16} ", seconds(time_ns))) } else { None };
        let place_or_none = Some(place).filter(|place| **place != Place::Whole);
        match &self.layout {
            Layout::Text { .. } => vec![time.unwrap_or_default() + &place_column(place, cpus)],
            Layout::Csv { .. } => self.csv_start(when, place_or_none, cpus),
            Layout::Json => Vec::from_iter(
                Self::json_start(when, place_or_none, cpus).iter().map(|(name, value)| format!("\"{name}\" : {value}")),
            ),
        }
    }

    fn metric_line(&self, start: &[String], row: &MetricRow, has_spread: bool) -> String {
        let (metric, value) = (&self.metrics[row.metric], self.scaled(row));
        let name = format!("{}  {}", metric.info.unit, metric.label);
        match &self.layout {
            // As perf's further lines of a metric, with the count's fields empty.
            Layout::Csv { separator } => {
                let skipped =
                    5 + usize::from(has_spread) + usize::from(self.events.iter().any(|event| event.cgroup.is_some()));
                [start, &vec![String::new(); skipped], &[value.unwrap_or_default(), self.csv_text(name.trim_start())]]
                    .concat()
                    .join(separator)
                    + "\n"
            }
            Layout::Json => {
                let pairs = [
                    format!("\"metric-value\" : {}", value.unwrap_or("null".into())),
                    format!("\"metric-unit\" : {}", Json(name.trim_start().into())),
                ];
                format!("{{{}}}\n", [start, &pairs].concat().join(", "))
            }
            Layout::Text { .. } => {
                let width = self.metrics.iter().map(|metric| metric.info.unit.len()).max().unwrap_or(0).max(4);
                let remark =
                    row.value.clone().err().or(row.is_suspect.then(|| format!("suspect: {}", metric.info.suspect)));
                let remark = match (remark.or(row.is_thin.then(|| "too thin to trust".into())), metric.info.is_estimate)
                {
                    (Some(text), true) if value.is_some() => format!("# an estimate; {text}"),
                    (Some(text), _) => format!("# {text}"),
                    (None, true) => "# an estimate".into(),
                    (None, false) => String::new(),
                };
                let coverage = if row.coverage < 1.0 && value.is_some() {
                    format!("  ({:.2}%)", 100.0 * row.coverage)
                } else {
                    String::new()
                };
                let value = value.unwrap_or("<not counted>".into());
                let line = format!(
                    "{}{value:>18} {:width$} {:32} {remark:36}{coverage}",
                    start[0], metric.info.unit, metric.label
                );
                printable(line.trim_end()) + "\n"
            }
        }
    }

    fn columns(&self, start: &[String], rows: &[MetricRow]) -> String {
        let title = |metric: &Metric| format!("{}  {}", metric.info.unit, metric.label).trim_start().to_owned();
        let value = |index: usize| rows.iter().find(|row| row.metric == index).and_then(|row| self.scaled(row));
        let cells = self.metrics.iter().enumerate().map(|(index, metric)| (title(metric), value(index)));
        let is_first = !self.has_metric_header.replace(true);
        match &self.layout {
            Layout::Json => {
                let pairs = cells.map(|(title, value)| format!("{} : {}", Json(title), value.unwrap_or("null".into())));
                format!("{{{}}}\n", Vec::from_iter(start.iter().cloned().chain(pairs)).join(", "))
            }
            Layout::Csv { separator } => {
                let (titles, values): (Vec<_>, Vec<_>) =
                    cells.map(|(title, value)| (self.csv_text(&title), value.unwrap_or_default())).unzip();
                let header =
                    is_first.then(|| [&vec![String::new(); start.len()][..], &titles].concat().join(separator) + "\n");
                header.unwrap_or_default() + &[start, &values].concat().join(separator) + "\n"
            }
            Layout::Text { .. } => {
                let aligned = |(title, value): (String, Option<String>)| {
                    let width = title.chars().count().max(12);
                    (format!("  {:>width$}", printable(&title)), format!("  {:>width$}", value.unwrap_or("-".into())))
                };
                let (titles, values): (String, String) = cells.map(aligned).unzip();
                let header = is_first.then(|| format!("{}{titles}\n", " ".repeat(start[0].chars().count())));
                format!("{}{}{values}\n", header.unwrap_or_default(), start[0])
            }
        }
    }

    /// Percentages have one decimal, as in perf, and small values keep three digits.
    fn scaled(&self, row: &MetricRow) -> Option<String> {
        let info = &self.metrics[row.metric].info;
        let value = info.in_unit(*row.value.as_ref().ok()?);
        let decimals = match value.abs() {
            _ if info.unit.starts_with('%') => 1,
            size if size > 0.0 && size < 0.1 => (2.0 - size.log10().floor()).min(12.0) as usize,
            _ => 3,
        };
        Some(format!("{value:.decimals$}"))
    }
}
