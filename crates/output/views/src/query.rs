//! The answer to a query. CSV and JSON are written as the rows come.

use std::collections::HashSet;
use std::io::{self, Write};

use serde_json::Value;

use crate::data::cell;
use crate::grid::{Cell, Grid};
use crate::profile::Style;

/// Columns are fitted to all that is shown, so it is held in memory.
const MOST_IN_TEXT: usize = 10_000;

pub fn write(
    style: Style,
    columns: &[String],
    rows: impl Iterator<Item = io::Result<Vec<Value>>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    match style {
        Style::Text => out.write_all(text(columns, rows)?.as_bytes()),
        Style::Csv => csv(columns, rows, out),
        Style::Json => json(columns, rows, out),
    }
}

fn text(columns: &[String], rows: impl Iterator<Item = io::Result<Vec<Value>>>) -> io::Result<String> {
    let mut rows = rows.take(MOST_IN_TEXT + 1).collect::<io::Result<Vec<_>>>()?;
    let more = rows.get(MOST_IN_TEXT).map_or("", |_| "  … and more; CSV and JSON have all rows\n");
    rows.truncate(MOST_IN_TEXT);
    let is_text = Vec::from_iter((0..columns.len()).map(|column| rows.iter().any(|row| row[column].is_string())));
    let shown = |(value, &is_text): (Value, &bool)| {
        let text = match (&value, value.as_f64().filter(|_| value.is_f64())) {
            (Value::String(text), _) => text.clone(),
            (Value::Null, _) => "-".into(),
            (_, Some(number)) if (0.001..1e15).contains(&number.abs()) || number == 0.0 => {
                format!("{number:.3}").trim_end_matches('0').trim_end_matches('.').into()
            }
            _ => value.to_string(),
        };
        if is_text { Cell::Text(text) } else { Cell::Amount(text) }
    };
    let rows = Vec::from_iter(rows.into_iter().map(|row| row.into_iter().zip(&is_text).map(shown).collect()));
    let end = if rows.is_empty() { "  (no rows)\n" } else { more };
    Ok(Grid { headings: columns.to_vec(), rows, ..Grid::default() }.lines().concat() + end)
}

fn csv(columns: &[String], rows: impl Iterator<Item = io::Result<Vec<Value>>>, out: &mut dyn Write) -> io::Result<()> {
    let field = |value: Value| match value {
        Value::String(text) => cell(&text),
        Value::Null => String::new(),
        number => number.to_string(),
    };
    // Its own errors hide that a pipe was closed.
    let plain = |error: csv::Error| {
        if let csv::ErrorKind::Io(error) = error.into_kind() { error } else { io::ErrorKind::InvalidData.into() }
    };
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(columns.iter().map(|name| cell(name))).map_err(plain)?;
    for row in rows {
        writer.write_record(row?.into_iter().map(field)).map_err(plain)?;
    }
    writer.flush()
}

fn json(columns: &[String], rows: impl Iterator<Item = io::Result<Vec<Value>>>, out: &mut dyn Write) -> io::Result<()> {
    let mut taken = HashSet::new();
    let distinct = |name: &String| {
        let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}:{number}")));
        Value::from(names.find(|name| taken.insert(name.clone())))
    };
    let names = Vec::from_iter(columns.iter().map(distinct));
    write!(out, "{{\n  \"schema\": 1,\n  \"columns\": {},\n  \"rows\": [", Value::from(names.clone()))?;
    for (index, row) in rows.enumerate() {
        let pairs = Vec::from_iter(names.iter().zip(row?).map(|(name, value)| format!("{name}: {value}")));
        write!(out, "{}\n    {{{}}}", if index == 0 { "" } else { "," }, pairs.join(", "))?;
    }
    writeln!(out, "\n  ]\n}}")
}
