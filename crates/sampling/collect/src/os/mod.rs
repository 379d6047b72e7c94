//! What /proc and the cgroup tell about a program. It is read whatever the source of samples.

mod budget;
mod calls;
pub(crate) mod counters;
mod descriptors;
mod holders;
pub(crate) mod limits;
pub(crate) mod maps;
mod neighbours;
pub(crate) mod placement;
mod poller;
mod socket_queries;
mod sockets;
pub(crate) mod syscall;
pub(crate) mod transfers;

use std::fs::File;
use std::io::Read;

pub(crate) use poller::Poller;

/// Of a process or a thread.
pub(crate) fn status_of(id: u32) -> Option<procfs::process::Status> {
    stallscope_machine::read_proc(format!("/proc/{id}/status"))
}

/// Returns the start of a process's command line, or its name if it has none. A process that is gone has neither.
pub(crate) fn command_of(pid: u32) -> Vec<String> {
    Some(words_in(pid, "cmdline")).filter(|words| !words.is_empty()).unwrap_or_else(|| words_in(pid, "comm"))
}

fn words_in(pid: u32, file: &str) -> Vec<String> {
    const LONGEST: u64 = 1024;
    let mut bytes = Vec::new();
    let _ = File::open(format!("/proc/{pid}/{file}")).and_then(|file| file.take(LONGEST).read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    text.trim_end_matches(['\0', '\n', ' ']).split_terminator('\0').map(String::from).collect()
}
