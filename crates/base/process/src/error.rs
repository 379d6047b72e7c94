//! Why a program could not be run or measured.

use std::io;

use stallscope_evidence::Obstacle;

use crate::shell_word;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {command}: {}", explain_start(command, error))]
    Start { command: String, error: io::Error },
    #[error("no process {0} is running; look up its PID with `ps` or `pgrep`")]
    NoProcess(u32),
    #[error("there is no cgroup `{0}`; /proc/PID/cgroup names a process's, and `systemd-cgls` lists them")]
    NoCgroup(String),
    #[error("the cgroup `{0}` has no process that can be seen from here")]
    EmptyCgroup(String),
    #[error("cannot use --source {name}: {reason}. Leave the flag out to use the best source that works")]
    SourceRefused { name: &'static str, reason: Obstacle },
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
