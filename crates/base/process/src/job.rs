//! A command that is run again and again, with no input and its output hidden.

use std::ffi::OsString;

use regex_lite::Regex;

#[derive(Clone, Default)]
pub struct Job {
    pub command: Vec<OsString>,
    pub environment: Vec<(&'static str, String)>,
    /// Finds the lines that show progress.
    pub progress: Option<Regex>,
    /// Whether what it leaves running is meant to stay, and is no part of the run.
    pub may_start_servers: bool,
}

impl Job {
    pub fn shell(line: &std::ffi::OsStr) -> Self {
        Self { command: vec!["sh".into(), "-c".into(), line.into()], ..Self::default() }
    }
}
