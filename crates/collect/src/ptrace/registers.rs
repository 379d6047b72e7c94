//! A stopped thread's registers, behind one interface for both architectures.

use std::io::IoSliceMut;

use nix::sys::ptrace;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use stallscope_evidence::Context;

#[derive(Clone, Copy)]
pub(super) struct Registers(libc::user_regs_struct);

/// A system call from which the thread is returning.
#[derive(Clone, Copy)]
pub(super) struct Returning {
    pub number: i64,
    pub arguments: [u64; 6],
    pub result: i64,
}

impl Registers {
    /// None for a 32-bit thread, whose registers have another layout.
    pub fn read(tid: u32) -> Option<Self> {
        // SAFETY: the struct is plain integers, for which all zeros is valid.
        let mut raw: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        let mut place = libc::iovec { iov_base: (&raw mut raw).cast(), iov_len: size_of_val(&raw) };
        // SAFETY: the kernel writes at most `iov_len` bytes to `raw`, and updates `place`.
        let result = unsafe { libc::ptrace(libc::PTRACE_GETREGSET, tid, libc::NT_PRSTATUS as usize, &raw mut place) };
        (result == 0 && place.iov_len == size_of_val(&raw)).then_some(Self(raw))
    }

    pub fn write(self, tid: u32) -> Option<()> {
        ptrace::setregs(Pid::from_raw(tid as i32), self.0).ok()
    }
}

/// One call and no open file, since the thread stands still meanwhile.
pub(super) fn read_stack(tid: u32, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let remote = [RemoteIoVec { base: address as usize, len: length }];
    let read = process_vm_readv(Pid::from_raw(tid as i32), &mut [IoSliceMut::new(&mut bytes)], &remote);
    read.map_or_else(|_| stallscope_profile::read_memory(tid, address, length), |read| bytes[..read].to_vec())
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
    pub fn context(&self) -> Context {
        const RESUME_FLAG: u64 = 1 << 16;
        if self.0.orig_rax as i64 >= 0 || self.0.eflags & RESUME_FLAG != 0 { Context::Kernel } else { Context::User }
    }

    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn returning(&self, _tid: u32) -> Option<Returning> {
        let r = &self.0;
        let arguments = [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9];
        Some(Returning { number: r.orig_rax as i64, arguments, result: self.result() }).filter(|call| call.number >= 0)
    }

    pub fn with_result(mut self, result: i64) -> Self {
        self.0.rax = result as u64;
        self
    }

    /// The kernel then restarts the call, unless a signal handler runs, which is when EINTR is due.
    pub fn restarting(self, _call: &Returning, _signalled: bool) -> Self {
        const ERESTARTNOHAND: i64 = 514;
        self.with_result(-ERESTARTNOHAND)
    }

    /// Set to make the same call again, with other arguments.
    pub fn calling(mut self, call: &Returning) -> Self {
        let r = &mut self.0;
        [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9] = call.arguments;
        (r.rax, r.orig_rax, r.rip) = (call.number as u64, u64::MAX, r.rip - 2);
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

    /// Nothing in the registers says how the thread entered the kernel.
    pub fn context(&self) -> Context {
        Context::User
    }

    pub fn result(&self) -> i64 {
        self.0.regs[0] as i64
    }

    pub fn returning(&self, tid: u32) -> Option<Returning> {
        let first = super::first_argument::recover(tid, &self.0)?;
        let arguments = std::array::from_fn(|i| if i == 0 { first } else { self.0.regs[i] });
        Some(Returning { number: self.0.regs[8] as i64, arguments, result: self.result() })
    }

    pub fn with_result(mut self, result: i64) -> Self {
        self.0.regs[0] = result as u64;
        self
    }

    /// The kernel has already decided against a restart, so the thread is stepped back by hand.
    pub fn restarting(self, call: &Returning, signalled: bool) -> Self {
        if signalled { self } else { self.calling(call) }
    }

    /// Set to make the same call again, with other arguments.
    pub fn calling(mut self, call: &Returning) -> Self {
        self.0.regs[..6].copy_from_slice(&call.arguments);
        self.0.pc -= 4;
        self
    }
}
