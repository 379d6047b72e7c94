//! Which system calls give the same result when a signal wakes them and no handler runs.
//!
//! Linux drops a signal that a program ignores, but not while the thread is traced. Most calls never look, or start
//! again by themselves. The others fail with EINTR or return a short count. Only what is listed here counts as sturdy.
#![allow(non_upper_case_globals)]

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use libc::*;

use super::request::{Call, Tid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Sturdy,
    /// A wake-up would change its result, which blocking the ignored signals prevents.
    Fragile,
    /// It is fragile, and puts a signal mask of its own in the place of ours.
    Unshieldable,
}

/// Returns the futex whose sleepers the call wakes or moves.
pub(super) fn woken_address(call: &Call) -> Option<u64> {
    const SYS_futex_wake: c_long = 454;
    let wakes = [FUTEX_WAKE, FUTEX_WAKE_OP, FUTEX_WAKE_BITSET, FUTEX_REQUEUE, FUTEX_CMP_REQUEUE];
    let is_old_waking = call.number == SYS_futex && wakes.contains(&(call.arguments[1] as c_int & FUTEX_CMD_MASK));
    (call.is_native && (is_old_waking || call.number == SYS_futex_wake)).then_some(call.arguments[0])
}

pub(super) fn kind_of(tid: Tid, call: &Call) -> Kind {
    const LARGEST_WHOLE_RANDOM: u64 = 256;
    let [first, second, third, fourth, fifth, _] = call.arguments;
    let file = || fs::metadata(format!("/proc/{}/fd/{}", tid.0, first as c_int));
    // Terminals, sockets and devices such as /dev/zero all end a transfer early.
    let is_plain = |file: &fs::Metadata| {
        !file.file_type().is_socket() && (!file.file_type().is_char_device() || file.rdev() == makedev(1, 3))
    };
    let takes_it_whole =
        |file: &fs::Metadata| !file.file_type().is_fifo() || call.number == SYS_write && third <= PIPE_BUF as u64;
    let is_sturdy = match call.number {
        _ if !call.is_native => return Kind::Unshieldable,
        SYS_epoll_pwait if fourth as c_int == 0 => true,
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait => fourth as c_int == 0,
        SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_io_uring_enter if fifth != 0 => return Kind::Unshieldable,
        SYS_io_pgetevents => return Kind::Unshieldable,
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 => file().is_ok_and(|file| is_plain(&file)),
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 => {
            file().is_ok_and(|file| is_plain(&file) && takes_it_whole(&file))
        }
        SYS_getrandom => second <= LARGEST_WHOLE_RANDOM,
        SYS_ioctl => [TCGETS, TIOCGWINSZ, TIOCGPGRP, FIONREAD, FIONBIO, FIOCLEX].contains(&(second as _)),
        number => only_waits(call) || STURDY.contains(&number) || OLDER_STURDY.contains(&number),
    };
    if is_sturdy { Kind::Sturdy } else { Kind::Fragile }
}

/// Whether the call only waits, and so ends at once when woken and goes on as before.
pub(super) fn only_waits(call: &Call) -> bool {
    call.is_native && (WAITS.contains(&call.number) || OLDER_WAITS.contains(&call.number))
}

/// Whether the call would show the program a blocked signal, such as our timer's.
pub(super) fn reads_pending_signals(call: &Call) -> bool {
    [SYS_rt_sigpending, SYS_rt_sigtimedwait, SYS_signalfd4].contains(&call.number)
}

pub(super) fn installs_filter(call: &Call) -> bool {
    let [first, second, third, ..] = call.arguments;
    match call.number {
        // A null filter is how libraries ask whether there is seccomp.
        SYS_seccomp => first as u32 == SECCOMP_SET_MODE_STRICT || first as u32 == SECCOMP_SET_MODE_FILTER && third != 0,
        SYS_prctl => first as c_int == PR_SET_SECCOMP && (second as u32 == SECCOMP_MODE_STRICT || third != 0),
        _ => false,
    }
}

const SYS_io_pgetevents: c_long = if cfg!(target_arch = "x86_64") { 333 } else { 292 };
#[cfg(target_arch = "aarch64")]
const SYS_fadvise64: c_long = 223;

/// These start again with what is left of their time.
#[rustfmt::skip]
const WAITS: &[c_long] = &[
    SYS_futex, SYS_futex_waitv, SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll, SYS_pselect6, SYS_wait4, SYS_waitid,
];
#[cfg(target_arch = "x86_64")]
const OLDER_WAITS: &[c_long] = &[SYS_pause, SYS_poll, SYS_select];
#[cfg(target_arch = "aarch64")]
const OLDER_WAITS: &[c_long] = &[];

/// Every call that reads, changes or hands on the signal mask must be here, since it would see what we blocked.
#[rustfmt::skip]
const STURDY: &[c_long] = &[
    // Signals.
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend, SYS_sigaltstack,
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_restart_syscall,
    // Threads and processes.
    SYS_clone, SYS_clone3, SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_prctl,
    SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_membarrier, SYS_setpgid, SYS_setsid, SYS_prlimit64,
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getrusage,
    SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_getcpu, SYS_uname, SYS_sysinfo, SYS_times,
    // Clocks.
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_setitimer, SYS_timer_settime, SYS_timerfd_settime,
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync,
    // Files.
    SYS_openat, SYS_close, SYS_close_range, SYS_lseek, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs,
    SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_umask, SYS_fcntl, SYS_dup,
    SYS_dup3, SYS_pipe2, SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_fchmod, SYS_fchmodat,
    SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_ftruncate, SYS_fadvise64, SYS_fsync, SYS_fdatasync, SYS_getxattr,
    SYS_lgetxattr, SYS_fgetxattr, SYS_flock, SYS_epoll_ctl, SYS_eventfd2,
    // It may return fewer entries, as it always may.
    SYS_getdents64,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER_STURDY: &[c_long] = &[
    SYS_fork, SYS_vfork, SYS_arch_prctl, SYS_getpgrp, SYS_time, SYS_alarm, SYS_open,
    SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_dup2, SYS_pipe, SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename,
    SYS_renameat, SYS_chmod,
];
#[cfg(target_arch = "aarch64")]
const OLDER_STURDY: &[c_long] = &[];

#[cfg(test)]
mod tests {
    use std::os::fd::{AsFd, AsRawFd};
    use std::os::unix::net::UnixStream;

    use super::*;

    fn kind(number: c_long, file: impl AsFd, bytes: u64) -> Kind {
        let arguments = [file.as_fd().as_raw_fd() as u64, 0, bytes, 0, 0, 0];
        kind_of(Tid(std::process::id()), &Call { number, arguments, is_native: true })
    }

    #[test]
    fn a_transfer_is_sturdy_only_where_it_cannot_end_early() {
        let ((from, to), open) = (nix::unistd::pipe().unwrap(), |path| fs::File::open(path).unwrap());
        let sturdy =
            [kind(SYS_write, &to, 4096), kind(SYS_read, &from, 1 << 20), kind(SYS_write, open("/dev/null"), 1 << 20)];
        assert_eq!(sturdy, [Kind::Sturdy; 3]);
        let socket = UnixStream::pair().unwrap().0;
        let fragile = [kind(SYS_write, &to, 4097), kind(SYS_writev, &to, 2), kind(SYS_read, socket, 1)];
        assert_eq!(fragile, [Kind::Fragile; 3]);
        assert_eq!([kind(SYS_read, open("/dev/zero"), 8192), kind(9999, &to, 0)], [Kind::Fragile; 2]);
    }
}
