//! Moves time that was divided as waits and queueing to the runtime that caused it.

use stallscope_evidence::Recording;
use stallscope_runtimes::runtime_of;

use super::Ledger;
use super::moment::{Moment, Part};
use crate::charge::Charge;
use crate::order::grouped;
use crate::places::{self, Origin};
use crate::roles::{Duty, Role, Roles};
use crate::sorting::heaviest;
use crate::{Cause, Class, Detail, Policy};

pub(super) fn blame(recording: &Recording, roles: &Roles, moments: &[Moment], ledger: &mut Ledger, policy: &Policy) {
    let role = |charge: &Charge| charge.site.map(|site| roles.at(site.stack)).unwrap_or_default();
    blame_collector_for_queueing(moments, ledger);
    // Where a collector is at work, handing out its memory has the same cures.
    let handing_out = ledger.entries.iter().filter(|(charge, _)| role(charge).duty == Some(Duty::CollectedAllocation));
    let is_collected =
        ledger.share_of(Cause::Gc) > policy.large_share * handing_out.map(|(_, share)| share).sum::<f64>();
    // Looks seldom catch such brief waits, so those without a stack are taken to be as most that have one.
    let at_locks =
        ledger.entries.iter().filter(|(charge, _)| charge.class.cause == Cause::Locks && charge.site.is_some());
    let is_seen_at_global_lock =
        heaviest(at_locks.map(|(charge, share)| (role(charge).global_lock, *share))) == Some(true);
    let takes_turns = shares_an_interpreter(recording, moments, policy);
    let class_of = |charge: &Charge| match (role(charge), charge.class.cause) {
        // Sleeping inside MPI, or leaving other threads idle meanwhile, is communication too.
        (Role { mpi: true, .. }, _) => Some(Class::from(Cause::Communication)),
        (Role { duty: Some(Duty::Allocation), .. }, Cause::Locks) => Some(Cause::Allocator.into()),
        (Role { duty: Some(Duty::CollectedAllocation), .. }, Cause::Allocator) if is_collected => {
            Some(Cause::Gc.into())
        }
        (Role { global_lock: true, .. }, Cause::Locks) => Some(Class::INTERPRETER_LOCK),
        (_, Cause::Locks) if charge.site.is_none() && is_seen_at_global_lock => Some(Class::INTERPRETER_LOCK),
        (_, Cause::Locks | Cause::Imbalance) if takes_turns => Some(Class::INTERPRETER_LOCK),
        _ => None,
    };
    for (charge, share) in Vec::from_iter(ledger.entries.extract_if(.., |charge, _| class_of(charge).is_some())) {
        let class = class_of(&charge).unwrap_or(charge.class);
        let process = charge.process.filter(|_| class.cause != Cause::Communication);
        ledger.add(share, Charge { class, clue: None, sure: true, process, ..charge });
    }
    place_collections(recording, ledger);
}

/// Whether the run is mostly of one process's threads, which each do a good part of it under a hidden global lock, and by turns
/// keep one CPU busy.
fn shares_an_interpreter(recording: &Recording, moments: &[Moment], policy: &Policy) -> bool {
    let has_lock = Vec::from_iter(
        recording.modules.iter().map(|it| runtime_of(&it.path).is_some_and(|it| it.has_hidden_global_lock)),
    );
    let inside = recording
        .samples
        .iter()
        .filter(|it| recording.frames_of(it.stack).next().is_some_and(|leaf| has_lock[leaf.module.index()]));
    let processes = grouped(inside.map(|it| (recording.threads[it.thread.index()].pid, it.thread)));
    let running = |moment: &Moment| moment.parts.iter().map(|part| part.running).sum::<f64>();
    let side_by_side = moments.iter().filter(|it| running(it) > policy.one_thread);
    (side_by_side.count() as f64) < policy.notable_share * moments.len() as f64
        && moments.iter().map(running).sum::<f64>() > policy.sure_part * moments.len() as f64
        && processes.into_values().any(|threads| {
            let all = threads.len() as f64;
            let busiest =
                grouped(threads.into_iter().map(|it| (it, ()))).into_values().map(|it| it.len()).max().unwrap_or(0);
            all > policy.mostly * recording.samples.len() as f64 && (busiest as f64) < (1.0 - policy.large_share) * all
        })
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
