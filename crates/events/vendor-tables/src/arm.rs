//! Arm's telemetry specifications: one file for each core and revision.

use std::collections::BTreeMap;

use serde_json::Value;
use stallscope_catalog::{ANY_CORE, Contents, CpuId, EventInfo, Heading, Layer, MetricInfo, Table};

use crate::record::{Record, group_under, with_events_to_sample};
use crate::tree::{Error, Tree, is_wanted};

const ARM: u32 = 0x41;
/// A MIDR's variant and revision.
const REVISION_BITS: u32 = 0xf0_000f;
const MAPPING: &str = "mapping.json";

/// The newer layout has a list of which file is for which CPU, other makers' cores among them. None without that.
pub(crate) fn read_mapped(tree: &impl Tree, only: Option<&CpuId>) -> Result<Option<Vec<Table>>, Error> {
    if tree.read(MAPPING)?.is_none() {
        return Ok(None);
    }
    // By part and file, the earliest revision that is listed with it.
    let mut uses = BTreeMap::<(u32, String), Option<u32>>::new();
    for (key, entry) in entries(&tree.json(MAPPING)?) {
        let number = u32::from_str_radix(key.trim_start_matches("0x"), 16)
            .map_err(|_| tree.error(MAPPING, format!("`{key}` is no CPU's ID")))?;
        // A key is a whole MIDR, or a maker and a part.
        let (part, revision) = match number >> 20 {
            0 => (number >> 12 << 24 | 0xf << 16 | (number & 0xfff) << 4, None),
            _ => (number & !REVISION_BITS, Some(number & REVISION_BITS)),
        };
        let first = uses.entry((part, entry.text("name"))).or_default();
        *first = first.iter().copied().chain(revision).min();
    }
    let mut tables = Vec::new();
    for ((part, file), revision) in uses {
        let (path, stem) = (format!("specifications/{file}.json"), file.rsplit('/').next().unwrap_or_default());
        let name = if part >> 24 == ARM { stem.into() } else { format!("{stem}-{:x}", part >> 24) };
        let (cpus, revision) = (format!("{part:#010x}"), revision.unwrap_or(0));
        let heading = Heading { layer: Layer::ArmTelemetry, name, cpus, revision, ..Heading::default() };
        // A copy may hold only some of the files.
        if is_wanted(only, &heading) && tree.read(&path)?.is_some() {
            tables.push(convert(heading, &tree.json(&path)?).map_err(|problem| tree.error(&path, problem))?);
        }
    }
    Ok(Some(tables).filter(|tables| !tables.is_empty()))
}

/// A folder of files, each of which says what it is for.
pub(crate) fn read(tree: &impl Tree, folder: &str, only: Option<&CpuId>) -> Result<Vec<Table>, Error> {
    let mut tables = Vec::new();
    for name in tree.list(folder)? {
        let path = format!("{folder}/{name}");
        let file = tree.json(&path)?;
        if file["product_configuration"].is_object() {
            let table =
                own_heading(name.trim_end_matches(".json"), &product_of(&file)).and_then(|it| convert(it, &file));
            tables.extend(
                Some(table.map_err(|problem| tree.error(&path, problem))?)
                    .filter(|table| is_wanted(only, &table.heading)),
            );
        }
    }
    Ok(tables)
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, Record)> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, entry)| (name, Record(entry.as_object().cloned().unwrap_or_default())))
}

/// The names of the groups that list `name` under `key`.
fn groups_of(groups: &Value, key: &str, name: &str) -> Vec<String> {
    let lists = |group: &Value| group[key].as_array().is_some_and(|names| names.iter().any(|known| known == name));
    groups.as_object().into_iter().flatten().filter(|(_, group)| lists(group)).map(|(name, _)| name.clone()).collect()
}

fn product_of(file: &Value) -> Record {
    Record(file["product_configuration"].as_object().cloned().unwrap_or_default())
}

fn own_heading(name: &str, product: &Record) -> Result<Heading, String> {
    let midr = product.number("implementer")? << 24 | 0xf << 16 | product.number("part_num")? << 4;
    let (major, minor) = (product.number("major_revision")?, product.number("minor_revision")?);
    // A file may be named for an earlier revision than the one that it was written from.
    let first = name.rsplit_once(&format!("-r{major}p")).and_then(|(_, minor)| minor.parse().ok()).unwrap_or(minor);
    let (cpus, revision) = (format!("{midr:#010x}"), (major << 20 | first) as u32);
    Ok(Heading { layer: Layer::ArmTelemetry, name: name.into(), cpus, revision, ..Heading::default() })
}

fn convert(heading: Heading, file: &Value) -> Result<Table, String> {
    let product = product_of(file);
    let heading = Heading {
        version: format!("r{}p{}", product.number("major_revision")?, product.number("minor_revision")?),
        ..heading
    };
    let event = |(name, event): (&String, Record)| {
        Ok(EventInfo {
            terms: format!("event={:#x}", event.number("code").map_err(|problem| format!("in {name}, {problem}"))?),
            name: name.clone(),
            pmu: ANY_CORE.into(),
            topic: groups_of(&file["groups"]["function"], "events", name).join(" ").replace('_', " ").to_lowercase(),
            about: event.text("description"),
            ..EventInfo::default()
        })
    };
    let steps =
        file["methodologies"]["topdown_methodology"]["decision_tree"]["metrics"].as_array().into_iter().flatten();
    let above = |name: &str| {
        let leads_here =
            |step: &&Value| step["next_items"].as_array().is_some_and(|next| next.iter().any(|it| it == name));
        group_under(steps.clone().find(leads_here)?["name"].as_str()?)
    };
    let to_sample = |name: &str| {
        let events =
            steps.clone().filter(|step| step["name"] == name).flat_map(|step| step["sample_events"].as_array());
        Vec::from_iter(events.flatten().filter_map(Value::as_str)).join(";")
    };
    let metrics = entries(&file["metrics"]).map(|(name, metric)| MetricInfo {
        name: name.clone(),
        pmu: ANY_CORE.into(),
        expression: metric.text("formula"),
        groups: groups_of(&file["groups"]["metrics"], "metrics", name).into_iter().chain(above(name)).collect(),
        unit: metric.text("units"),
        about: with_events_to_sample(metric.text("description"), &to_sample(name)),
        ..MetricInfo::default()
    });
    let events = entries(&file["events"]).map(event).collect::<Result<_, String>>()?;
    Ok(Table::new(heading, &Contents { events, metrics: metrics.collect(), parts: Vec::new() }))
}
