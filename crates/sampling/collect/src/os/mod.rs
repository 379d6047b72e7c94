//! What /proc and the cgroup tell about a program. It is read whatever the source of samples.

pub(crate) mod counters;
mod descriptors;
pub(crate) mod limits;
pub(crate) mod maps;
pub(crate) mod placement;
mod poller;
pub(crate) mod syscall;
mod waits;

pub(crate) use poller::Poller;

/// Of a process or a thread.
pub(crate) fn status_of(id: u32) -> Option<procfs::process::Status> {
    stallscope_machine::read_proc(format!("/proc/{id}/status"))
}
