//! Reads what a blocked thread's call refers to: its futex, child, descriptors and timeout.

use std::fs;

use libc::{FD_SETSIZE, c_int, pollfd};
use stallscope_evidence::{Awaited, BlockedCall, Futex, ImageId, ThreadId, Timeout};
use stallscope_machine::Arch;
use stallscope_profile::Memory;

use super::descriptors::Descriptors;
use super::syscall::RawCall;

/// This much of a large poll set is enough to tell a server from a client.
const MOST_DESCRIPTORS: usize = 64;
/// The frames of a C library's wait are no larger.
const INNERMOST_FRAMES_BYTES: u64 = 512;

pub(super) struct CallReader<'a> {
    pub pid: u32,
    pub tid: u32,
    pub memory: &'a Memory,
    pub folder: &'a str,
    pub image: Option<ImageId>,
    pub descriptors: &'a mut Descriptors,
}

impl CallReader<'_> {
    /// `raw` is None if the kernel does not show the call.
    pub fn read(mut self, raw: Option<&RawCall>, is_uninterruptible: bool) -> BlockedCall {
        let name = raw.and_then(|raw| Arch::HOST.call_name(raw.number? as u64));
        let mut call = BlockedCall {
            name: name.map(String::from),
            is_hidden: raw.is_none(),
            is_uninterruptible,
            ..BlockedCall::default()
        };
        let is_known = raw.zip(name).is_some_and(|(raw, name)| self.read_arguments(name, raw, &mut call));
        if !is_known {
            call.channel = fs::read_to_string(format!("{}/wchan", self.folder)).ok().filter(|it| it.len() > 1);
        }
        // A restarted call keeps its arguments, and only its channel says which call it is.
        if let (Some("restart_syscall"), Some(raw), Some(channel)) = (name, raw, call.channel.clone()) {
            let original = ["futex", "poll"].into_iter().find(|name| channel.contains(name));
            original.into_iter().for_each(|name| _ = self.read_arguments(name, raw, &mut call));
            call.timeout = Timeout::Sometime;
        }
        if call.objects.contains(&Awaited::Signals) || name.is_some_and(|name| name.starts_with("sem")) {
            call.held_sockets = self.descriptors.held_sockets(self.pid);
        }
        call.objects.sort();
        call.objects.dedup();
        call
    }

    /// Returns whether it knows the call.
    fn read_arguments(&mut self, name: &str, raw: &RawCall, call: &mut BlockedCall) -> bool {
        let ([first, second, third, fourth, fifth, sixth], memory, tid) = (raw.arguments, self.memory, self.tid);
        let milliseconds =
            |time: u64| u64::try_from(time as c_int).map_or(Timeout::Never, |it| Timeout::AfterUs(1000 * it));
        let deadline = |address: u64| if address == 0 { Timeout::Never } else { Timeout::Sometime };
        let like_futex = |flags: u64| libc::FUTEX_WAIT_BITSET | (flags as c_int & libc::FUTEX_PRIVATE_FLAG);
        let child = |pid: u64| Vec::from_iter((pid as c_int > 0).then_some(Awaited::Child { pid: pid as u32 }));
        (call.objects, call.timeout) = match name {
            "futex" if second as c_int & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT => {
                (self.futex(raw, first, second as c_int, third), length(memory, fourth, 1000))
            }
            "futex" => (self.futex(raw, first, second as c_int, third), deadline(fourth)),
            "futex_wait" => (self.futex(raw, first, like_futex(fourth), second), deadline(fifth)),
            "futex_waitv" => {
                let [value, address, flags] = words(memory, first).unwrap_or_default();
                (self.futex(raw, address, like_futex(flags), value), deadline(fourth))
            }
            "nanosleep" => (Vec::new(), length(memory, first, 1000)),
            "clock_nanosleep" if second == 0 => (Vec::new(), length(memory, third, 1000)),
            "clock_nanosleep" => (Vec::new(), Timeout::Sometime),
            "semtimedop" => (Vec::new(), length(memory, fourth, 1000)),
            "rt_sigtimedwait" => (Vec::new(), length(memory, third, 1000)),
            "wait4" => (child(first), Timeout::Never),
            "waitid" => (child(if first == u64::from(libc::P_PID) { second } else { 0 }), Timeout::Never),
            "poll" => (self.objects(polled(memory, first, second)), milliseconds(third)),
            "ppoll" => (self.objects(polled(memory, first, second)), length(memory, third, 1000)),
            "select" => (self.objects(selected(memory, first, [second, third])), length(memory, fifth, 1)),
            "pselect6" => (self.objects(selected(memory, first, [second, third])), length(memory, fifth, 1000)),
            "epoll_wait" | "epoll_pwait" => (self.objects(epolled(tid, first)), milliseconds(fourth)),
            "epoll_pwait2" => (self.objects(epolled(tid, first)), length(memory, fourth, 1000)),
            "splice" => (self.objects(vec![first as c_int, third as c_int]), Timeout::Never),
            "read" | "readv" | "pread64" | "preadv" | "preadv2" | "recvfrom" | "recvmsg" | "recvmmsg" | "write"
            | "writev" | "pwrite64" | "pwritev" | "pwritev2" | "sendto" | "sendmsg" | "sendmmsg" | "sendfile"
            | "vmsplice" | "tee" | "fsync" | "fdatasync" | "flock" | "fcntl" | "io_uring_enter" => {
                (self.objects(vec![first as c_int]), Timeout::Never)
            }
            _ => return false,
        };
        call.awaits_signals = match name {
            "ppoll" => fourth != 0,
            "pselect6" => sixth != 0 && words(memory, sixth).is_some_and(|[mask]| mask != 0),
            "epoll_pwait" | "epoll_pwait2" => fifth != 0,
            _ => false,
        };
        true
    }

    fn futex(&self, raw: &RawCall, address: u64, operation: c_int, value: u64) -> Vec<Awaited> {
        let is_on_own_stack = address.wrapping_sub(raw.stack_pointer) < INNERMOST_FRAMES_BYTES;
        let (image, value, owner) = (self.image, value as u32, self.owner(address));
        vec![Awaited::Futex(Futex { address, image, operation, value, owner, is_on_own_stack })]
    }

    /// A futex with priority inheritance holds its owner's ID, and a mutex of glibc has it two words on.
    fn owner(&self, address: u64) -> Option<ThreadId> {
        let [own, after] = words(self.memory, address)?.map(|word| word as u32);
        let tid = match own {
            2 => after,
            _ if own & libc::FUTEX_WAITERS != 0 => own & libc::FUTEX_TID_MASK,
            _ => return None,
        };
        self.descriptors.job.threads.get(&tid).copied()
    }

    fn objects(&mut self, mut fds: Vec<c_int>) -> Vec<Awaited> {
        // Listeners are opened early, and the connections after them are taken evenly.
        let later = fds.split_off(fds.len().min(MOST_DESCRIPTORS / 2));
        fds.extend(later.iter().step_by(later.len().div_ceil(MOST_DESCRIPTORS / 2).max(1)));
        self.descriptors.objects(self.tid, &fds)
    }
}

