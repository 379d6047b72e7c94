//! The commands that the docs show.

use std::fs;
use std::path::{Path, PathBuf};

use crate::in_project;

pub fn pages() -> Vec<PathBuf> {
    let files = |folder| fs::read_dir(in_project(folder)).expect("the docs").flatten().map(|entry| entry.path());
    let all = files("docs").chain(files("docs/guides")).chain([in_project("README.md")]);
    all.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

pub fn commands_in(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).expect("a page").replace("\\\n", "");
    let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let lines = blocks.flat_map(str::lines).map(|line| line.replace("cargo run --release -- ", "stallscope "));
    let is_ours = |line: &String| ["", "sudo ", "srun "].iter().any(|it| line.starts_with(&format!("{it}stallscope ")));
    lines.filter(is_ours).collect()
}

/// Such a command sees other people's processes, so it is run only in the lab.
pub fn watches_whole_machine(command: &str) -> bool {
    let mut own_words = command.split_whitespace().take_while(|word| !["--", "#"].contains(word));
    own_words.any(|word| ["-a", "-C", "-G", "serve"].contains(&word))
}
