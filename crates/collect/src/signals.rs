//! Turns signals into events of the main loop, so none can catch us while we hold a thread stopped.

use std::cell::Cell;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

pub(crate) struct Signals {
    queue: SignalFd,
    original_mask: SigSet,
    original_sigchld: SigHandler,
    pub were_asked_to_end: Cell<bool>,
}

#[derive(Clone, Copy)]
pub(crate) enum Received {
    Child,
    /// Ctrl-Z.
    Suspend,
    /// A request to end. The terminal sends it to the whole job; `kill` may have reached us alone.
    End {
        signal: Signal,
        from_terminal: bool,
    },
}

impl Signals {
    pub fn take_over() -> nix::Result<Self> {
        use Signal::*;
        // SAFETY: the default action runs no code of ours. An inherited SIG_IGN would discard the child's status.
        let original_sigchld = unsafe { signal(SIGCHLD, SigHandler::SigDfl) }?;
        // Blocking an ignored signal would deliver it after all, and undo `nohup`.
        let wanted = [SIGHUP, SIGQUIT, SIGTSTP].into_iter().filter(|&signal| !is_ignored(signal));
        let mask = SigSet::from_iter(wanted.chain([SIGINT, SIGTERM, SIGCHLD]));
        // A limit on the size of files then fails the write, as a full disk does.
        let original_mask = (mask | SIGXFSZ).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let queue = SignalFd::with_flags(&mask, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self { queue, original_mask, original_sigchld, were_asked_to_end: Cell::new(false) })
    }

    /// Gives a forked child the signal state that it would have had without us.
    pub fn restore_in_child(&self) {
        // SAFETY: both actions are SIG_DFL or SIG_IGN, as handlers do not survive the exec that started us.
        unsafe {
            let _ = signal(Signal::SIGCHLD, self.original_sigchld);
            // Rust's runtime ignores SIGPIPE.
            let _ = signal(Signal::SIGPIPE, SigHandler::SigDfl);
        }
        let _ = self.original_mask.thread_set_mask();
    }

    pub fn wait(&self, timeout: Duration) -> Option<Received> {
        self.wait_also_for(&[], timeout)
    }

    /// Also returns when one of `others` can be read.
    pub fn wait_also_for(&self, others: &[BorrowedFd], timeout: Duration) -> Option<Received> {
        let all = others.iter().copied().chain([self.queue.as_fd()]);
        let mut ready: Vec<PollFd> = all.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
        ppoll(&mut ready, Some(timeout.min(Duration::from_secs(3600)).into()), None).ok().filter(|&count| count > 0)?;
        let info = self.queue.read_signal().ok()??;
        Some(match Signal::try_from(info.ssi_signo as i32).ok()? {
            Signal::SIGCHLD => Received::Child,
            Signal::SIGTSTP => Received::Suspend,
            signal => {
                self.were_asked_to_end.set(true);
                Received::End { signal, from_terminal: info.ssi_code == libc::SI_KERNEL }
            }
        })
    }

    /// Stops this process, as Ctrl-Z would have, and returns when it is continued.
    pub fn suspend(&self) {
        let stop = SigSet::from(Signal::SIGTSTP);
        let _ = nix::sys::signal::raise(Signal::SIGTSTP).and(stop.thread_unblock()).and(stop.thread_block());
    }
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only fills `action`, for which all zeros is also a valid value.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
