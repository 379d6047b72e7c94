//! The labelled cases of `workloads`, and how each is run.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Label, TUNED, build, in_project};

/// Our own programs with a planted bottleneck, and other people's.
pub const TABLES: [&str; 2] = ["cases", "real"];

#[derive(Clone)]
pub struct Case {
    pub source: String,
    pub mode: String,
    pub expected: Label,
    /// It prints a PID to attach to, and at its end the mean time of a request.
    pub is_server: bool,
    program: PathBuf,
}

impl Case {
    /// The stem of its recordings' names.
    pub fn name(&self) -> String {
        name_of(&self.source, &self.mode)
    }

    /// `tool` goes before the program.
    pub fn command(&self, tool: &[&str]) -> Command {
        let mut command = Command::new("env");
        command.args(tool).arg(&self.program).args(self.mode.split(' ')).current_dir(self.folder());
        command
    }

    pub fn folder(&self) -> &Path {
        self.program.parent().expect("a folder")
    }

    /// Returns the server's PID, and a wait for the mean time of a request.
    pub fn serve(&self) -> (String, impl FnOnce() -> f64 + use<>) {
        let mut server = self.command(&[]).stdout(Stdio::piped()).spawn().expect("a server");
        let mut lines = BufReader::new(server.stdout.take().expect("a pipe")).lines().map_while(Result::ok);
        (lines.next().expect("a PID"), move || {
            assert!(server.wait().is_ok_and(|status| status.success()), "the server failed");
            lines.next().and_then(|line| line.parse().ok()).expect("a time")
        })
    }
}

fn name_of(source: &str, mode: &str) -> String {
    let stem = Path::new(source).file_stem().expect("a file").to_string_lossy();
    format!("{stem} {mode}").replace([' ', '_'], "-")
}

fn rows(table: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(in_project(&format!("workloads/{table}.tsv"))).expect("a table of cases");
    text.lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split('\t').map(String::from).collect())
        .collect()
}

/// Returns the label of every case, by its name.
pub fn labels() -> BTreeMap<String, Label> {
    TABLES.into_iter().flat_map(rows).map(|row| (name_of(&row[0], &row[1]), Label(row[2].clone()))).collect()
}

/// Builds them into `folder`. With a word on the command line, only those that have it in their table or source.
pub fn cases(table: &str, folder: &Path) -> Vec<Case> {
    let only = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let mut programs = BTreeMap::new();
    let case = |row: Vec<String>| {
        let [source, mode, expected] = [0, 1, 2].map(|column| row[column].clone());
        let program = programs.entry(source.clone()).or_insert_with(|| prepared(&source, folder)).clone()?;
        let is_server = row.get(3).is_some_and(|how| how == "attach");
        Some(Case { source, mode, expected: Label(expected), is_server, program })
    };
    rows(table).into_iter().filter(|row| table == only || row[0].contains(&only)).filter_map(case).collect()
}

/// None if a script cannot get ready, as when its program is not installed.
fn prepared(source: &str, folder: &Path) -> Option<PathBuf> {
    let program = build(&format!("workloads/{source}"), TUNED, folder);
    if source.ends_with(".sh") {
        let output = Command::new(&program).arg("prepare").current_dir(folder).output().expect("a script");
        if !output.status.success() {
            eprintln!("skipped: {source}: {}", String::from_utf8_lossy(&output.stderr).trim());
            return None;
        }
    }
    Some(program)
}
