//! What `doctor` found.

use anstyle::{AnsiColor, Style};
use stallscope_readings::{Checkup, Status};

use crate::data::document;
use crate::lines::wrapped;
use crate::printable;

pub fn json(checkup: &Checkup) -> String {
    document(checkup)
}

pub fn text(checkup: &Checkup) -> String {
    let cpu = checkup.cpu.as_ref().map(|cpu| format!("{cpu}, ")).unwrap_or_default();
    let machine = format!("{cpu}Linux {}{}", checkup.kernel, if checkup.is_virtual { ", in a VM" } else { "" });
    let mut out = format!("{}\n\n", printable(&machine));
    let width = checkup.checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    let mut last_fix = None;
    for check in &checkup.checks {
        let (word, colour) = match check.status {
            Status::Works => ("yes", AnsiColor::Green),
            Status::Limited => ("partly", AnsiColor::Yellow),
            Status::Missing => ("no", AnsiColor::Red),
        };
        let (style, start) =
            (Style::new().fg_color(Some(colour.into())), format!("  {word:6}  {:width$}  ", check.name));
        let indent = " ".repeat(start.len());
        out += &wrapped(&check.finding, &start, &indent).replacen(word, &format!("{style}{word}{style:#}"), 1);
        if let Some(fix) = check.fix.as_ref().filter(|&fix| Some(fix) != last_fix) {
            // A command stays on one line, so that it can be pasted.
            let fix = format!("Fix: {fix}");
            out += &if fix.starts_with("Fix: sudo") {
                format!("{indent}{fix}\n")
            } else {
                wrapped(&fix, &indent, &indent)
            };
        }
        last_fix = check.fix.as_ref();
    }
    out
}
