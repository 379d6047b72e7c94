//! Intel's perfmon repository: a mapfile that names each CPU's files.

use stallscope_catalog::{ANY_CORE, Contents, CpuId, Heading, Layer, Part, PartKind, Table};

use crate::perfmon_metrics;
use crate::record::{Record, records};
use crate::tree::{Error, Tree, is_wanted};

const MAPFILE: &str = "mapfile.csv";

#[derive(PartialEq)]
struct File {
    path: String,
    kind: String,
    core: String,
}

/// A partial copy may lack whole CPUs, but not some of one CPU's files.
pub(crate) fn read(tree: &impl Tree, only: Option<&CpuId>) -> Result<Vec<Table>, Error> {
    let (mut rows, mut cpus, mut tables) = (tree.rows(MAPFILE)?, Vec::<(Heading, Vec<File>)>::new(), Vec::new());
    rows.sort_by(|a, b| a[0].cmp(&b[0]));
    for rows in rows.chunk_by(|a, b| a[0] == b[0]) {
        let files = Vec::from_iter(rows.iter().map(|row| File {
            path: row[2].trim_start_matches('/').into(),
            kind: row[3].clone(),
            core: row.get(6).filter(|role| !role.is_empty()).map_or(ANY_CORE.into(), |role| pmu_of_role(role)),
        }));
        match cpus.iter_mut().find(|(_, known)| *known == files) {
            Some((heading, _)) => heading.cpus += &format!("|{}", rows[0][0]),
            None => {
                let folder = files[0].path.split('/').next().unwrap_or_default();
                let (name, version) =
                    (format!("{folder} {}", rows[0][0].trim_start_matches("GenuineIntel-")), rows[0][1].clone());
                let heading =
                    Heading { layer: Layer::Perfmon, name, version, cpus: rows[0][0].clone(), ..Heading::default() };
                cpus.push((heading, files));
            }
        }
    }
    for (heading, files) in cpus.into_iter().filter(|(heading, _)| is_wanted(only, heading)) {
        let folder = files[0].path.rsplit_once('/').map_or("", |(folder, _)| folder);
        if tree.read(&files[0].path)?.is_some() || !tree.list(folder)?.is_empty() {
            let mut contents = Contents::default();
            files.iter().try_for_each(|file| add(tree, file, &mut contents))?;
            tables.push(Table::new(heading, &contents));
        }
    }
    Ok(tables)
}

fn pmu_of_role(role: &str) -> String {
    format!("cpu_{}", role.to_lowercase().replace("lowpower_atom", "lowpower"))
}

fn add(tree: &impl Tree, File { path, kind, core }: &File, contents: &mut Contents) -> Result<(), Error> {
    let list =
        |key| records(&tree.json(path)?, key).ok_or_else(|| tree.error(path, format!("it has no list of {key}")));
    let fail = |problem| tree.error(path, problem);
    match &**kind {
        "core" | "hybridcore" | "uncore" | "uncore experimental" => {
            for record in list("Events")? {
                let mut event =
                    record.event(core, if kind.starts_with("uncore") { "uncore" } else { "" }).map_err(fail)?;
                if kind.ends_with("experimental") {
                    event.caveat = format!("The vendor has not validated it. {}", event.caveat).trim_end().into();
                }
                contents.events.push(event);
            }
        }
        "offcore" => contents.parts.extend(matrix(&list("Events")?).map_err(fail)?),
        "metrics" => contents.metrics.extend(perfmon_metrics::convert(&list("Metrics")?, core)),
        "retire latency" => {
            let latencies = tree.json(path)?;
            contents
                .events
                .iter_mut()
                .for_each(|event| event.latency = latencies["Data"][&event.name]["MEAN"].as_f64());
        }
        _ => {}
    }
    Ok(())
}

fn matrix(rows: &[Record]) -> Result<Vec<Part>, String> {
    let part = |row: &Record| {
        let (name, kind) = match row.text("MATRIX_REQUEST") {
            request if request.is_empty() => (row.text("MATRIX_RESPONSE"), PartKind::Response),
            request => (request, PartKind::Request),
        };
        Ok(Part { names: vec![name], kind, bits: row.number("MATRIX_VALUE")? })
    };
    let mut parts = rows.iter().map(part).collect::<Result<Vec<Part>, String>>()?;
    // Responses start at bit 16, and older files give them from bit 0.
    let is_response = |part: &Part| part.kind == PartKind::Response;
    if parts.iter().any(|part| is_response(part) && part.bits & 0xffff != 0) {
        parts.iter_mut().filter(|part| is_response(part)).for_each(|part| part.bits <<= 16);
    }
    Ok(parts)
}
