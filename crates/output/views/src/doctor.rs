//! What `doctor` found.

use std::path::Path;

use anstyle::{AnsiColor, Style};
use stallscope_readings::{Checkup, CounterReport, Status, Trial};

use crate::data::document;
use crate::lines::wrapped;
use crate::printable;
use crate::units::count;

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

pub fn report_json(report: &CounterReport) -> String {
    document(report)
}

/// Lists the trials that disagree, and says where all are.
pub fn report_summary(report: &CounterReport, path: &Path) -> String {
    const MOST_LISTED: usize = 12;
    let path = printable(&path.display().to_string());
    if report.trials.is_empty() {
        return format!("\nThere are no hardware counters to test here. {path} has the checks above.\n");
    }
    let with = |outcome: Option<bool>| Vec::from_iter(report.trials.iter().filter(|trial| trial.agrees() == outcome));
    let (right, wrong, missing) = (with(Some(true)).len(), with(Some(false)), with(None).len());
    let all = count(report.trials.len(), "trial");
    let mut out = format!(
        "\nOf {all} on known loops, {right} gave what was expected, {} did not, and {missing} gave nothing.\n",
        wrong.len()
    );
    for Trial { feature, work, expected: [low, high], seen, .. } in wrong.into_iter().take(MOST_LISTED) {
        let seen = seen.unwrap_or_default();
        out += &wrapped(&format!("{feature} ({work}): {seen:.3}, and not {low} to {high}"), "  ", "    ");
    }
    out + &format!("All are in {path}, which has no host name or serial number.\n")
}
