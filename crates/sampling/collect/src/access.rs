//! Says why the kernel refused a source, and the smallest change that would allow it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{Pid, geteuid};
use procfs::process::Process;

const ADD_PTRACE: &str = "run as root or add CAP_SYS_PTRACE";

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

fn out_of_reach(pid: u32) -> String {
    let is_foreign = fs::metadata(format!("/proc/{pid}")).is_ok_and(|entry| entry.uid() != geteuid().as_raw());
    format!("process {pid} {} ({ADD_PTRACE})", if is_foreign { "belongs to another user" } else { "is protected" })
}

pub(crate) fn explain_perf_refusal(error: &io::Error, pid: u32) -> String {
    let paranoid = sysctl("perf_event_paranoid");
    match (Errno::from_raw(error.raw_os_error().unwrap_or(0)), paranoid) {
        (Errno::EACCES | Errno::EPERM, _) if is_out_of_reach(pid) => out_of_reach(pid),
        (Errno::EPERM | Errno::ENOSYS, _) if is_filtered() => {
            "seccomp blocks perf_event_open (in a container, add CAP_PERFMON)".into()
        }
        (Errno::EACCES | Errno::EPERM, Some(level @ 3..)) => {
            format!(
                "kernel.perf_event_paranoid is {level} (sudo sysctl kernel.perf_event_paranoid=2 allows perf events)"
            )
        }
        (Errno::ENOSYS, _) | (_, None) => "this kernel has no perf events".into(),
        (Errno::EMFILE | Errno::ENFILE, _) => "perf events ran out of file descriptors (raise ulimit -n)".into(),
        (Errno::ENOMEM, _) => "perf buffers ran out of locked memory (raise ulimit -l)".into(),
        (Errno::EINVAL | Errno::E2BIG, _) => "this kernel's perf events lack features of Linux 4.1".into(),
        (errno, _) => format!("perf_event_open failed ({})", errno.desc()),
    }
}

/// Finds out without stopping the process.
pub(crate) fn ptrace_refusal(pid: u32) -> Option<String> {
    // No process traces itself, so a kernel that gets to see this call answers ESRCH.
    if nix::sys::ptrace::cont(Pid::this(), None) != Err(Errno::ESRCH) {
        return Some("seccomp blocks ptrace (in a container, add CAP_SYS_PTRACE)".into());
    }
    if fs::read_link("/proc/self").is_ok_and(|own| own != Path::new(&std::process::id().to_string())) {
        return Some("/proc is that of another PID namespace (mount one with `mount -t proc proc /proc`)".into());
    }
    if is_out_of_reach(pid) {
        return Some(out_of_reach(pid));
    }
    // Opening its memory takes the same checks as attaching.
    if File::open(format!("/proc/{pid}/mem")).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        return Some(match sysctl("yama/ptrace_scope") {
            Some(3) => "kernel.yama.ptrace_scope is 3, which forbids ptrace until a reboot".into(),
            Some(scope @ 1..) => format!("kernel.yama.ptrace_scope is {scope} ({ADD_PTRACE})"),
            _ => format!("a security module refuses ptrace ({ADD_PTRACE})"),
        });
    }
    let tracer = crate::os::status_of(pid).map_or(0, |status| status.tracerpid);
    (tracer != 0).then(|| format!("process {tracer} already traces it"))
}
