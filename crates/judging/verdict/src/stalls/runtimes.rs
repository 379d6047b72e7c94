//! Samples in what a runtime does for the program: allocating, collecting, unwinding, scheduling and interpreting.

use stallscope_runtimes::RUNTIMES;

use super::claims::Claims;
use crate::points::{Point, Points};
use crate::roles::{Duty, Roles};
use crate::{Cause, Class, Clue, Detail};

/// It goes after the kernel's claims, since page faults have cures of their own. It takes the others over.
pub(super) fn charge_duties(claims: &mut Claims) {
    let Claims { points, roles, .. } = *claims;
    for (index, point) in points.all.iter().enumerate() {
        let (role, earlier) = (roles.at(point.sample.stack), claims.charges[index].map(|charge| charge.class.cause));
        let class: Class = match role.duty {
            _ if matches!(earlier, Some(Cause::PageFaults | Cause::Communication)) => continue,
            _ if is_in_background(points, roles, point) => Cause::Gc.into(),
            Some(Duty::Collection | Duty::Pause) => Cause::Gc.into(),
            Some(Duty::LikelyCollection) if earlier.is_none() => Cause::Gc.into(),
            Some(Duty::Allocation | Duty::CollectedAllocation) => Cause::Allocator.into(),
            Some(Duty::Exceptions) => Detail::Exceptions.into(),
            Some(Duty::DeviceWait) => Detail::Device.into(),
            _ if role.device && earlier == Some(Cause::Imbalance) => Detail::Device.into(),
            _ => continue,
        };
        claims.charge(index, class, None, role.duty != Some(Duty::LikelyCollection));
    }
}

/// Whether it is of a collector that runs beside the program.
pub(super) fn is_in_background(points: &Points, roles: &Roles, point: &Point) -> bool {
    let name = &points.recording.threads[point.sample.thread.index()].name;
    roles.at(point.sample.stack).duty == Some(Duty::BackgroundCollection)
        || RUNTIMES.iter().flat_map(|runtime| runtime.collector_threads).any(|prefix| name.starts_with(prefix))
}

/// Tasks that meet at a channel or a lock pay for it there, and again in the scheduler, whose stack does not say where.
pub(super) fn charge_handovers(claims: &mut Claims) {
    let Claims { points, roles, policy, .. } = *claims;
    let role = |index: usize| roles.at(points.all[index].sample.stack);
    let (passes, takes) = (claims.clue(Clue::UsesChannel), claims.clue(Clue::SleepsOnLock));
    let is_meeting = |&index: &usize| {
        let role = role(index);
        role.task && (role.channel || role.lock && (role.duty.is_some() || !claims.is_open(index)))
    };
    let meeting = Vec::from_iter(
        (0..points.all.len())
            .filter(|&index| role(index).duty.is_none_or(|it| it == Duty::Scheduling))
            .filter(is_meeting),
    );
    let charges = Vec::from_iter(
        meeting.iter().map(|&it| claims.charge(it, Cause::Locks, if role(it).channel { passes } else { takes }, true)),
    );
    let scheduling = (0..points.all.len()).filter(|&index| role(index).duty == Some(Duty::Scheduling));
    let scheduling = Vec::from_iter(scheduling.filter(|index| meeting.binary_search(index).is_err()));
    if charges.len() as f64 > policy.notable_share * scheduling.len() as f64 {
        for index in scheduling {
            let nearest = meeting.partition_point(|&it| it < index).min(meeting.len() - 1);
            claims.charges[index] = Some(charges[nearest]);
        }
    }
}

/// An interpreter's branches and loops are not the script's, so only its misses and its sharing go before this.
pub(super) fn charge_interpreting(claims: &mut Claims) {
    let Claims { points, roles, .. } = *claims;
    for (index, point) in points.all.iter().enumerate() {
        if claims.is_open(index) && roles.at(point.sample.stack).in_interpreter {
            claims.charge(index, Detail::Interpreter, None, !claims.in_doubt[index]);
        }
    }
}
