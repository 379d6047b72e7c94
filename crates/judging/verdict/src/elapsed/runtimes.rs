//! Moves time that was divided as waits and queueing to the runtime that caused it.

use stallscope_evidence::Recording;

use super::Ledger;
use super::moment::{Moment, Part};
use crate::charge::Charge;
use crate::places::{self, Origin};
use crate::roles::{Duty, Role, Roles};
use crate::{Cause, Class, Detail, Policy};

pub(super) fn blame(recording: &Recording, roles: &Roles, moments: &[Moment], ledger: &mut Ledger, policy: &Policy) {
    let role = |charge: &Charge| charge.site.map(|site| roles.at(site.stack)).unwrap_or_default();
    blame_collector_for_queueing(moments, ledger);
    // Where a collector is at work, handing out its memory has the same cures.
    let handing_out = ledger.entries.iter().filter(|(charge, _)| role(charge).duty == Some(Duty::CollectedAllocation));
    let is_collected =
        ledger.share_of(Cause::Gc) > policy.large_share * handing_out.map(|(_, share)| share).sum::<f64>();
    let class_of = |charge: &Charge| match (role(charge), charge.class.cause) {
        // Sleeping inside MPI, or leaving other threads idle meanwhile, is communication too.
        (Role { mpi: true, .. }, _) => Some(Class::from(Cause::Communication)),
        (Role { duty: Some(Duty::Allocation), .. }, Cause::Locks) => Some(Cause::Allocator.into()),
        (Role { duty: Some(Duty::CollectedAllocation), .. }, Cause::Allocator) if is_collected => {
            Some(Cause::Gc.into())
        }
        (Role { global_lock: true, .. }, Cause::Locks) => Some(Class::INTERPRETER_LOCK),
        _ => None,
    };
    for (charge, share) in Vec::from_iter(ledger.entries.extract_if(.., |charge, _| class_of(charge).is_some())) {
        let class = class_of(&charge).unwrap_or(charge.class);
        let process = charge.process.filter(|_| class.cause != Cause::Communication);
        ledger.add(share, Charge { class, clue: None, sure: true, process, ..charge });
    }
    place_collections(recording, ledger);
}

/// The threads that queue in a moment would have had the CPUs that a collector used in it.
fn blame_collector_for_queueing(moments: &[Moment], ledger: &mut Ledger) {
    let (mut queued, mut taken) = (0.0, 0.0);
    for moment in moments {
        let sum = |amount: fn(&Part) -> f64| moment.parts.iter().map(amount).sum::<f64>() * moment.length_ns;
        let own = sum(|part| if part.collecting.is_empty() || part.running > 0.0 { part.queued } else { 0.0 });
        (queued, taken) = (queued + own, taken + own.min(sum(Part::collected)));
    }
    let queueing =
        ledger.entries.iter_mut().filter(|(it, _)| it.class.detail == Some(Detail::Oversubscribed) && taken > 0.0);
    let moved = queueing.map(|(_, share)| {
        let part = *share * taken / queued;
        *share -= part;
        part
    });
    let moved = moved.sum();
    ledger.add(moved, Charge::unplaced(Cause::Gc));
}

/// A collector's own stacks name nothing that the user can change. Its time goes to the code that was seen to allocate.
fn place_collections(recording: &Recording, ledger: &mut Ledger) {
    let is_placed = |charge: &Charge| {
        charge
            .site
            .and_then(|site| places::locate(recording, site))
            .is_some_and(|found| found.origin != Origin::Runtime)
    };
    let of_memory =
        ledger.entries.iter().filter(|(charge, _)| matches!(charge.class.cause, Cause::Gc | Cause::Allocator));
    let (placed, unplaced): (Vec<_>, Vec<_>) =
        of_memory.map(|(charge, share)| (*charge, *share)).partition(|it| is_placed(&it.0));
    let unplaced = unplaced.iter().filter(|(charge, _)| charge.class.cause == Cause::Gc && !placed.is_empty());
    let share = unplaced.filter_map(|(charge, _)| ledger.entries.remove(charge)).sum();
    ledger.spread(share, placed.iter().map(|&(charge, share)| (Charge { class: Cause::Gc.into(), ..charge }, share)));
}
