//! Says what a blocked thread is waiting for.
#![allow(non_upper_case_globals)]

use std::fs;

use libc::*;
use stallscope_evidence::Wait;
use stallscope_profile::read_memory;

use super::descriptors::{Descriptor, Descriptors};
use super::syscall::BlockedCall;

/// Enough of a large poll set to tell a server from a client.
const MOST_DESCRIPTORS: usize = 64;

/// `uninterruptible` is state D.
pub(super) fn classify(call: &BlockedCall, uninterruptible: bool, tid: u32, descriptors: &mut Descriptors) -> Wait {
    let [first, second, third, fourth, ..] = call.arguments;
    let Some(number) = call.number else { return if uninterruptible { Wait::Paging } else { Wait::Unknown } };
    match modern_equivalent(number) {
        SYS_futex => futex(second as c_int, third as u32, fourth != 0),
        SYS_nanosleep | SYS_clock_nanosleep | SYS_restart_syscall => Wait::Sleep,
        SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => Wait::Child,
        SYS_accept | SYS_accept4 => Wait::Requests,
        SYS_connect => Wait::Reply,
        SYS_flock | SYS_fcntl => Wait::Lock,
        SYS_semop | SYS_semtimedop => Wait::Condition,
        SYS_msgrcv | SYS_msgsnd | SYS_mq_timedreceive | SYS_mq_timedsend => Wait::Pipe,
        SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_msync | SYS_sync_file_range | SYS_io_getevents => {
            Wait::Disk
        }
        // These wait for the lock on the address space, or for other threads to die.
        SYS_mmap | SYS_munmap | SYS_mprotect | SYS_mremap | SYS_brk | SYS_madvise | SYS_exit_group => Wait::Unknown,
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg | SYS_splice => {
            reading(descriptors.kind(tid, first as c_int), uninterruptible)
        }
        SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_sendfile => {
            match reading(descriptors.kind(tid, first as c_int), uninterruptible) {
                Wait::Requests => Wait::Reply,
                Wait::Terminal => Wait::Pipe,
                other => other,
            }
        }
        SYS_ppoll => any_of(polled(tid, first, second), tid, descriptors),
        SYS_pselect6 => any_of(selected(tid, first, [second, third]), tid, descriptors),
        SYS_epoll_pwait | SYS_epoll_pwait2 => match epolled(tid, first)[..] {
            // An event loop always watches a channel of its own, which may be a pair of sockets.
            [only] if fourth as c_int > 0 && descriptors.kind(tid, only) == Descriptor::SocketPair => {
                Wait::TimedCondition
            }
            ref fds => any_of(fds.to_vec(), tid, descriptors),
        },
        _ if uninterruptible => Wait::Disk,
        _ => Wait::Unknown,
    }
}

/// x86-64 keeps older forms of some calls, with the same leading arguments.
fn modern_equivalent(number: c_long) -> c_long {
    #[cfg(target_arch = "x86_64")]
    match number {
        SYS_poll => return SYS_ppoll,
        SYS_select => return SYS_pselect6,
        SYS_epoll_wait => return SYS_epoll_pwait,
        SYS_pause => return SYS_rt_sigsuspend,
        SYS_vfork => return SYS_clone,
        _ => {}
    }
    number
}

#[cfg(target_arch = "aarch64")]
const SYS_sendfile: c_long = 71;
#[cfg(target_arch = "aarch64")]
const SYS_sync_file_range: c_long = 84;

/// Mutexes sleep on the value that means "locked, with waiters": 2 in glibc, Rust and Go, -1 in libgomp.
fn futex(operation: c_int, value: u32, has_timeout: bool) -> Wait {
    const LOCK_PI2: c_int = 13;
    let (private, realtime) = (operation & FUTEX_PRIVATE_FLAG != 0, operation & FUTEX_CLOCK_REALTIME != 0);
    match (operation & FUTEX_CMD_MASK, value) {
        (FUTEX_LOCK_PI | LOCK_PI2, _) | (FUTEX_WAIT, u32::MAX) => Wait::Lock,
        _ if has_timeout => Wait::TimedCondition,
        (FUTEX_WAIT | FUTEX_WAIT_BITSET, 2) if !realtime => Wait::Lock,
        // The kernel announces a thread's exit on a shared futex.
        (_, 1..) if !private => Wait::Join,
        _ => Wait::Condition,
    }
}

