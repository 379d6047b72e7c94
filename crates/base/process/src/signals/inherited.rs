//! What Rust's runtime changes before `main`, and a command must get back.
//!
//! It ignores SIGPIPE, and opens /dev/null in the place of a closed standard stream.

use std::sync::OnceLock;

use nix::sys::signal::{SigHandler, Signal, signal};

struct Inherited {
    ignores_sigpipe: bool,
    closed_streams: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

// SAFETY: the loader calls this before the runtime starts, and it needs nothing of the runtime.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_BEFORE_MAIN: extern "C" fn() = note;

extern "C" fn note() {
    // SAFETY: this request takes no pointer, and fails for a number that is not open.
    let closed_streams = [0, 1, 2].map(|number| unsafe { libc::fcntl(number, libc::F_GETFD) } < 0);
    let _ = INHERITED.set(Inherited { ignores_sigpipe: is_ignored(Signal::SIGPIPE), closed_streams });
}

/// For a forked child, just before its exec.
pub(super) fn restore() {
    let Some(Inherited { ignores_sigpipe, closed_streams }) = INHERITED.get() else { return };
    // SAFETY: neither action runs code of ours, and the child uses no standard stream before its exec.
    unsafe {
        let _ = signal(Signal::SIGPIPE, if *ignores_sigpipe { SigHandler::SigIgn } else { SigHandler::SigDfl });
        (0..)
            .zip(closed_streams)
            .filter(|(_, was_closed)| **was_closed)
            .for_each(|(number, _)| _ = libc::close(number));
    }
}

pub(super) fn is_ignored(signal: Signal) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only fills `action`, for which all zeros is also a valid value.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
