//! A stopped thread's registers and memory, behind one interface for both architectures.

use std::io::{IoSlice, IoSliceMut};

use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use stallscope_evidence::Context;

use super::request::Tid;

#[derive(Clone, Copy)]
pub(super) struct Registers(libc::user_regs_struct);

impl Registers {
    /// None for a 32-bit thread, whose registers have another layout.
    pub fn read(tid: Tid) -> Option<Self> {
        // SAFETY: the struct is plain integers, for which all zeros is valid.
        let mut raw: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        (transfer(tid, libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS, &mut raw)? == size_of_val(&raw))
            .then_some(Self(raw))
    }

    pub fn write(mut self, tid: Tid) -> Option<()> {
        transfer(tid, libc::PTRACE_SETREGSET as _, libc::NT_PRSTATUS, &mut self.0).map(drop)
    }
}

/// `T` must be plain integers. Returns how many of its bytes the set of registers has.
fn transfer<T: Copy>(tid: Tid, request: u32, set: i32, values: &mut T) -> Option<usize> {
    let mut place = libc::iovec { iov_base: (&raw mut *values).cast(), iov_len: size_of::<T>() };
    // SAFETY: the kernel uses at most `iov_len` bytes of `values`, and updates `place`.
    unsafe { tid.request(request, set as usize, &raw mut place as usize) }.ok().map(|_| place.iov_len)
}

/// Reads up to `length` bytes. It opens no file if it can help it, since the thread stands still meanwhile.
pub(super) fn read_memory(tid: Tid, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let remote = [RemoteIoVec { base: address as usize, len: length }];
    let Ok(read) = process_vm_readv(Pid::from_raw(tid.0 as i32), &mut [IoSliceMut::new(&mut bytes)], &remote) else {
        return stallscope_profile::read_memory(tid.0, address, length);
    };
    bytes.truncate(read);
    bytes
}

/// This fails where the thread itself could not write, as in a guard page.
pub(super) fn write_memory(tid: Tid, address: u64, bytes: &[u8]) -> Option<()> {
    let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
    (process_vm_writev(Pid::from_raw(tid.0 as i32), &[IoSlice::new(bytes)], &remote) == Ok(bytes.len())).then_some(())
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub fn ip(&self) -> u64 {
        self.0.rip
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    pub fn general(&self) -> Box<[u64]> {
        let r = &self.0;
        [r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15]
            .into()
    }

    /// The CPU sets the resume flag when it takes a fault, and not for an interrupt.
    pub fn context(&self, _tid: Tid) -> Context {
        const RESUME_FLAG: u64 = 1 << 16;
        if self.0.orig_rax as i64 >= 0 || self.0.eflags & RESUME_FLAG != 0 { Context::Kernel } else { Context::User }
    }

    /// Makes a thread at the entry of a system call make another one.
    pub fn call_instead(mut self, tid: Tid, number: i64, arguments: [u64; 4]) -> Option<()> {
        let r = &mut self.0;
        (r.orig_rax, [r.rdi, r.rsi, r.rdx, r.r10]) = (number as u64, arguments);
        self.write(tid)
    }

    /// Turns the registers of a call's entry into those of just before its instruction, as a restart does.
    pub fn rewound(mut self) -> Self {
        let r = &mut self.0;
        (r.rax, r.orig_rax, r.rip) = (r.orig_rax, u64::MAX, r.rip - 2);
        self
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub fn ip(&self) -> u64 {
        self.0.pc
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0.sp
    }

    pub fn general(&self) -> Box<[u64]> {
        self.0.regs.into_iter().chain([self.0.sp]).collect()
    }

    /// Nothing in the registers says how the thread entered the kernel, but the code shows a system call.
    pub fn context(&self, tid: Tid) -> Context {
        const SVC: [u8; 4] = 0xd400_0001u32.to_le_bytes();
        if read_memory(tid, self.0.pc.wrapping_sub(4), SVC.len()) == SVC { Context::Kernel } else { Context::User }
    }

    /// Makes a thread at the entry of a system call make another one.
    pub fn call_instead(mut self, tid: Tid, number: i64, arguments: [u64; 4]) -> Option<()> {
        const NT_ARM_SYSTEM_CALL: i32 = 0x404;
        transfer(tid, libc::PTRACE_SETREGSET as _, NT_ARM_SYSTEM_CALL, &mut (number as i32))?;
        self.0.regs[..4].copy_from_slice(&arguments);
        self.write(tid)
    }

    /// Turns the registers of a call's entry into those of just before its instruction, as a restart does.
    pub fn rewound(mut self) -> Self {
        self.0.pc -= 4;
        self
    }
}
