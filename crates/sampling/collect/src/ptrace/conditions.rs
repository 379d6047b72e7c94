//! What the kernel, and a seccomp filter that we share with the program, leave us to work with.

use std::fs;

use nix::errno::Errno;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use super::detour;
use super::request::Tid;
use super::status::{Filters, Status};

pub(super) struct Conditions {
    /// A thread with other filters than these might be killed for a call of ours.
    pub filters: Filters,
    /// The kernel makes this call by itself to go on with a sleep that was woken.
    pub may_restart: bool,
    pub has_timers: bool,
    /// The signals that the program inherits as ignored, which says nothing of its own plans.
    pub ignored: u64,
}

impl Conditions {
    pub fn find() -> Self {
        let Status { filters, ignored, .. } = Status::of(Tid(std::process::id())).unwrap_or_default();
        let allows = |numbers: &[i64]| filters.mode == 0 || filter_allows(numbers);
        // A thread that runs unseen may add a filter, and without a count that does not show beside ours.
        let shows_new_filters = filters.mode == 0 || filters.count.is_some();
        // Such CPUs count user time at each entry to the kernel, so a timer on it can expire inside a call.
        let tickless = fs::read("/sys/devices/system/cpu/nohz_full").unwrap_or_default();
        Self {
            filters,
            ignored,
            may_restart: allows(&[libc::SYS_restart_syscall]),
            has_timers: shows_new_filters && !tickless.iter().any(u8::is_ascii_digit) && allows(&detour::NUMBERS),
        }
    }
}

/// Tries the calls in a child, since the filter's answer may be to kill.
fn filter_allows(numbers: &[i64]) -> bool {
    // SAFETY: this process has one thread, so the child's copy of it is whole.
    match unsafe { fork() } {
        Ok(ForkResult::Parent { child }) => waitpid(child, None) == Ok(WaitStatus::Exited(child, 0)),
        Ok(ForkResult::Child) => {
            let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            // SAFETY: with these arguments each call only fails or returns a number.
            let answer = |&number| Errno::result(unsafe { libc::syscall(number, i32::MAX, 0, 0, 0) });
            let is_refused =
                numbers.iter().map(answer).any(|it| matches!(it, Err(Errno::EPERM | Errno::ENOSYS | Errno::EACCES)));
            // SAFETY: `_exit` runs none of the parent's destructors or exit handlers.
            unsafe { libc::_exit(is_refused.into()) }
        }
        Err(_) => false,
    }
}
