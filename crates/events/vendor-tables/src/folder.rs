//! Finds vendors' tables in a folder: a checkout, a part of one, or a folder of several.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use stallscope_catalog::{CpuId, Table};
use stallscope_machine::entry_names;

use crate::tree::{Error, LARGEST_FILE, Tree};
use crate::{arm, linux, perfmon};

/// Where the tables are, from the top of a checkout or from a folder on the way.
const LINUX: [&str; 4] = ["tools/perf/pmu-events/arch", "pmu-events/arch", "arch", "."];
const ARM: [&str; 4] = ["data/pmu/cpu", "pmu/cpu", "cpu", "."];

struct Folder<'a>(&'a Path);

impl Tree for Folder<'_> {
    fn place(&self, path: &str) -> String {
        self.0.join(path).components().collect::<std::path::PathBuf>().display().to_string()
    }

    fn read(&self, path: &str) -> Result<Option<String>, Error> {
        let mut text = String::new();
        match File::open(self.0.join(path)).and_then(|file| file.take(LARGEST_FILE).read_to_string(&mut text)) {
            Ok(length) if length as u64 == LARGEST_FILE => {
                Err(self.error(path, "it is larger than the limit of 64 MiB"))
            }
            Ok(_) => Ok(Some(text)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.error(path, error)),
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        Ok(entry_names(&self.0.join(folder)).into_iter().filter(|name| name.ends_with(".json")).collect())
    }
}

pub fn read_folder(top: &Path, only: Option<&CpuId>) -> Result<Vec<Table>, Error> {
    fs::read_dir(top).map_err(|error| Folder(top).error("", error))?;
    let mut tables = in_checkout(top, only)?;
    if tables.is_empty() {
        for below in subfolders(top) {
            tables.extend(in_checkout(&top.join(below), only)?);
        }
    }
    let cpu = only.map(|cpu| format!(" for {cpu}")).unwrap_or_default();
    let none = format!(
        "it has no event tables{cpu}; give a copy of Linux's pmu-events, Intel's perfmon or Arm's telemetry-solution"
    );
    if tables.is_empty() { Err(Folder(top).error("", none)) } else { Ok(tables) }
}

fn subfolders(folder: &Path) -> impl Iterator<Item = String> {
    entry_names(folder).into_iter().filter(move |name| !name.starts_with('.') && folder.join(name).is_dir())
}

fn in_checkout(top: &Path, only: Option<&CpuId>) -> Result<Vec<Table>, Error> {
    let arches = |root: &Path| {
        Vec::from_iter(["x86", "arm64"].into_iter().filter(|arch| root.join(arch).join("mapfile.csv").exists()))
    };
    if let Some(root) = LINUX.map(|path| top.join(path)).into_iter().find(|root| !arches(root).is_empty()) {
        let tables = arches(&root).into_iter().map(|arch| linux::read(&Folder(&root), arch, only));
        return Ok(tables.collect::<Result<Vec<_>, _>>()?.concat());
    } else if top.join("mapfile.csv").exists() {
        return perfmon::read(&Folder(top), only);
    }
    for root in ARM.map(|path| top.join(path)) {
        if let Some(tables) = arm::read_mapped(&Folder(&root), only).transpose().filter(|_| root.is_dir()) {
            return tables;
        }
    }
    let mut roots = ARM.into_iter().flat_map(|path| [top.join(path), top.join(path).join("specifications")]);
    let Some(root) = roots.find(|root| root.join("neoverse").is_dir()) else { return Ok(Vec::new()) };
    Ok(subfolders(&root)
        .map(|family| arm::read(&Folder(&root), &family, only))
        .collect::<Result<Vec<_>, _>>()?
        .concat())
}
