//! Builds the programs that we measure.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The flags under which the labels of the workloads were proven.
pub const TUNED: &str = "-O3 -march=native -g";

/// The calls that `tests/programs/fragile.c` knows.
pub const FRAGILE_CALLS: [&str; 10] =
    ["epoll", "epoll-masked", "sigwait", "write", "terminal", "writev", "waitall", "datagram", "random", "zero"];

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the workspace").join(path)
}

/// Builds a source of this project into `folder`. `flags` are for C, C++ and Fortran.
pub fn build(source: &str, flags: &str, folder: &Path) -> PathBuf {
    let source = in_project(source);
    let (name, program) = (source.file_name().expect("a file"), folder.join(source.file_stem().expect("a file")));
    let home = source.parent().expect("a folder");
    let line = match source.extension().and_then(|extension| extension.to_str()) {
        Some("py" | "sh") => return fs::copy(&source, &program).map(|_| program).expect("a copy of the script"),
        Some("rs") => "rustc --edition=2021 -O -g".to_owned(),
        Some("cpp") => format!("c++ -std=c++17 -pthread {flags}"),
        Some("f90") => format!("gfortran -fopenmp -J{} {flags}", folder.display()),
        _ => format!("cc -pthread {flags}"),
    };
    let mut words = line.split_whitespace();
    let mut compiler = Command::new(words.next().expect("a compiler"));
    let status = compiler
        .args(words)
        .arg(name)
        .args((!flags.contains("-nostdlib")).then_some("-lm"))
        .arg("-o")
        .arg(&program)
        .current_dir(home)
        .status();
    assert!(status.is_ok_and(|status| status.success()), "`{line}` cannot build {}", source.display());
    program
}
