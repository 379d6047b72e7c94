//! Withholds a cause where a file of samples lacks what would show it.
//!
//! A live run always has registers, code and counts of faults. Without them, what is left over
//! cannot be called computation, nor time in the kernel a system call.

use stallscope_evidence::{Context, Source};

use super::claims::Claims;
use crate::charge::Charge;
use crate::{Cause, Clue, Detail};

pub(super) fn withhold(claims: &mut Claims, charges: &mut [Charge]) {
    let points = claims.points;
    if !matches!(points.recording.run.source, Source::File(_)) {
        return;
    }
    let faults = claims.clue(Clue::EntersKernel);
    let in_kernel = claims.clue(Clue::InKernel);
    let unread = claims.clue(Clue::UnreadCode);
    let no_address = claims.clue(Clue::NoAddress);
    for (charge, point) in charges.iter_mut().zip(&points.all) {
        let is_guessed = charge.class.cause.is_read_from_code()
            && charge.class.detail != Some(Detail::Exceptions)
            && !charge.clue.is_some_and(|clue| claims.clues[clue].is_measured());
        let accesses = point.stall.is_some_and(|stall| stall.access.is_some());
        let (cause, clue) = match point.sample.context {
            Context::Kernel if charge.class.cause != Cause::Syscalls || point.syscall.is_some() => continue,
            Context::Kernel if point.position.is_some() => (Cause::PageFaults, faults),
            Context::Kernel => (Cause::Inconclusive, in_kernel),
            Context::User if is_guessed && point.position.is_none() => (Cause::Inconclusive, unread),
            Context::User if is_guessed && accesses && point.sample.registers.is_empty() => {
                (Cause::Inconclusive, no_address)
            }
            Context::User => continue,
        };
        *charge = Charge { class: cause.into(), clue, sure: false, ..*charge };
    }
}
