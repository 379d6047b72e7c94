//! The table of `--every`: a line for each stretch, and a column for each event and ratio.

use stallscope_event_syntax::{RatioRule, partners};
use stallscope_readings::{Place, Stretch};

use super::Printer;
use super::layout::seconds;
use super::text::figure;
use crate::printable;

const NARROWEST: usize = 14;

impl Printer<'_> {
    pub(super) fn series(&self, stretches: &[Stretch], with_header: bool) -> String {
        let paired = self.events.iter().zip(partners(self.events)).enumerate();
        let ratios: Vec<(usize, &str)> = paired
            .filter_map(|(index, (event, partner))| Some((index, partner.and(RatioRule::of(event))?.label)))
            .collect();
        let names = self.events.iter().map(|event| match event.unit.as_str() {
            "" => printable(&event.name),
            unit => printable(&format!("{} ({unit})", event.name)),
        });
        let titles: Vec<String> = names.chain(ratios.iter().map(|(_, label)| (*label).into())).collect();
        let line = |time: String, thread: String, cells: &[String], mark: &str| {
            let cells = cells
                .iter()
                .zip(&titles)
                .map(|(cell, title)| format!("  {cell:>0$}", title.chars().count().max(NARROWEST)));
            format!("{time:>16}  {thread:<23}{}  {mark}", cells.collect::<String>()).trim_end().to_owned() + "\n"
        };
        let mut out =
            if with_header { line(format!("#{:>15}", "time"), "thread".into(), &titles, "") } else { String::new() };
        for Stretch { end_ns, table, mark } in stretches {
            let figures = if ratios.is_empty() { Vec::new() } else { self.ratios.of(table) };
            let counts = table.rows.iter().map(|row| row.count.number().map(|_| self.shown(row)));
            let cells = counts.chain(ratios.iter().map(|(index, _)| figures[*index].as_ref().and_then(figure)));
            let cells: Vec<String> = cells.map(|cell| cell.unwrap_or("-".into())).collect();
            let thread = table.rows.first().map(|row| &row.place).filter(|place| **place != Place::Whole);
            let thread = thread.map_or("all".into(), |place| printable(&place.to_string()));
            out += &line(seconds(*end_ns), thread, &cells, mark.map_or("", |mark| mark.name()));
        }
        out
    }
}
