//! What one line of a log says, in whichever format.

use crate::number::{self, Kind, plain};

/// Each with the raw counts that one of it stands for.
const UNITS: &[(&str, f64)] = &[
    ("msec", 1e6),
    ("ns", 1.0),
    ("us", 1e3),
    ("Joules", 4_294_967_296.0),
    ("MiB", 16_384.0),
    ("Bytes", 1.0),
    ("C", 1.0),
];

#[derive(Default)]
pub(crate) struct Line {
    /// The end of its interval.
    pub time: Option<f64>,
    /// Its CPU, thread or cgroup.
    pub place: String,
    pub is_summary: bool,
    pub count: Option<Count>,
    /// Metrics that perf printed in percent, as shares.
    pub shares: Vec<(String, f64)>,
    pub cpus_utilized: Option<f64>,
}

pub(crate) struct Count {
    pub event: String,
    /// Raw, and none for a placeholder.
    pub value: Option<f64>,
    pub coverage: f64,
}

pub(crate) fn cells(text: &str, separator: char) -> Vec<String> {
    // Only a spreadsheet quotes, and a reader costs too much to build for every line.
    if !text.contains('"') {
        return text.split(separator).map(|cell| cell.trim().into()).collect();
    }
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).delimiter(separator as u8).buffer_capacity(text.len());
    let record = reader.from_reader(text.as_bytes()).into_records().flatten().next();
    record.iter().flatten().map(|cell| cell.trim().into()).collect()
}

pub(crate) fn is_unit(text: &str) -> bool {
    UNITS.iter().any(|(unit, _)| unit.eq_ignore_ascii_case(text))
}

pub(crate) fn is_value(text: &str) -> bool {
    number::looks_like_number(text) || text.starts_with("<not")
}

/// perf gives the time of an interval nine decimals.
pub(crate) fn is_time(text: &str) -> bool {
    let are_nine = |(_, decimals): (&str, &str)| decimals.len() == 9 && decimals.bytes().all(|it| it.is_ascii_digit());
    number::looks_like_number(text) && text.rsplit_once(['.', ',']).is_some_and(are_nine)
}

impl Count {
    pub fn new(event: &str, value: &str, unit: &str, percent: Option<f64>, mark: Option<char>) -> Result<Self, String> {
        // Before version 3.14 a clock had no unit, and its decimals show that it is in milliseconds.
        let has_decimals = value.rsplit_once(['.', ',']).is_some_and(|(_, tail)| ![3, 4].contains(&tail.len()));
        let unit = if unit.is_empty() && event.contains("-clock") && has_decimals { "msec" } else { unit };
        let scale = UNITS.iter().find(|(known, _)| known.eq_ignore_ascii_case(unit)).map_or(1.0, |(_, scale)| *scale);
        let kind = if scale == 1.0 { Kind::Whole } else { Kind::Fractional(mark) };
        let value =
            (!value.starts_with('<')).then(|| number::parse(value, kind)).transpose()?.map(|value| value * scale);
        Ok(Self { event: event.into(), value, coverage: percent.map_or(1.0, |percent| percent / 100.0) })
    }
}

/// From a value and what follows it, such as `%  tma_retiring`.
pub(crate) fn share(value: &str, unit_and_name: &str) -> Option<(String, f64)> {
    let rest = unit_and_name.trim().strip_prefix('%').or(unit_and_name.trim().strip_prefix("percent of"))?;
    let name = rest.split_whitespace().take_while(|word| !word.starts_with(['(', '['])).last()?;
    Some((name.into(), plain(value)? / 100.0))
}
