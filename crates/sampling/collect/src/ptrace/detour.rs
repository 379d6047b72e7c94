//! Has a thread make a system call of ours in the place of its next one, and then start on its own afresh.
//!
//! The program's call has not begun, so nothing of it needs mending. On its way back the thread also clears the
//! kernel's note of a pending signal, which an interrupt leaves behind and which would break the call.

use super::registers::{Registers, read_memory, write_memory};
use super::request::{Call, Tid};

/// Both do nothing by default. The first is the usual choice for a signal that may be spurious. Go sends it to its
/// threads, where ours could merge with one of its own, so a program that catches it gets the second.
pub(super) const TIMER_SIGNALS: [i32; 2] = [libc::SIGURG, libc::SIGWINCH];
/// Our timers' signals carry this value.
pub(super) const TIMER_MARK: u64 = u64::from_be_bytes(*b"stallsco");
/// The calling thread's time in user mode. A timer on it can expire only in a clock tick that interrupted user code,
/// so its signal never finds a system call to break.
const USER_TIME_CLOCK: i64 = -3;
/// The size of a `sigevent`. It lies in the red zone, and what was there is put back.
const SCRATCH_BYTES: usize = 64;
/// The calls that an errand may make.
pub(super) const NUMBERS: [i64; 4] =
    [libc::SYS_getpid, libc::SYS_timer_create, libc::SYS_timer_settime, libc::SYS_timer_delete];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Errand {
    Nothing,
    CreateTimer {
        signal: i32,
    },
    /// The timer fires once, so at most one signal is left over whatever happens next.
    StartTimer {
        id: i32,
        after_ns: u64,
    },
    DeleteTimer(i32),
}

pub(super) struct Detour {
    pub errand: Errand,
    at_entry: Registers,
    scratch: Vec<u8>,
}

impl Detour {
    /// The thread must be stopped at the entry of `call`. None means that it is unchanged.
    pub fn begin(tid: Tid, call: &Call, errand: Errand) -> Option<Self> {
        const GETPID_OF_32_BITS: i64 = 20;
        let at_entry = Registers::read(tid)?;
        let place = scratch_of(&at_entry);
        let (number, arguments, words) = match errand {
            Errand::Nothing => (if call.is_native { libc::SYS_getpid } else { GETPID_OF_32_BITS }, [0; 4], None),
            Errand::CreateTimer { signal } => {
                let how = signal as u64 | (libc::SIGEV_THREAD_ID as u64) << 32;
                let event = [TIMER_MARK, how, own_id(tid)?, 0];
                (libc::SYS_timer_create, [USER_TIME_CLOCK as u64, place, place, 0], Some(event))
            }
            Errand::StartTimer { id, after_ns } => {
                (libc::SYS_timer_settime, [id as u64, 0, place, 0], Some([0, 0, 0, after_ns]))
            }
            Errand::DeleteTimer(id) => (libc::SYS_timer_delete, [id as u64, 0, 0, 0], None),
        };
        let mut scratch = Vec::new();
        if let Some(words) = words {
            scratch = read_memory(tid, place, SCRATCH_BYTES);
            // Writing back what is there shows that all of it can be written.
            write_memory(tid, place, &scratch).filter(|()| scratch.len() == SCRATCH_BYTES)?;
            write_memory(tid, place, &words.map(u64::to_ne_bytes).concat())?;
        }
        at_entry.call_instead(tid, number, arguments).map(|()| Self { errand, at_entry, scratch })
    }

    /// The thread must be stopped at the exit of our call. Returns the ID that `CreateTimer` left.
    pub fn end(self, tid: Tid) -> Option<i32> {
        self.at_entry.rewound().write(tid);
        let place = Some(scratch_of(&self.at_entry)).filter(|_| !self.scratch.is_empty())?;
        let id = matches!(self.errand, Errand::CreateTimer { .. }).then(|| read_memory(tid, place, size_of::<i32>()));
        write_memory(tid, place, &self.scratch);
        id?.try_into().ok().map(i32::from_ne_bytes)
    }
}

fn scratch_of(registers: &Registers) -> u64 {
    registers.stack_pointer().wrapping_sub(SCRATCH_BYTES as u64)
}

/// In a PID namespace of its own, a thread has another ID than we see.
fn own_id(tid: Tid) -> Option<u64> {
    let status = std::fs::read(format!("/proc/{}/status", tid.0)).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last()?.parse().ok())
}
