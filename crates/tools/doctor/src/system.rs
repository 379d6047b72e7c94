//! What the kernel lets this user do: perf events, tracepoints, BPF and ptrace.

use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use stallscope_collect::SourceChoice;
use stallscope_machine::{kernel_setting, online_cpus};
use stallscope_perf_sys::Site;
use stallscope_pmu::Host;
use stallscope_process::Error;
use stallscope_readings::{Check, Reason, Status};

use super::loops::Loop;
use crate::trial::{count_during, event};

const NAPS: u64 = 10;

fn nap() {
    (0..NAPS).for_each(|_| std::thread::sleep(Duration::from_micros(500)));
}

/// Passes if the event counts at least `least`, which `work` is known to cause.
fn counts(
    host: &Host,
    name: &'static str,
    (typed, site): (&str, Site),
    least: u64,
    work: fn(),
    words: impl Fn(u64) -> String,
) -> Check {
    match event(host, typed).and_then(|event| count_during(host, &event, site, work)) {
        Ok(count) if count >= least => Check::new(name, Status::Works, words(count)),
        Ok(count) => {
            Check::new(name, Status::Missing, format!("{typed} opens, but counted {count} where {least} were due"))
        }
        Err(reason) => Check::missing(name, &reason),
    }
}

pub(super) fn perf_events(host: &Host) -> Check {
    // A fresh mapping, since it is above the size that the allocator keeps.
    let touch = || drop(std::hint::black_box(vec![1u8; 1 << 20]));
    let words = |count| format!("your own programs can be counted: filling 1 MB gave {count} page faults");
    counts(host, "perf events", ("page-faults:u", Site::THIS_THREAD), 1, touch, words)
}

pub(super) fn kernel(host: &Host) -> Check {
    let words = |count| format!("time in the kernel can be counted: {NAPS} naps gave {count} context switches");
    counts(host, "kernel events", ("context-switches:k", Site::THIS_THREAD), NAPS / 2, nap, words)
}

pub(super) fn whole_cpus(host: &Host) -> Check {
    let site = Site::Cpu(online_cpus(&host.root).first().copied().unwrap_or(0));
    counts(host, "whole CPUs", ("cpu-clock", site), NAPS * 250_000, nap, |_| "-a, -C and cgroups can be counted".into())
}

pub(super) fn tracepoints(host: &Host) -> Check {
    let words = |count| format!("{NAPS} naps hit sched:sched_switch {count} times");
    counts(host, "tracepoints", ("sched:sched_switch", Site::THIS_THREAD), NAPS / 2, nap, words)
}

pub(super) fn bpf(host: &Host) -> Check {
    let check = |status, finding: &str| Check::new("BPF", status, finding);
    match load_empty_program() {
        Ok(()) if Path::new("/sys/kernel/btf/vmlinux").exists() => {
            check(Status::Works, "a tracing program loads, and the kernel has BTF")
        }
        Ok(()) => check(Status::Limited, "a tracing program loads, but the kernel has no BTF")
            .fixed_by("use a kernel built with CONFIG_DEBUG_INFO_BTF"),
        Err(Errno::EPERM | Errno::EACCES) if host.platform().has_seccomp_filter => {
            check(Status::Missing, "a seccomp filter or a missing capability blocks tracing programs")
                .fixed_by("start the container with `--cap-add BPF --cap-add PERFMON`")
        }
        Err(Errno::EPERM | Errno::EACCES) => check(Status::Missing, "tracing programs need CAP_BPF and CAP_PERFMON")
            .fixed_by("sudo setcap cap_bpf,cap_perfmon+ep \"$(command -v stallscope)\""),
        Err(errno) => check(Status::Missing, &format!("this kernel loads no tracing programs ({})", errno.desc()))
            .fixed_by("use a kernel built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS"),
    }
}

fn load_empty_program() -> nix::Result<()> {
    const LOAD: i32 = 5;
    const FOR_TRACEPOINTS: u64 = 5;
    // r0 = 0; exit
    let program: [u64; 2] = [0xb7, 0x95];
    let attr = [FOR_TRACEPOINTS | (program.len() as u64) << 32, program.as_ptr() as u64, c"MIT".as_ptr() as u64];
    // SAFETY: `attr` is the start of a `bpf_attr`, of the size given, and its pointers outlive the call.
    let descriptor = Errno::result(unsafe { libc::syscall(libc::SYS_bpf, LOAD, attr.as_ptr(), size_of_val(&attr)) })?;
    nix::unistd::close(descriptor as i32)
}

pub(super) fn ptrace(host: &Host) -> Check {
    let check = |status, finding: String| Check::new("ptrace", status, finding);
    let watch = |duration| Loop::Divide.watch(SourceChoice::Ptrace, duration).map(|recording| recording.samples.len());
    // On a slow or crowded machine, attaching can take all of a short look.
    let samples = watch(Duration::from_millis(100))
        .and_then(|samples| if samples == 0 { watch(Duration::from_millis(600)) } else { Ok(samples) });
    match (samples, kernel_setting(&host.root, "yama/ptrace_scope")) {
        (Ok(0), _) => check(Status::Missing, "it is allowed, but a busy child gave no sample".into()),
        (Ok(samples), _) => check(
            Status::Works,
            format!("a busy child gave {samples} samples, so `diagnose` can sample a command without perf events"),
        ),
        (Err(Error::SourceRefused { reason, .. }), _) if host.platform().has_seccomp_filter => {
            check(Status::Missing, reason.to_string()).fixed_by("start the container with `--cap-add SYS_PTRACE`")
        }
        (Err(Error::SourceRefused { reason, .. }), Some(2)) => {
            check(Status::Missing, reason.to_string()).fixed_by("sudo sysctl kernel.yama.ptrace_scope=1")
        }
        (Err(Error::SourceRefused { reason, .. }), _) => check(Status::Missing, reason.to_string()),
        (Err(error), _) => Check::missing("ptrace", &Reason::Rejected(error.to_string())),
    }
}
