//! Tells a signal that was sent to the whole job from one that was sent to us alone.
//!
//! The signal itself does not say. So an idle process stands beside us, in the same process group and cgroup.
//! Nobody has a reason to single it out, and what reaches it has reached the command too.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::helper;

/// A service manager signals the processes of a cgroup one after another, and `timeout` signals its child and then
/// the group. Signals this close together are one.
const SAME_SENDING: Duration = Duration::from_millis(50);
/// Other signals are sent in one go. The wait for them is shorter, since those that come meanwhile merge.
const SAME_SENDING_OF_OTHERS: Duration = Duration::from_millis(8);

pub(super) struct Witness {
    /// None if no process could be started. Every signal then counts as ours alone.
    line: Option<UnixStream>,
    last_heard: HashMap<i32, Instant>,
    /// Those that it had while ours were still unread. On a busy machine, we may read them any time later.
    unread: HashSet<i32>,
}

impl Witness {
    pub fn start() -> Self {
        let line = helper::start(c"signal-witness", |line| _ = answer(line)).ok();
        Self { line, last_heard: HashMap::new(), unread: HashSet::new() }
    }

    pub fn has_had(&mut self, number: i32) -> bool {
        let window = if super::REQUESTS_TO_END.contains(&number) { SAME_SENDING } else { SAME_SENDING_OF_OTHERS };
        let was_heard = self.unread.remove(&number);
        [Duration::ZERO, window].into_iter().any(|pause| {
            std::thread::sleep(pause);
            let heard = self.line.as_ref().and_then(|line| ask(line).ok()).unwrap_or(0);
            let (heard, now) = ((1..=64).filter(|it| heard >> (it - 1) & 1 == 1), Instant::now());
            self.last_heard.extend(heard.clone().map(|it| (it, now)));
            self.unread.extend(heard.filter(|&it| is_pending(it)));
            was_heard || self.last_heard.get(&number).is_some_and(|&when| now - when < window)
        })
    }
}

/// Returns a bit for each signal that has reached the witness since the last question.
fn ask(mut line: &UnixStream) -> io::Result<u64> {
    let mut heard = [0; 8];
    line.set_read_timeout(Some(Duration::from_secs(2)))?;
    line.write_all(&[0]).and_then(|()| line.read_exact(&mut heard)).map(|()| u64::from_ne_bytes(heard))
}

fn answer(mut line: UnixStream) -> io::Result<()> {
    let queue = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK)?;
    loop {
        line.read_exact(&mut [0])?;
        let pending = std::iter::from_fn(|| queue.read_signal().ok()?);
        line.write_all(&pending.fold(0u64, |heard, info| heard | 1 << (info.ssi_signo - 1)).to_ne_bytes())?;
    }
}

pub(super) const REQUESTS_TO_END: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

pub(super) fn is_pending(number: i32) -> bool {
    // SAFETY: all zeros are a valid set, which `sigpending` fills and `sigismember` only reads.
    unsafe {
        let mut pending: libc::sigset_t = std::mem::zeroed();
        libc::sigpending(&mut pending);
        libc::sigismember(&pending, number) == 1
    }
}
