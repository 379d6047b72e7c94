//! Linux's `tools/perf/pmu-events/arch`: a mapfile for each architecture, and a folder for each CPU.

use std::collections::HashMap;

use stallscope_catalog::{ANY_CORE, Contents, CpuId, Heading, Layer, Table};

use crate::record::{Record, records};
use crate::tree::{Error, Tree, is_wanted};

const COMMON: &str = "common/common";

pub(crate) fn read(tree: &impl Tree, arch: &str, only: Option<&CpuId>) -> Result<Vec<Table>, Error> {
    let (rows, mut headings) = (tree.rows(&format!("{arch}/mapfile.csv"))?, Vec::<Heading>::new());
    for (index, row) in rows.iter().enumerate() {
        // Arm's are 64 bits wide, and a wildcard leaves to the rows above it what they claim.
        let cpus = row[0].replace("0x00000000", "0x");
        let earlier =
            rows[..index].iter().filter(|earlier| row[0].ends_with('+') && earlier[0].get(..15) == row[0].get(..15));
        let (name, version, except) = (row[2].clone(), row[1].clone(), earlier.map(|row| row[0].clone()).collect());
        match headings.iter_mut().find(|heading| heading.name == name) {
            Some(heading) => heading.cpus += &format!("|{cpus}"),
            None => headings.push(Heading { layer: Layer::Linux, name, version, cpus, except, ..Heading::default() }),
        }
    }
    headings.retain(|heading| is_wanted(only, heading));
    if headings.is_empty() {
        return Ok(Vec::new());
    }
    let name_of = |record: &Record| (record.text("EventName") + &record.text("MetricName")).to_lowercase();
    let standard: HashMap<_, _> =
        folder(tree, arch)?.into_iter().map(|(_, record)| (name_of(&record), record)).collect();
    let common =
        Vec::from_iter(folder(tree, COMMON)?.into_iter().filter(|(_, record)| record.0.contains_key("MetricExpr")));
    let mut tables = Vec::new();
    for heading in headings {
        let (own, mut contents) = (folder(tree, &format!("{arch}/{}", heading.name))?, Contents::default());
        for (path, record) in own.iter().chain(common.iter().filter(|_| !own.is_empty())) {
            let record = with_standard(record, &standard).map_err(|problem| tree.error(path, problem))?;
            let topic = path.rsplit('/').next().unwrap_or_default().trim_end_matches(".json").replace(['-', '_'], " ");
            if record.0.contains_key("EventName") {
                contents.events.push(record.event(ANY_CORE, &topic).map_err(|problem| tree.error(path, problem))?);
            }
            contents.metrics.extend(record.0.contains_key("MetricName").then(|| record.metric()));
        }
        tables.extend((!own.is_empty()).then(|| Table::new(heading, &contents)));
    }
    Ok(tables)
}

/// Each record with its file.
fn folder(tree: &impl Tree, folder: &str) -> Result<Vec<(String, Record)>, Error> {
    let mut all = Vec::new();
    for name in tree.list(folder)?.into_iter().filter(|name| !name.ends_with("metricgroups.json")) {
        let path = format!("{folder}/{name}");
        let records = records(&tree.json(&path)?, "").ok_or_else(|| tree.error(&path, "it is not a list of events"))?;
        all.extend(records.into_iter().map(|record| (path.clone(), record)));
    }
    Ok(all)
}

fn with_standard(record: &Record, standard: &HashMap<String, Record>) -> Result<Record, String> {
    let name = record.text("ArchStdEvent");
    let mut merged = match standard.get(&name.to_lowercase()) {
        _ if name.is_empty() => Record::default(),
        Some(shared) => shared.clone(),
        None => return Err(format!("it refers to {name}, which no file beside the mapfile defines")),
    };
    merged.0.extend(record.0.clone());
    Ok(merged)
}
