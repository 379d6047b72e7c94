//! What the tracer knows of one thread.

use stallscope_evidence::Release;

use super::allowance::Allowance;
use super::detour::Detour;
use super::request::Tid;
use super::status::{Status, bit};

pub(super) struct Thread {
    pub pid: u32,
    pub phase: Phase,
    /// Whether we have interrupted it, and not yet seen it stop.
    pub is_interrupted: bool,
    pub last_sample_ns: u64,
    /// What /proc last showed and when, if it has made no call since.
    pub status: Option<(Status, u64)>,
    pub allowance: Allowance,
    pub timer: Option<Timer>,
    /// Whether it must never get a timer, because none could be made or it would see the signal.
    pub shuns_timers: bool,
    /// Set once it is to be let go at its next safe stop.
    pub leaving: Option<Leaving>,
    /// It has been reported to wake those who sleep on these futexes.
    pub woken_addresses: Vec<u64>,
}

pub(super) enum Phase {
    /// It runs its own code, and cannot begin a system call without stopping first. Only here is it sampled by an
    /// interrupt.
    Code,
    Call(InCall),
    Detour(Box<Detour>),
    /// It runs without stopping at calls, until its timer fires or it execs.
    Timed,
    /// Job control has stopped it.
    Suspended,
}

#[derive(Default)]
pub(super) struct InCall {
    pub shield: Option<Shield>,
    /// How many rounds of samples found it at work in the kernel.
    pub samples_due: u32,
    pub is_asleep: bool,
    pub only_waits: bool,
}

/// Ignored signals that are blocked for the length of a fragile call, so that they do not wake it.
#[derive(Clone, Copy)]
pub(super) struct Shield {
    pub own_mask: u64,
    pub added: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Timer {
    pub id: i32,
    pub signal: i32,
    pub is_running: bool,
    /// How many patrols in a row found its signal blocked and pending.
    pub times_held_up: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaving {
    Because(Release),
    /// It has lost its privileges to our tracing, and gets them back by an untraced `execve` with these arguments.
    ByExec([u64; 4]),
    /// It is about to trace others, and waits until we have let go of them.
    Last,
    AtTheEnd,
}

/// A thread that is to go, but stays stopped until others have gone.
pub(super) struct Held {
    pub tid: Tid,
    pub pid: u32,
    pub since_ns: u64,
    /// Our exit is to let it go together with the rest. Otherwise it waits only for the addressees of its process.
    pub is_last: bool,
}

impl Thread {
    pub fn new(pid: u32) -> Self {
        Self {
            pid,
            phase: Phase::Code,
            is_interrupted: false,
            last_sample_ns: 0,
            status: None,
            allowance: Allowance::default(),
            timer: None,
            shuns_timers: false,
            leaving: None,
            woken_addresses: Vec::new(),
        }
    }

    /// Whether a handler of the program's would get our timer's signal if we left now.
    pub fn would_catch_timer(&self, tid: Tid) -> bool {
        let is_caught =
            |signal| Status::of(tid).is_some_and(|status| status.caught & !status.blocked & bit(signal) != 0);
        self.timer.is_some_and(|timer| timer.is_running && is_caught(timer.signal))
    }
}
