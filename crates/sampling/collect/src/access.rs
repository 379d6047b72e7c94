//! Says why the kernel refused a source.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{Pid, geteuid};
use procfs::process::Process;
use stallscope_evidence::Obstacle;

fn sysctl(name: &str) -> Option<i32> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

fn is_filtered() -> bool {
    Process::myself().and_then(|me| me.status()).is_ok_and(|status| status.seccomp == Some(2))
}

/// Reading the environment needs the same right as sampling with perf: less than tracing does.
fn is_out_of_reach(pid: u32) -> bool {
    File::open(format!("/proc/{pid}/environ")).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

fn out_of_reach(pid: u32) -> Obstacle {
    let is_foreign = fs::metadata(format!("/proc/{pid}")).is_ok_and(|entry| entry.uid() != geteuid().as_raw());
    if is_foreign { Obstacle::OtherUser { pid } } else { Obstacle::Protected { pid } }
}

pub(crate) fn explain_perf_refusal(error: &io::Error, pid: u32) -> Obstacle {
    let paranoid = sysctl("perf_event_paranoid");
    match (Errno::from_raw(error.raw_os_error().unwrap_or(0)), paranoid) {
        (Errno::EACCES | Errno::EPERM, _) if is_out_of_reach(pid) => out_of_reach(pid),
        (Errno::EPERM | Errno::ENOSYS, _) if is_filtered() => Obstacle::PerfFiltered,
        (Errno::EACCES | Errno::EPERM, Some(level @ 3..)) => Obstacle::Paranoid { level },
        (Errno::ENOSYS, _) | (_, None) => Obstacle::NoPerfEvents,
        (Errno::EMFILE | Errno::ENFILE, _) => Obstacle::NoDescriptors,
        (Errno::ENOMEM, _) => Obstacle::NoLockedMemory,
        (Errno::EINVAL | Errno::E2BIG, _) => Obstacle::OldPerfEvents,
        (errno, _) => Obstacle::PerfFailed { error: errno.desc().into() },
    }
}

/// Finds out without stopping the process.
pub(crate) fn ptrace_refusal(pid: u32) -> Option<Obstacle> {
    // No process traces itself, so a kernel that gets to see this call answers ESRCH.
    if nix::sys::ptrace::cont(Pid::this(), None) != Err(Errno::ESRCH) {
        return Some(Obstacle::PtraceFiltered);
    }
    if fs::read_link("/proc/self").is_ok_and(|own| own != Path::new(&std::process::id().to_string())) {
        return Some(Obstacle::ForeignProc);
    }
    if is_out_of_reach(pid) {
        return Some(out_of_reach(pid));
    }
    // Opening its memory takes the same checks as attaching.
    if File::open(format!("/proc/{pid}/mem")).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        return Some(match sysctl("yama/ptrace_scope") {
            Some(3) => Obstacle::PtraceForbidden,
            Some(scope @ 1..) => Obstacle::PtraceScope { scope },
            _ => Obstacle::SecurityModule,
        });
    }
    let tracer = crate::os::status_of(pid).map_or(0, |status| status.tracerpid);
    (tracer != 0).then_some(Obstacle::AlreadyTraced { tracer })
}
