//! Busy-waiting, and the kernel's work of putting threads to sleep on locks.

use std::collections::HashSet;

use stallscope_disasm::Spin;
use stallscope_evidence::{Context, Frame};

use super::claims::Claims;
use super::kernel::Call;
use crate::points::{Point, Points};
use crate::{Cause, Clue};

/// A longer loop that yields may be doing work between yields.
const LONGEST_POLL: usize = 10;

pub(super) fn charge(claims: &mut Claims) {
    let Claims { points, roles, .. } = *claims;
    let spins = claims.clue(Clue::SpinsOnLock);
    let sleeps = claims.clue(Clue::SleepsOnLock);
    let waiting_code = waiting_code(points);
    for (index, point) in points.all.iter().enumerate() {
        let role = roles.at(point.sample.stack);
        let call = Call::of(points, point);
        let calls_pause = || {
            let calls = point.looped.map_or(&[][..], |looped| &points.loops[looped].calls);
            let in_runtime = role.in_openmp
                && (0..2)
                    .filter_map(|depth| function_of(points, point, depth))
                    .any(|function| waiting_code.functions.contains(&function));
            (in_runtime
                || point.looped.is_some_and(|looped| points.loops[looped].cycle.path.len() <= LONGEST_POLL)
                    && calls.len() == 1
                    && waiting_code.calls.contains(&calls[0]))
            .then_some(Spin::Flag)
        };
        let spin = point
            .spin
            .or_else(calls_pause)
            .filter(|_| point.sample.context == Context::User || point.syscall.is_none());
        match (spin, call) {
            (_, Some(Call::Yield)) | (Some(_), _) if role.lock => claims.charge(index, Cause::Locks, spins, true),
            (Some(Spin::Lock), _) if !role.barrier => claims.charge(index, Cause::Locks, spins, true),
            (_, Some(Call::Yield)) | (Some(_), _) => claims.charge(index, Cause::Imbalance, None, true),
            (None, Some(_)) if role.lock => claims.charge(index, Cause::Locks, sleeps, true),
            (None, _) => continue,
        };
    }
}

/// Code that waits by calling something that pauses or yields, as LLVM's OpenMP runtime does.
#[derive(Default)]
struct WaitingCode {
    calls: HashSet<Frame>,
    functions: HashSet<Frame>,
}

fn waiting_code(points: &Points) -> WaitingCode {
    let mut found = WaitingCode::default();
    let only_pauses =
        |point: &&Point| point.spin.is_some() && point.looped.is_none() || Call::of(points, point) == Some(Call::Yield);
    for point in points.all.iter().filter(only_pauses) {
        found.calls.extend(points.recording.frames_of(point.sample.stack).nth(1));
        found.functions.extend(function_of(points, point, 1));
    }
    found.functions.extend(
        points.all.iter().filter(|point| point.spin.is_some()).filter_map(|point| function_of(points, point, 0)),
    );
    found
}

/// The start of the function at some depth of a sample's stack, if its code was kept.
fn function_of(points: &Points, point: &Point, depth: usize) -> Option<Frame> {
    let frame = points.recording.frames_of(point.sample.stack).nth(depth)?;
    Some(Frame { address: points.recording.module(frame.module).code_at(frame.address)?.0, ..*frame })
}
