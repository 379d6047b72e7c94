//! The vendors' tables that are installed.

use std::path::PathBuf;

use serde::Serialize;
use stallscope_catalog::{Heading, Layer};

use crate::data::document;
use crate::lines::wrapped;
use crate::printable;

#[derive(Serialize)]
pub struct Status {
    pub cpu: String,
    pub built_in: Size,
    pub catalogs: Vec<Installed>,
    /// Why a name may be unknown.
    pub note: Option<String>,
}

#[derive(Serialize)]
pub struct Size {
    pub events: usize,
    pub metrics: usize,
}

#[derive(Serialize)]
pub struct Installed {
    pub path: PathBuf,
    pub tables: Vec<TableStatus>,
}

#[derive(Serialize)]
pub struct TableStatus {
    source: Layer,
    name: String,
    version: String,
    #[serde(flatten)]
    size: Size,
    is_for_this_cpu: bool,
}

impl TableStatus {
    pub fn new(heading: &Heading, is_for_this_cpu: bool) -> Self {
        let Heading { layer: source, name, version, events, metrics, .. } = heading.clone();
        Self { source, name, version, size: Size { events, metrics }, is_for_this_cpu }
    }
}

pub fn json(status: &Status) -> String {
    document(status)
}

pub fn tables(tables: &[TableStatus]) -> String {
    let line = |TableStatus { source, name, version, size, is_for_this_cpu }: &TableStatus| {
        let (mark, name) = (if *is_for_this_cpu { '*' } else { ' ' }, printable(&format!("{name} {version}")));
        format!("  {mark} {:18}{name:32}{:>6} events{:>5} metrics\n", source.title(), size.events, size.metrics)
    };
    tables.iter().map(line).collect()
}

pub fn text(Status { cpu, built_in, catalogs, note }: &Status) -> String {
    let mut out =
        format!("{}\n  Built in: {} events and {} metrics\n", printable(cpu), built_in.events, built_in.metrics);
    for Installed { path, tables: own } in catalogs {
        out += &format!(
            "\n{}{}\n{}",
            printable(&path.display().to_string()),
            if own.is_empty() { ": none" } else { "" },
            tables(own)
        );
    }
    out + "\n" + &wrapped(note.as_deref().unwrap_or("* is for this CPU."), "", "")
}
