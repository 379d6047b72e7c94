//! The result of measuring, kept for each host and set of CPUs.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use stallscope_machine::{Measured, cpuinfo_fields, format_cpu_list, host_name};

use crate::Allowance;

pub fn keep(allowance: &Allowance, measured: &Measured) -> io::Result<()> {
    let path = xdg::BaseDirectories::with_prefix("stallscope").place_cache_file(name(allowance))?;
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.write_all(&serde_json::to_vec(measured)?)?;
    Ok(draft.persist(path).map(drop)?)
}

/// `allowance` is called only if something was ever measured.
pub fn recall(allowance: impl FnOnce() -> Allowance) -> Option<Measured> {
    let cache = xdg::BaseDirectories::with_prefix("stallscope");
    cache.find_cache_file("measured")?;
    serde_json::from_slice(&fs::read(cache.find_cache_file(name(&allowance()))?).ok()?).ok()
}

/// Machines share homes, and a VM keeps its name when it moves to another CPU.
fn name(allowance: &Allowance) -> PathBuf {
    let cpu = cpuinfo_fields(Path::new("/"));
    let model = ["cpu family", "model", "CPU part"].iter().filter_map(|field| cpu.get(*field).cloned());
    let parts = [host_name()]
        .into_iter()
        .chain(model)
        .chain([allowance.most_threads().to_string(), format_cpu_list(&allowance.cpus)]);
    let plain = |letter: char| if letter.is_ascii_alphanumeric() || "-,_".contains(letter) { letter } else { '.' };
    Path::new("measured")
        .join(String::from_iter(Vec::from_iter(parts).join("_").chars().map(plain).take(240)) + ".json")
}
