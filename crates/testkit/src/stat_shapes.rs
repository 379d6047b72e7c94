//! Holds our `stat` output against perf's, field by field.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

pub const STAT_FORMATS: [&str; 2] = ["-x';'", "-j"];

#[track_caller]
pub fn assert_same_shape(flags: &str, ours: &str, theirs: &str) {
    let [our_lines, their_lines] = [ours, theirs]
        .map(|text| if flags.contains("-I ") { lines(&without_idle_intervals(text)) } else { lines(text) });
    assert!(our_lines.len() > 2 && our_lines == their_lines, "stat {flags}\nours:\n{ours}\nperf's:\n{theirs}");
}

/// Digits differ from run to run, and so may the size of a rate. All else must be the same.
fn shape(field: &str) -> String {
    let (number, percent) = field.strip_suffix('%').map_or((field, ""), |number| (number, "%"));
    match number.trim_start().parse::<f64>() {
        Ok(_) => {
            let decimals = number.split_once('.').map_or(0, |(_, decimals)| decimals.len());
            format!("{} and {decimals} decimals{percent}", if number.starts_with(' ') { number.len() } else { 0 })
        }
        Err(_) if field.ends_with("/sec") => "/sec".into(),
        Err(_) => field.into(),
    }
}

fn fields(line: &str) -> Vec<String> {
    let Ok(object) = serde_json::from_str::<Map<String, Value>>(line) else {
        return line.split(';').map(shape).collect();
    };
    let mut fields = Vec::from_iter(object);
    fields.sort_by_key(|(name, _)| line.find(&format!("\"{name}\" :")));
    let value = |value: &Value| value.as_str().map_or("a number".into(), shape);
    fields.iter().map(|(name, content)| format!("{name}: {}", value(content))).collect()
}

/// Each distinct kind of line, in order. How many intervals a run has is up to the scheduler.
fn lines(text: &str) -> Vec<Vec<String>> {
    let mut seen = BTreeSet::new();
    let lines = text.lines().map(|line| if line.starts_with("# started on ") { "# started on" } else { line });
    lines.map(fields).filter(|line| seen.insert(line.clone())).collect()
}

/// Whether the program gets a CPU in the last, brief interval is up to the scheduler too.
fn without_idle_intervals(text: &str) -> String {
    let time = |line: &str| line.split([',', ';']).next().map(str::to_owned);
    let idle = BTreeSet::from_iter(text.lines().filter(|line| line.contains("<not counted>")).map(time));
    text.split_inclusive('\n').filter(|line| !idle.contains(&time(line))).collect()
}
