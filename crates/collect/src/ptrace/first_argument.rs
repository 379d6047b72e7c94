//! Recovers a system call's first argument on arm64, where the result has overwritten it.
//!
//! The kernel keeps a copy that ptrace does not show. /proc does, but only while the thread counts
//! as being in a call, which a tracer may declare.

use std::fs;

use stallscope_profile::read_memory;

use crate::os::syscall::{self, Look};

const SVC: [u8; 4] = 0xd400_0001u32.to_le_bytes();
const NT_ARM_SYSTEM_CALL: usize = 0x404;
const NO_CALL: i32 = -1;
const SYS_IO_PGETEVENTS: i64 = 292;
/// Room for a signal frame with the longest SVE registers.
const FRAME_BYTES: u64 = 16 << 10;

/// None unless the thread is on its way back from the call that x8 names.
pub(super) fn recover(tid: u32, registers: &libc::user_regs_struct) -> Option<u64> {
    if read_memory(tid, registers.pc.wrapping_sub(4), SVC.len()) != SVC || follows_handler(tid, registers) {
        return None;
    }
    let number = registers.regs[8] as i64;
    declare_call(tid, number as i32)?;
    let look = syscall::look(&format!("/proc/{tid}"));
    declare_call(tid, NO_CALL)?;
    let Look::Blocked(call) = look else { return None };
    let failed = registers.regs[0] as i64 == -i64::from(libc::EINTR);
    Some(call.arguments[0]).filter(|&first| !failed || can_fail_by_a_stop(tid, number, first))
}

fn declare_call(tid: u32, mut number: i32) -> Option<()> {
    let mut place = libc::iovec { iov_base: (&raw mut number).cast(), iov_len: size_of::<i32>() };
    // SAFETY: the kernel reads `iov_len` bytes of `number`, and updates `place`.
    (unsafe { libc::ptrace(libc::PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &raw mut place) } == 0).then_some(())
}

/// A thread that returns from a signal handler has the registers of the call that the signal broke,
/// and a copy that is no longer that call's. The handler's frame still lies under its stack.
fn follows_handler(tid: u32, registers: &libc::user_regs_struct) -> bool {
    let saved = [registers.sp, registers.pc].map(u64::to_ne_bytes).concat();
    // Page by page, since the stack may end within reach.
    let mut pages = (registers.sp.saturating_sub(FRAME_BYTES) & !4095..registers.sp).step_by(4096);
    pages.any(|page| read_memory(tid, page, 4096 + saved.len()).windows(saved.len()).step_by(8).any(|at| at == saved))
}

/// Guards against a handler that ran on a stack of its own, and left anything in the copy.
fn can_fail_by_a_stop(tid: u32, number: i64, first: u64) -> bool {
    use libc::{SYS_io_getevents, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop};
    let takes_no_descriptor = [SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop, SYS_io_getevents, SYS_IO_PGETEVENTS];
    // Sockets, epoll and io_uring have links that are no paths.
    takes_no_descriptor.contains(&number)
        || fs::read_link(format!("/proc/{tid}/fd/{}", first as i32))
            .is_ok_and(|link| ["socket:", "anon_inode:"].iter().any(|kind| link.to_string_lossy().starts_with(kind)))
}
