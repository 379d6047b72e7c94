//! The counts of a program's named regions, after those of the whole.

use stallscope_readings::{Place, RegionCounts, Row, Table};

use super::{Printer, When};
use crate::printable;
use crate::units::{count, precise_seconds};

impl Printer<'_> {
    pub(super) fn region(
        &self,
        when: When,
        whole: &Table,
        RegionCounts { path, calls, threads, thread_ns, table }: &RegionCounts,
    ) -> String {
        if !self.is_for_people() {
            let figures = [
                ("calls", "", *calls),
                ("threads", "", *threads as f64),
                ("busiest_thread_time", "ns", table.elapsed_ns as f64),
                ("all_threads_time", "ns", *thread_ns),
            ];
            let figures = figures.into_iter().filter(|_| !self.shows_only_metrics);
            let place = Place::Region(path.clone());
            let lines = figures.map(|(name, unit, value)| self.machine_figure(when, &place, name, unit, value));
            return String::from_iter(lines) + &self.rows(when, table);
        }
        let [longest, mean] =
            [table.elapsed_ns as f64, thread_ns / *threads as f64].map(|it| precise_seconds(it / 1e9));
        let time = match threads {
            1 => longest,
            _ => format!("{longest} on the busiest of {threads} threads, {mean} on average"),
        };
        self.has_metric_header.set(false);
        // What the whole run lacks has been said there.
        let is_news =
            |row: &&Row| !whole.failures().any(|(its, why)| its.event == row.event && row.count.reason() == Some(why));
        let table = &Table { rows: table.rows.iter().filter(is_news).cloned().collect(), ..table.clone() };
        let calls = count(calls.round() as usize, "call");
        format!(" Region {}: {calls}, {time}\n{}\n\n", printable(path), self.rows(When::Total, table).trim_end())
    }
}
