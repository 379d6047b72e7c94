//! Reads recordings whose true cause is known.

use std::fs::{self, File};
use std::path::Path;

use stallscope_evidence::Recording;
use stallscope_profile::perf_data;
use stallscope_runtimes::RUNTIMES;

use crate::{Label, in_project, labels};

pub struct Replay {
    /// It is the case's name, a dot and the source, as in `scatter-slow.timer`.
    pub name: String,
    pub label: Label,
    pub recording: Recording,
}

/// Returns the project's own corpus, in order of name.
pub fn replay_corpus() -> Vec<Replay> {
    replays_in(&in_project("tests/replay"))
}

/// Reads a folder of fixtures, or of the files that the accuracy benchmark kept. A `labels.tsv` in it, with a name
/// and a label on each line, adds cases that `workloads` lacks.
pub fn replays_in(folder: &Path) -> Vec<Replay> {
    let mut labels = labels();
    let added = fs::read_to_string(folder.join("labels.tsv")).unwrap_or_default();
    labels.extend(added.lines().filter_map(|it| it.split_once('\t')).map(|(name, it)| (name.into(), Label(it.into()))));
    let mut paths = Vec::from_iter(fs::read_dir(folder).expect("a folder").map(|entry| entry.expect("a file").path()));
    paths.sort();
    let read = paths.iter().filter_map(|path| {
        let (name, file) = (path.file_stem()?.to_str()?, File::open(path).expect("a readable file"));
        let recording = match path.extension()?.to_str()? {
            "evidence" => perf_data::read_section(file),
            "data" => perf_data::read(file),
            _ => return None,
        };
        let label = labels.get(name.split('.').next()?).unwrap_or_else(|| panic!("{name} has no label")).clone();
        Some(Replay { name: name.into(), label, recording: recording.unwrap_or_else(|why| panic!("{name}: {why}")) })
    });
    read.collect()
}

/// Returns where a path enters a folder by which the analysis knows standard libraries and packages. A fixture keeps it from there on.
pub fn standard_folder_in(path: &str) -> Option<usize> {
    let folders = RUNTIMES.iter().flat_map(|runtime| runtime.source_folders.iter().chain(runtime.package_folders));
    folders.filter_map(|folder| path.find(folder)).min()
}

impl Replay {
    /// Returns `timer`, `kernel`, `ptrace` or `proc`.
    pub fn source(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}