fn reading(descriptor: Descriptor, uninterruptible: bool) -> Wait {
    match descriptor {
        Descriptor::File => Wait::Disk,
        Descriptor::Pipe => Wait::Pipe,
        Descriptor::Terminal => Wait::Terminal,
        Descriptor::Inbound => Wait::Requests,
        Descriptor::Outbound | Descriptor::SocketPair => Wait::Reply,
        Descriptor::Timer => Wait::Sleep,
        Descriptor::Other if uninterruptible => Wait::Disk,
        Descriptor::Other => Wait::Condition,
    }
}

fn any_of(fds: Vec<c_int>, tid: u32, descriptors: &mut Descriptors) -> Wait {
    let kinds: Vec<Descriptor> = fds.into_iter().take(MOST_DESCRIPTORS).map(|fd| descriptors.kind(tid, fd)).collect();
    let has = |kind| kinds.contains(&kind);
    match () {
        () if has(Descriptor::Inbound) && has(Descriptor::Outbound) => Wait::RequestsOrReply,
        () if has(Descriptor::Inbound) => Wait::Requests,
        () if has(Descriptor::Outbound) || kinds == [Descriptor::SocketPair] => Wait::Reply,
        () if has(Descriptor::Terminal) => Wait::Terminal,
        () if kinds.iter().all(|kind| *kind == Descriptor::Timer) => Wait::Sleep,
        () if has(Descriptor::Pipe) && !has(Descriptor::Other) => Wait::Pipe,
        // An event loop with only its own wake-up channels is waiting for a timer or another thread.
        () => Wait::TimedCondition,
    }
}

fn polled(tid: u32, array: u64, count: u64) -> Vec<c_int> {
    let entries = read_memory(tid, array, size_of::<pollfd>() * (count as usize).min(MOST_DESCRIPTORS));
    let fds =
        entries.chunks_exact(size_of::<pollfd>()).filter_map(<[u8]>::first_chunk).map(|fd| c_int::from_ne_bytes(*fd));
    fds.filter(|&fd| fd >= 0).collect()
}

fn selected(tid: u32, count: u64, sets: [u64; 2]) -> Vec<c_int> {
    let count = (count as usize).min(FD_SETSIZE);
    let sets = sets.map(|set| read_memory(tid, set, count.div_ceil(8)));
    let is_set = |fd: &usize| sets.iter().any(|set| set.get(fd / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1));
    (0..count).filter(is_set).map(|fd| fd as c_int).collect()
}

fn epolled(tid: u32, epoll: u64) -> Vec<c_int> {
    let info = fs::read_to_string(format!("/proc/{tid}/fdinfo/{}", epoll as c_int)).unwrap_or_default();
    let mut fds: Vec<c_int> =
        info.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok()).collect();
    // Listeners are opened early, so the lowest numbers say most.
    fds.sort_unstable();
    fds
}

/// Without the system call, the kernel function in which the thread sleeps still says something.
pub(super) fn classify_by_channel(task_folder: &str, uninterruptible: bool) -> Wait {
    const CHANNELS: [(&str, Wait); 8] = [
        ("futex", Wait::Condition),
        ("nanosleep", Wait::Sleep),
        ("pipe", Wait::Pipe),
        ("do_wait", Wait::Child),
        ("sigsuspend", Wait::Child),
        ("accept", Wait::Requests),
        ("kernel_clone", Wait::Child),
        ("n_tty", Wait::Terminal),
    ];
    let channel = fs::read_to_string(format!("{task_folder}/wchan")).unwrap_or_default();
    let known = CHANNELS.iter().find(|(name, _)| channel.contains(name));
    known.map_or(if uninterruptible { Wait::Disk } else { Wait::Unknown }, |(_, wait)| *wait)
}
