//! Undoes what an interrupt does to a system call.
//!
//! Only running threads are interrupted, but one can enter a call just after the check. The kernel
//! restarts most calls by itself. Some, such as `epoll_wait`, fail with EINTR instead, and a long
//! transfer returns the count so far. The first kind is restarted and the second is finished.
#![allow(non_upper_case_globals)]

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::FileTypeExt;

use libc::{SYS_close, SYS_getrandom, SYS_read, SYS_recvfrom, SYS_sendmsg, SYS_sendto, SYS_write, SYS_writev};
use nix::sys::ptrace;
use nix::unistd::Pid;
use stallscope_profile::read_memory;

use super::registers::{Registers, Returning};

const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;
/// Past the red zone, where a signal frame could go too.
const SCRATCH_BELOW_STACK: u64 = 256;
/// The kernel never moves more than this in one call.
const LONGEST_TRANSFER: i64 = 0x7fff_f000;

/// The rest of a transfer, which the thread makes under our eyes before it sees any result.
pub(super) struct Transfer {
    original: Registers,
    call: Returning,
    /// Address and length of each piece still to move.
    rest: VecDeque<(u64, u64)>,
    entered: bool,
}

/// Lets an interrupted thread go on. It stays attached only if a transfer is returned.
pub(super) fn resume(tid: u32, status: i32, registers: Registers) -> Option<Box<Transfer>> {
    let is_ours = status >> 8 == libc::SIGTRAP | libc::PTRACE_EVENT_STOP << 8;
    match registers.returning(tid) {
        // `close` has released the descriptor even when it fails.
        Some(call) if call.result == -i64::from(libc::EINTR) && call.number != SYS_close => {
            registers.restarting(&call, !is_ours).write(tid);
        }
        Some(call) if is_ours && (1..LONGEST_TRANSFER).contains(&call.result) => {
            if let Some(rest) = unfinished_pieces(tid, &call).filter(|rest| !rest.is_empty()) {
                return Box::new(Transfer { original: registers, call, rest, entered: false }).start_piece(tid, status);
            }
        }
        _ => {}
    }
    detach(tid, status);
    None
}

pub(super) fn detach(tid: u32, status: i32) {
    let is_signal = status >> 16 == 0 && libc::WSTOPSIG(status) != SYSCALL_STOP;
    let signal = if is_signal { libc::WSTOPSIG(status) as usize } else { 0 };
    // SAFETY: this request takes no pointer. It is raw because the wrapper has no real-time signals.
    unsafe { libc::ptrace(libc::PTRACE_DETACH, tid, 0usize, signal) };
}

impl Transfer {
    pub fn proceed(mut self: Box<Self>, tid: u32, status: i32) -> Option<Box<Self>> {
        if libc::WSTOPSIG(status) != SYSCALL_STOP {
            return self.finish(tid, status);
        }
        if !std::mem::replace(&mut self.entered, true) {
            return ptrace::syscall(Pid::from_raw(tid as i32), None).ok().map(|()| self);
        }
        let moved = Registers::read(tid).map_or(0, |registers| registers.result().max(0));
        self.call.result += moved;
        let is_whole = self.rest.pop_front().is_some_and(|(_, length)| length == moved as u64);
        if is_whole { self.start_piece(tid, status) } else { self.finish(tid, status) }
    }

    /// Repeats the very same call, since a seccomp filter may forbid any other.
    fn start_piece(mut self: Box<Self>, tid: u32, status: i32) -> Option<Box<Self>> {
        let Some(&(address, length)) = self.rest.front() else { return self.finish(tid, status) };
        let (pid, scratch) =
            (Pid::from_raw(tid as i32), self.original.stack_pointer().wrapping_sub(SCRATCH_BELOW_STACK));
        let store = |words: &[u64]| {
            (0u64..).zip(words).all(|(i, &word)| {
                ptrace::write(pid, scratch.wrapping_add(8 * i) as ptrace::AddressType, word as i64).is_ok()
            })
        };
        let mut call = self.call;
        let (position, values) = match call.number {
            SYS_writev => (1, store(&[address, length]).then_some([scratch, 1])),
            // An iovec, then a msghdr that points to it.
            SYS_sendmsg => {
                (1, store(&[address, length, 0, 0, scratch, 1, 0, 0, 0]).then_some([scratch + 16, call.arguments[2]]))
            }
            SYS_getrandom => (0, Some([address, length])),
            _ => (1, Some([address, length])),
        };
        let Some(values) = values else { return self.finish(tid, status) };
        call.arguments[position..][..2].copy_from_slice(&values);
        self.entered = false;
        self.original.calling(&call).write(tid)?;
        ptrace::syscall(pid, None).ok().map(|()| self)
    }

    fn finish(&self, tid: u32, status: i32) -> Option<Box<Self>> {
        self.original.with_result(self.call.result).write(tid);
        detach(tid, status);
        None
    }
}

/// What is left of a call that, undisturbed, would have moved everything.
fn unfinished_pieces(tid: u32, call: &Returning) -> Option<VecDeque<(u64, u64)>> {
    let [fd, second, third, fourth, ..] = call.arguments;
    let words = |address: u64, count: u64| -> Vec<u64> {
        read_memory(tid, address, 8 * count as usize)
            .as_chunks()
            .0
            .iter()
            .map(|word| u64::from_ne_bytes(*word))
            .collect()
    };
    let vector = |address: u64, count: u64| {
        words(address, 2 * count.min(1024)).as_chunks().0.iter().map(|&[a, b]| (a, b)).collect()
    };
    let mut pieces: VecDeque<(u64, u64)> = match call.number {
        SYS_write | SYS_sendto | SYS_read => [(second, third)].into(),
        SYS_recvfrom if fourth as i32 & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL => {
            [(second, third)].into()
        }
        SYS_getrandom => [(fd, second)].into(),
        SYS_writev => vector(second, third),
        SYS_sendmsg => words(second, 4).get(2..4).map(|fields| vector(fields[0], fields[1]))?,
        _ => return None,
    };
    let mut done = call.result as u64;
    pieces.retain_mut(|(address, length)| {
        let moved = done.min(*length);
        (*address, *length, done) = (address.wrapping_add(moved), *length - moved, done - moved);
        *length > 0
    });
    (!pieces.is_empty() && moves_everything(tid, call.number, fd as i32)?).then_some(pieces)
}

/// Short counts are normal for reads of pipes and files, for datagrams, and mean a full disk in writes to files.
fn moves_everything(tid: u32, number: i64, fd: i32) -> Option<bool> {
    let link = format!("/proc/{tid}/fd/{fd}");
    Some(match number {
        SYS_getrandom | SYS_recvfrom => true,
        SYS_read => ["/dev/zero", "/dev/urandom", "/dev/random"].contains(&fs::read_link(link).ok()?.to_str()?),
        _ => {
            let kind = fs::metadata(link).ok()?.file_type();
            kind.is_fifo() || kind.is_socket() || kind.is_char_device()
        }
    })
}
