//! Internal to stallscope: runs or attaches to a program and gathers evidence about it.
#![allow(unsafe_code)]

mod access;
mod child;
mod clock;
mod counting;
mod descriptors;
mod doctor;
mod helper;
mod off_cpu;
mod os;
mod perf;
mod precise;
mod ptrace;
mod ranks;
mod reach;
pub mod record;
mod regions;
pub mod rerun;
mod sampler;
mod session;
mod shell;
mod signals;
pub mod stat;
mod subject;
mod target;
mod tasks;
mod watch;

use std::ffi::OsString;
use std::io;
use std::time::Duration;

pub use child::Child;
pub use clock::local_time;
pub use counting::Counting;
pub use descriptors::{DescriptorLimit, inherited_for_writing};
pub use doctor::check_up;
pub use ranks::own_rank;
pub use shell::shell_word;
pub use signals::{Patient, open_patiently};
pub use watch::{Progress, Watched, watch};

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    /// None takes the best source that works.
    pub source: Option<SourceChoice>,
    pub delay: Duration,
    pub duration: Option<Duration>,
    pub debuginfod: stallscope_profile::Debuginfod,
}

#[derive(Clone, Debug)]
pub enum Target {
    Command(Vec<OsString>),
    Process(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceChoice {
    Perf,
    Ptrace,
    Os,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {command}: {}", explain_start(command, error))]
    Start { command: String, error: io::Error },
    #[error("no process {0} is running; look up its PID with `ps` or `pgrep`")]
    NoProcess(u32),
    #[error("cannot use --source {name}: {reason}. Leave the flag out to use the best source that works")]
    SourceRefused { name: &'static str, reason: String },
    #[error("cannot read /proc, which stallscope needs; mount it with `mount -t proc proc /proc`")]
    NoProc,
    #[error("cannot set up the watch: {0}")]
    System(#[from] nix::Error),
    #[error("cannot use the counters: {0}")]
    Counters(#[from] io::Error),
    /// What was asked for cannot be done here. The text says why, and what can.
    #[error("{0}")]
    Impossible(String),
}

fn explain_start(command: &str, error: &io::Error) -> String {
    let path = std::path::Path::new(command);
    match error.kind() {
        _ if path.is_file() && command.ends_with(".data") => {
            format!("to read a recording, use -i {}", shell_word(path))
        }
        io::ErrorKind::NotFound if command.contains([' ', '=']) && !path.is_file() => {
            "no such command; give a shell's line to `sh -c`, and settings to `env`".into()
        }
        io::ErrorKind::NotFound if !command.contains('/') && path.is_file() => {
            format!("not on PATH; did you mean {}?", shell_word(&std::path::Path::new(".").join(path)))
        }
        io::ErrorKind::NotFound if !command.contains('/') => "command not found".into(),
        io::ErrorKind::NotFound if path.is_file() => "the interpreter or loader that it names does not exist".into(),
        io::ErrorKind::NotFound => "no such file".into(),
        io::ErrorKind::PermissionDenied if path.is_dir() => "it is a directory".into(),
        io::ErrorKind::PermissionDenied => "permission denied; is it executable (chmod +x)?".into(),
        _ => error.to_string(),
    }
}
