//! Turns signals into events of the main loop, and sees to it that the command gets each one once.

mod inherited;
mod patient;
mod witness;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpgid, getpgrp, tcgetpgrp};
use witness::{REQUESTS_TO_END, Witness, is_pending};

pub use patient::{Patient, open_patiently};

/// These do nothing to a process that has no handler for them.
const HARMLESS: [i32; 3] = [libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

static WERE_ASKED_TO_END: AtomicBool = AtomicBool::new(false);

pub struct Signals {
    queue: SignalFd,
    original_mask: SigSet,
    original_sigchld: SigHandler,
    /// It is set from the command's fork until its end, and so never names a PID that was used again.
    command: Cell<Option<Pid>>,
    /// It is there once a command has been started.
    witness: RefCell<Option<Witness>>,
    is_suspension_due: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Received {
    Child,
    /// A request to end, which the command has had too.
    End,
}

/// Whether a request to end has arrived, be it read or still pending.
pub fn were_asked_to_end() -> bool {
    is_request_to_end_pending() || WERE_ASKED_TO_END.load(Ordering::Relaxed)
}

fn is_request_to_end_pending() -> bool {
    REQUESTS_TO_END.into_iter().any(is_pending)
}

impl Signals {
    pub fn take_over() -> nix::Result<Self> {
        // SAFETY: the default action runs no code of ours. An inherited SIG_IGN would discard the child's status.
        let original_sigchld = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let mut mask = SigSet::all();
        // The terminal stops the whole job with the first two. Blocking an ignored one would undo `nohup`.
        let ignored =
            [Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGTSTP].into_iter().filter(|&it| inherited::is_ignored(it));
        [Signal::SIGTTIN, Signal::SIGTTOU].into_iter().chain(ignored).for_each(|signal| mask.remove(signal));
        Ok(Self {
            original_mask: mask.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            queue: SignalFd::with_flags(&mask, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            original_sigchld,
            command: Cell::new(None),
            witness: RefCell::new(None),
            is_suspension_due: Cell::new(false),
        })
    }

    /// Must come before the fork of a command.
    pub fn expect_command(&self) {
        self.witness.borrow_mut().get_or_insert_with(Witness::start);
    }

    pub fn set_command(&self, pid: Option<u32>) {
        self.command.set(pid.map(|pid| Pid::from_raw(pid as i32)));
    }

    /// Gives a forked child the signals and standard streams that it would have had without us.
    pub fn restore_in_child(&self) {
        // SAFETY: the action is SIG_DFL or SIG_IGN, as handlers do not survive the exec that started us.
        let _ = unsafe { signal(Signal::SIGCHLD, self.original_sigchld) };
        inherited::restore();
        let _ = self.original_mask.thread_set_mask();
    }

    pub fn wait(&self, timeout: Duration) -> Option<Received> {
        self.wait_also_for(&[], timeout)
    }

    /// Also returns when one of `others` can be read, and after a signal that was only the command's concern.
    pub fn wait_also_for(&self, others: &[BorrowedFd], timeout: Duration) -> Option<Received> {
        let all = others.iter().copied().chain([self.queue.as_fd()]);
        let mut ready: Vec<PollFd> = all.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
        ppoll(&mut ready, Some(timeout.min(Duration::from_secs(3600)).into()), None).ok().filter(|&count| count > 0)?;
        std::iter::from_fn(|| self.queue.read_signal().ok()?).find_map(|info| self.take(&info))
    }

    fn take(&self, info: &siginfo) -> Option<Received> {
        let number = info.ssi_signo as i32;
        if number == libc::SIGCHLD {
            self.follow_into_suspension();
            return Some(Received::Child);
        }
        // A closed pipe or a limit on the size of files has already failed the write that raised this.
        if info.ssi_pid == std::process::id() {
            return None;
        }
        self.pass_on(info);
        if [libc::SIGTSTP, libc::SIGCONT].contains(&number) {
            self.is_suspension_due.set(number == libc::SIGTSTP);
            self.follow_into_suspension();
            return None;
        }
        // Without a command, whatever would have killed us ends the watch in good order.
        let ends = REQUESTS_TO_END.contains(&number) || self.witness.borrow().is_none() && !HARMLESS.contains(&number);
        WERE_ASKED_TO_END.fetch_or(ends, Ordering::Relaxed);
        ends.then_some(Received::End)
    }

    /// Passes on a signal that reached us in the command's place.
    fn pass_on(&self, info: &siginfo) {
        let (Some(command), number) = (self.command.get(), info.ssi_signo as i32) else { return };
        let is_for_its_parent = info.ssi_pid == command.as_raw() as u32 && !REQUESTS_TO_END.contains(&number);
        let has_had_it = || {
            getpgid(Some(command)) == Ok(getpgrp())
                && self.witness.borrow_mut().as_mut().is_some_and(|witness| witness.has_had(number))
        };
        if is_for_its_parent || has_had_it() {
            return;
        }
        // SAFETY: neither call follows a pointer; the value is only copied.
        unsafe {
            match info.ssi_code {
                libc::SI_QUEUE => {
                    libc::sigqueue(command.as_raw(), number, libc::sigval { sival_ptr: info.ssi_ptr as _ })
                }
                _ => libc::kill(command.as_raw(), number),
            }
        };
    }

    /// Stops us after Ctrl-Z only if the command stopped, since the shell takes the terminal back when we do.
    fn follow_into_suspension(&self) {
        let is_in_foreground = || File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()));
        let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let is_due = match self.command.get().map(|command| waitid(Id::Pid(command), flags)) {
            None => self.is_suspension_due.get(),
            // A program that reads keys itself also stops itself.
            Some(Ok(WaitStatus::Stopped(_, by))) => {
                self.is_suspension_due.get() || by == Signal::SIGTSTP && is_in_foreground()
            }
            Some(_) => false,
        };
        if is_due {
            self.is_suspension_due.set(false);
            let stop = SigSet::from(Signal::SIGTSTP);
            let _ = raise(Signal::SIGTSTP).and(stop.thread_unblock()).and(stop.thread_block());
            // Whoever continued us may have left the command out, and it must not be taken for newly stopped.
            let _ = self.command.get().map(|command| waitid(Id::Pid(command), flags - WaitPidFlag::WNOWAIT));
        }
    }
}
