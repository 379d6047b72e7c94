//! perf's text layout, with the reason beside each missing value.

use stallscope_readings::{Place, Ratio, Reason, Row, Summary, Table, Value};

use super::layout::{NAME_WIDTH, seconds, value};
use super::{Layout, Printer, When};
use crate::printable;

impl Printer<'_> {
    pub(super) fn text_total(
        &self,
        Summary { table, elapsed_ns, user_and_system_ns, .. }: &Summary,
        subject: &str,
    ) -> String {
        let runs = if elapsed_ns.runs > 1 { format!(" ({} runs)", elapsed_ns.runs) } else { String::new() };
        let mut out = format!("\n Performance counter stats for {}{runs}:\n\n", printable(subject));
        self.has_metric_header.set(false);
        out += &self.rows(When::Total, table);
        out += if table.rows.is_empty() { "" } else { "\n" };
        out += &match elapsed_ns.runs {
            1 => format!("{:>18} seconds time elapsed\n", seconds(table.elapsed_ns)),
            _ => {
                let (mean, error, spread) =
                    (elapsed_ns.value / 1e9, elapsed_ns.standard_error() / 1e9, 100.0 * elapsed_ns.spread());
                format!("{mean:>18.6} +- {error:.6} seconds time elapsed  ( +- {spread:5.2}% )\n")
            }
        };
        if let Some([user, system]) = user_and_system_ns.map(|times| times.map(|time| seconds(time as u64))) {
            out += &format!("\n{user:>18} seconds user\n{system:>18} seconds sys\n");
        }
        out + "\n"
    }

    pub(super) fn text_rows(&self, when: When, table: &Table) -> String {
        let widest = |width: &dyn Fn(&Row) -> usize| table.rows.iter().map(width).max().unwrap_or(0);
        let unit_width = widest(&|row| self.events[row.event].unit.len()).max(4);
        let name_width = widest(&|row| self.name(row).chars().count()).clamp(NAME_WIDTH, 2 * NAME_WIDTH);
        let lines = table.rows.iter().zip(self.ratios.of(table)).map(|(row, ratio)| {
            let time =
                if let When::EndingAt(time_ns) = when { format!("{:>16} ", seconds(time_ns)) } else { String::new() };
            let place = place_column(&row.place, row.cpus);
            let (value, unit, name) = (self.shown(row), &self.events[row.event].unit, self.name(row));
            let line = format!(
                "{time}{place}{value:>18} {unit:unit_width$} {name:name_width$} {:36}{}",
                comment(row, ratio),
                doubts(row)
            );
            format!("{}\n", line.trim_end())
        });
        lines.collect()
    }

    fn name(&self, row: &Row) -> String {
        let event = &self.events[row.event];
        printable(
            &event.cgroup.as_ref().map_or_else(|| event.name.clone(), |cgroup| format!("{:24} {cgroup}", event.name)),
        )
    }

    pub(super) fn shown(&self, row: &Row) -> String {
        let plain = value(&self.events[row.event], &row.count, None);
        if self.layout != (Layout::Text { groups_digits: true }) || row.count.reason().is_some() {
            return plain;
        }
        let (whole, fraction) = plain.split_at(plain.find('.').unwrap_or(plain.len()));
        let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        groups.join(",") + fraction
    }
}

pub(super) fn place_column(place: &Place, cpus: usize) -> String {
    match place {
        Place::Whole | Place::Region(_) => String::new(),
        Place::Cpu(_) => format!("{:<8}", place.to_string()),
        Place::Thread { .. } => format!("{:>24} ", printable(&place.to_string())),
        _ => format!("{:<15} {cpus:>4} ", place.to_string()),
    }
}

pub(super) fn figure(Ratio { value, decimals, is_percent, .. }: &Ratio) -> Option<String> {
    value.map(|value| format!("{value:.decimals$}{}", if *is_percent { "%" } else { "" }))
}

fn comment(row: &Row, ratio: Option<Ratio>) -> String {
    let ratio = ratio.and_then(|ratio| Some(format!("# {:>8} {}", figure(&ratio)?, ratio.label)));
    ratio.or_else(|| row.count.reason().map(Reason::brief).map(|brief| format!("# {brief}"))).unwrap_or_default()
}

fn doubts(row: &Row) -> String {
    let spread = row.spread.filter(|&spread| spread > 0.0).map(|spread| format!("  ( +-{:6.2}% )", 100.0 * spread));
    let is_part = matches!(row.count.value, Value::Estimated(_) | Value::Partial(_));
    let coverage = is_part.then(|| format!("  ({:.2}%)", 100.0 * row.count.coverage));
    [spread, coverage, row.count.is_thin().then(|| " too thin to trust".into())].into_iter().flatten().collect()
}
