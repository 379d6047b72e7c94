//! Builds the programs that we measure.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The flags under which the labels of the workloads were proven.
pub const TUNED: &str = "-O3 -march=native -g";

/// A row of `workloads/cases.tsv`.
pub struct Case {
    pub source: String,
    pub mode: String,
    pub expected: String,
}

impl Case {
    pub fn accepts(&self, cause: &str, detail: Option<&str>) -> bool {
        match (self.expected.strip_prefix('!'), self.expected.split_once(':')) {
            (Some(excluded), _) => cause != excluded && cause != "inconclusive",
            (None, Some(both)) => both == (cause, detail.unwrap_or_default()),
            (None, None) => cause == self.expected,
        }
    }
}

/// With a word on the command line, only the cases whose source has it in its name.
pub fn cases() -> Vec<Case> {
    let only = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let table = fs::read_to_string(in_project("workloads/cases.tsv")).expect("the table of cases");
    let rows = table.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').map(str::to_owned));
    let cases = rows.filter_map(|mut row| Some(Case { source: row.next()?, mode: row.next()?, expected: row.next()? }));
    cases.filter(|case| case.source.contains(&only)).collect()
}

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the workspace").join(path)
}

/// Says so when it is not, since the caller then skips its check.
pub fn is_installed(tool: &str) -> bool {
    let works = Command::new(tool).arg("--version").output().is_ok_and(|output| output.status.success());
    if !works {
        eprintln!("skipped: {tool} is not installed");
    }
    works
}

/// Builds a source of this project into `folder`. `flags` are for C, C++ and Fortran.
pub fn build(source: &str, flags: &str, folder: &Path) -> PathBuf {
    let source = in_project(source);
    let (name, program) = (source.file_name().expect("a file"), folder.join(source.file_stem().expect("a file")));
    let home = source.parent().expect("a folder");
    let line = match source.extension().and_then(|extension| extension.to_str()) {
        Some("py") => return fs::copy(&source, &program).map(|_| program).expect("a copy of the script"),
        Some("rs") => "rustc --edition=2021 -O -g".to_owned(),
        Some("cpp") => format!("c++ -std=c++17 -pthread {flags}"),
        Some("f90") => format!("gfortran -fopenmp -J{} {flags}", folder.display()),
        _ => format!("cc -pthread {flags}"),
    };
    let mut words = line.split_whitespace();
    let mut compiler = Command::new(words.next().expect("a compiler"));
    let status = compiler.args(words).arg(name).args(["-lm", "-o"]).arg(&program).current_dir(home).status();
    assert!(status.is_ok_and(|status| status.success()), "`{line}` cannot build {}", source.display());
    program
}

/// Builds each source of `workloads/cases.tsv` once.
pub fn build_workloads(cases: &[Case], flags: &str, folder: &Path) -> BTreeMap<String, PathBuf> {
    let sources: BTreeSet<&String> = cases.iter().map(|case| &case.source).collect();
    sources.into_iter().map(|source| (source.clone(), build(&format!("workloads/{source}"), flags, folder))).collect()
}

/// Starts `workloads/service.c`. Returns the server's PID, and a wait for the mean time of a request.
pub fn start_service(program: &Path, mode: &str, flaw: &str) -> (String, impl FnOnce() -> f64 + use<>) {
    let mut service = Command::new(program).args([mode, flaw]).stdout(Stdio::piped()).spawn().expect("a service");
    let mut lines = BufReader::new(service.stdout.take().expect("a pipe")).lines().map_while(Result::ok);
    (lines.next().expect("a PID"), move || {
        assert!(service.wait().is_ok_and(|status| status.success()), "the service failed");
        lines.next().and_then(|line| line.parse().ok()).expect("a time")
    })
}
