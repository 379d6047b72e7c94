//! Prints counts as they come, and their reasons where they break no script.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;

use anyhow::{Result, bail};
use stallscope_catalog::Catalog;
use stallscope_event_syntax::Event;
use stallscope_formulas::Metric;
use stallscope_machine::format_cpu_list;
use stallscope_pmu::Plan;
use stallscope_readings::{Note, Table, metric_rows};
use stallscope_stat::{Options, Target, Update};
use stallscope_views::printable;
use stallscope_views::stat::{Layout, Printer, Remarks};

use super::Stat;
use super::log::Log;
use super::page::Series;

pub struct Report<'a> {
    flags: &'a Stat,
    options: &'a Options,
    metrics: &'a [Metric],
    log: Log,
    printer: Printer<'a>,
    remarks: Remarks<'a>,
    /// It takes the counts instead of the log, until the end.
    page: Option<Series<'a>>,
    /// The first reason of each event or metric that lacked a value.
    missing: BTreeMap<String, String>,
}

impl<'a> Report<'a> {
    pub fn new(flags: &'a Stat, catalog: &'a Catalog, options: &'a Options, metrics: &'a [Metric], log: Log) -> Self {
        let layout = match &flags.field_separator {
            Some(separator) => {
                Layout::Csv { separator: if separator == "\\t" { "\t".into() } else { separator.clone() } }
            }
            None if flags.json_output => Layout::Json,
            None => Layout::Text {
                groups_digits: !flags.no_big_num && (flags.big_num || log.is_terminal() || locale_groups_digits()),
            },
        };
        let printer = Printer::new(&options.events, metrics, flags.metric_only, layout);
        let mut remarks = Remarks::new(&options.events);
        for Metric { info, replaces, .. } in metrics.iter().filter(|metric| metric.replaces.is_some()) {
            let replaced = replaces.as_deref().unwrap_or_default();
            remarks.add(Note::general(format!(
                "{replaced} cannot be counted here, so {} stands in. {} {}",
                info.name, info.about, info.caveat
            )));
        }
        let estimates = Vec::from_iter(metrics.iter().filter(|it| it.info.is_estimate).map(|it| &*it.label));
        if !estimates.is_empty() {
            let names = estimates.join(", ");
            remarks.add(Note::general(format!(
                "This CPU's events give only estimates of {names}; `stallscope events explain NAME` says how."
            )));
        }
        let page = flags.format.is_some().then(|| Series::new(catalog, &options.events, metrics));
        Self { flags, options, metrics, log, printer, remarks, page, missing: BTreeMap::new() }
    }

    pub fn take(&mut self, update: Update) -> ControlFlow<()> {
        let subject = matches!(update, Update::Total(_)).then(|| subject(self.options)).unwrap_or_default();
        match (&mut self.page, &update) {
            (Some(page), Update::Interval { end_ns, table }) => page.add(*end_ns, table),
            (Some(page), Update::Total(summary)) => page.judge(summary, subject.clone()),
            _ => {}
        }
        match update {
            Update::Planned(plan) if self.flags.verbose > 0 => aside(&describe(plan, &self.options.events)),
            Update::Planned(_) => {}
            Update::Interval { end_ns, table } => {
                let text = self.printer.interval(end_ns, table);
                self.print(&text, [table], "# ");
            }
            Update::Stretches(stretches) => {
                let text = self.printer.stretches(stretches, self.flags.per_thread);
                self.print(&text, stretches.iter().map(|stretch| &stretch.table), "# ");
            }
            Update::Total(summary) if self.options.interval.is_some() && !self.flags.summary => {
                self.print("", [&summary.table], "# ")
            }
            Update::Total(summary) => {
                let tables = [&summary.table].into_iter().chain(summary.regions.iter().map(|region| &region.table));
                self.print(&self.printer.total(summary, &subject), tables, " ")
            }
            Update::Note(note) => self.remarks.add(note.clone()),
            Update::Warning(text) => aside(&format!("stallscope: {}\n", printable(text))),
        }
        if self.log.is_closed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.print("", [], "# ");
        if let Some(html) = self.page.take().and_then(Series::html) {
            self.log.write(&html);
        }
        self.log.failure.map_or(Ok(()), Err)?;
        if self.flags.strict && !self.missing.is_empty() {
            let events = self.missing.iter().map(|(name, reason)| format!("{name} ({reason})"));
            bail!("--strict was given, and there is no value for {}", events.collect::<Vec<_>>().join(", "));
        }
        Ok(())
    }

    fn print<'t>(&mut self, text: &str, tables: impl IntoIterator<Item = &'t Table>, prefix: &str) {
        for table in tables {
            self.remarks.add_all_of(table);
            for (row, reason) in table.failures() {
                self.missing.entry(self.options.events[row.event].name.clone()).or_insert_with(|| reason.brief());
            }
            let rows = if self.flags.strict { metric_rows(self.metrics, table) } else { Vec::new() };
            for row in rows.into_iter().filter(|row| row.is_failure) {
                self.missing
                    .entry(self.metrics[row.metric].label.clone())
                    .or_insert(row.value.err().unwrap_or_default());
            }
        }
        if let Some(page) = &mut self.page {
            return page.notes.extend(self.remarks.take_sentences());
        }
        let remarks = self.remarks.take(if self.printer.is_for_people() { prefix } else { "# " });
        let inline = if self.printer.is_for_people() { &remarks } else { "" };
        if !text.is_empty() || !inline.is_empty() || self.options.events.is_empty() {
            self.log.write(&format!("{text}{inline}"));
        }
        // A script that reads CSV or JSON from standard error expects nothing else there.
        let is_safe = || !self.log.is_standard_error() || io::stderr().is_terminal() || self.flags.verbose > 0;
        if !self.printer.is_for_people() && !remarks.is_empty() && is_safe() {
            aside(&remarks);
        }
    }
}

/// What was counted, to end a title.
pub fn subject(options: &Options) -> String {
    let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    match &options.target {
        Target::Command => {
            format!("'{}'", options.command.join(" ".as_ref() as &std::ffi::OsStr).to_string_lossy())
        }
        Target::Processes(pids) => format!("process id '{}'", list(pids)),
        Target::Threads(tids) => format!("thread id '{}'", list(tids)),
        Target::Cpus(Some(cpus)) => format!("'CPU(s) {}'", format_cpu_list(cpus)),
        Target::Cpus(None) | Target::AllThreads => "'system wide'".into(),
    }
}

/// What cannot be shown beside the counts is no reason to stop counting.
fn aside(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Scripts set the C locale to get plain digits from perf.
fn locale_groups_digits() -> bool {
    let locale = ["LC_ALL", "LC_NUMERIC", "LANG"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    locale.is_some_and(|locale| !matches!(locale.split('.').next(), Some("C" | "POSIX")))
}

fn describe(plan: &Plan, events: &[Event]) -> String {
    let mut out = String::new();
    for (pass, groups) in (1..).zip(&plan.passes) {
        for (group, event) in
            (1..).zip(groups).flat_map(|(number, group)| group.iter().map(move |&index| (number, &events[index])))
        {
            let encodings: Vec<String> = event.encodings().iter().map(ToString::to_string).collect();
            let encodings = if encodings.is_empty() { "no counter".into() } else { encodings.join("; ") };
            out += &format!("# pass {pass}, group {group}: {}: {encodings}\n", printable(&event.name));
        }
    }
    out
}