fn words<const N: usize>(memory: &Memory, address: u64) -> Option<[u64; N]> {
    Some(memory.read(address, 8 * N).as_chunks().0.first_chunk()?.map(u64::from_ne_bytes))
}

/// Reads a `timespec` or a `timeval`, whose second field has `per_microsecond` units in a microsecond.
fn length(memory: &Memory, address: u64, per_microsecond: u64) -> Timeout {
    match (address != 0).then(|| words(memory, address)) {
        None => Timeout::Never,
        Some(None) => Timeout::Sometime,
        Some(Some([seconds, rest])) => {
            Timeout::AfterUs(seconds.saturating_mul(1_000_000).saturating_add(rest / per_microsecond))
        }
    }
}

fn polled(memory: &Memory, array: u64, count: u64) -> Vec<c_int> {
    let entries = memory.read(array, size_of::<pollfd>() * (count as u32 as usize).min(FD_SETSIZE));
    let fds =
        entries.chunks_exact(size_of::<pollfd>()).filter_map(<[u8]>::first_chunk).map(|fd| c_int::from_ne_bytes(*fd));
    fds.filter(|&fd| fd >= 0).collect()
}

fn selected(memory: &Memory, count: u64, sets: [u64; 2]) -> Vec<c_int> {
    let count = (count as u32 as usize).min(FD_SETSIZE);
    let sets = sets.map(|set| memory.read(set, count.div_ceil(8)));
    let is_set = |fd: &usize| sets.iter().any(|set| set.get(fd / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1));
    (0..count).filter(is_set).map(|fd| fd as c_int).collect()
}

fn epolled(tid: u32, epoll: u64) -> Vec<c_int> {
    let info = fs::read_to_string(format!("/proc/{tid}/fdinfo/{}", epoll as c_int)).unwrap_or_default();
    let mut fds: Vec<c_int> =
        info.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok()).collect();
    fds.sort_unstable();
    fds
}
