//! The ptrace requests that we make, and the stops that answer them. They are raw, since the usual wrappers know
//! neither real-time signals nor the newer requests.

use nix::errno::Errno;

const GET_SIGNAL_MASK: u32 = 0x420a;
const SET_SIGNAL_MASK: u32 = 0x420b;
const GET_SYSCALL_INFO: u32 = 0x420e;
const CALL_STOP: i32 = libc::SIGTRAP | 0x80;
/// How audit names the interface of 64-bit system calls.
const NATIVE_ABI: u32 = 0xc000_0000 | if cfg!(target_arch = "x86_64") { 62 } else { 183 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Tid(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Call {
    pub number: i64,
    pub arguments: [u64; 6],
    /// False for the 32-bit interface, whose numbers mean other calls.
    pub is_native: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// The thread is about to make a system call.
    Entry(Call),
    /// It has made one, with this result.
    Exit(i64),
    /// It is about to get this signal.
    Signal(i32),
    /// It is new, was interrupted, or goes on after job control stopped it.
    Trap,
    JobControl,
    /// It has started a thread or a process.
    Birth(Tid),
    /// It has started a process that borrows its memory, and so can do little but exec.
    Vfork(Tid),
    /// It has taken its process's ID, and had this one before.
    Exec(Tid),
    Gone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Resume {
    /// It stops at the entry and the exit of every system call.
    ToNextCall,
    Freely,
    Detached,
    /// It stays in its job control stop, and reports when that ends.
    Listening,
}

/// Returns the next thread that has stopped or ended. The error is ECHILD when none is traced.
pub(super) fn next_stop() -> nix::Result<Option<(Tid, Stop)>> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    let tid = Tid(Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) })? as u32);
    Ok((tid.0 != 0).then(|| (tid, tid.decode(status))))
}

impl Tid {
    /// # Safety
    /// `address` and `data` must be what the request expects, and any pointer among them valid for it.
    pub unsafe fn request(self, request: u32, address: usize, data: usize) -> nix::Result<i64> {
        // SAFETY: the caller vouches for the arguments.
        Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request as usize, self.0 as usize, address, data) })
    }

    /// Attaches without disturbing the thread. Whatever it starts from now on is attached too.
    pub fn seize(self) -> nix::Result<()> {
        let births = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
        let options = births | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
        // SAFETY: this request takes no pointer.
        unsafe { self.request(libc::PTRACE_SEIZE as _, 0, options as usize) }.map(drop)
    }

    /// To a system call, this is like a signal.
    pub fn interrupt(self) {
        // SAFETY: this request takes no pointer. It fails only for a thread whose end is then reported.
        let _ = unsafe { self.request(libc::PTRACE_INTERRUPT as _, 0, 0) };
    }

    pub fn resume(self, how: Resume, signal: i32) {
        let request = match how {
            Resume::ToNextCall => libc::PTRACE_SYSCALL,
            Resume::Freely => libc::PTRACE_CONT,
            Resume::Detached => libc::PTRACE_DETACH,
            Resume::Listening => libc::PTRACE_LISTEN,
        };
        // SAFETY: these requests take no pointer. They fail only for a thread whose end is then reported.
        let _ = unsafe { self.request(request as _, 0, signal as usize) };
    }

    /// Signal N is bit N − 1.
    pub fn blocked_signals(self) -> Option<u64> {
        let mut mask = 0u64;
        // SAFETY: the kernel writes the eight bytes of `mask`.
        unsafe { self.request(GET_SIGNAL_MASK, size_of::<u64>(), &raw mut mask as usize) }.ok().map(|_| mask)
    }

    pub fn set_blocked_signals(self, mask: u64) {
        // SAFETY: the kernel reads the eight bytes of `mask`.
        let _ = unsafe { self.request(SET_SIGNAL_MASK, size_of::<u64>(), &raw const mask as usize) };
    }

    /// The value that a timer gave the signal at which the thread has stopped.
    pub fn timer_value(self) -> Option<u64> {
        // SAFETY: all zeros are a valid `siginfo_t`, the kernel writes no more than one, and a timer's has a value.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            self.request(libc::PTRACE_GETSIGINFO as _, 0, &raw mut info as usize).ok()?;
            (info.si_code == libc::SI_TIMER).then(|| info.si_value().sival_ptr as u64)
        }
    }

    /// The ID that the kernel reports with an event.
    fn other_party(self) -> Self {
        let mut id = u64::from(self.0);
        // SAFETY: the kernel writes the eight bytes of `id`.
        let _ = unsafe { self.request(libc::PTRACE_GETEVENTMSG as _, 0, &raw mut id as usize) };
        Self(id as u32)
    }

    /// The kernel's `ptrace_syscall_info` as words. Linux has it from 5.3.
    pub fn call_info(self) -> nix::Result<[u64; 11]> {
        let mut words = [0u64; 11];
        // SAFETY: the kernel writes at most the size given.
        unsafe { self.request(GET_SYSCALL_INFO, size_of_val(&words), &raw mut words as usize) }.map(|_| words)
    }

    fn decode(self, status: i32) -> Stop {
        const ENTRY: u8 = 1;
        match (status >> 16, libc::WSTOPSIG(status)) {
            _ if !libc::WIFSTOPPED(status) => Stop::Gone,
            (0, CALL_STOP) => match self.call_info() {
                Ok([kind, _, _, number, arguments @ .., _]) if kind as u8 == ENTRY => {
                    Stop::Entry(Call { number: number as i64, arguments, is_native: (kind >> 32) as u32 == NATIVE_ABI })
                }
                Ok([_, _, _, result, ..]) => Stop::Exit(result as i64),
                // Only SIGKILL takes a thread out of its stop.
                Err(_) => Stop::Gone,
            },
            (0, signal) => Stop::Signal(signal),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Trap,
            (libc::PTRACE_EVENT_STOP, _) => Stop::JobControl,
            (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec(self.other_party()),
            (libc::PTRACE_EVENT_VFORK, _) => Stop::Vfork(self.other_party()),
            _ => Stop::Birth(self.other_party()),
        }
    }
}
