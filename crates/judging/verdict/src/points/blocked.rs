//! Loads that cannot take their value from a recent store, and must wait until that is written.

use stallscope_disasm::{Function, Motion};

use super::walker::Visit;

/// A core first tells a load from earlier stores by these low bits of their addresses.
const ALIAS_BYTES: u64 = 4096;
/// So many iterations are replayed, and a load is held against so many accesses before it.
const LAPS: usize = 4;
const RECENT_ACCESSES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocked {
    /// The store has only a part of the bytes.
    BySize { stored: u16, loaded: u16 },
    /// The store is to other data, at the same place in another page.
    ByAlias,
}

/// Returns the loads of a loop that all probes found blocked.
pub(super) fn in_loop(function: &Function, visit: &Visit) -> Vec<(usize, Blocked)> {
    let found = visit.probes().map(|snapshot| {
        let accesses = snapshot.addresses_ahead(function, &visit.cycle, LAPS);
        let last_lap = accesses.len() - accesses.len() / LAPS..accesses.len();
        let mut own =
            Vec::from_iter(last_lap.filter_map(|at| Some((accesses[at].0, of_last(function, &accesses[..=at])?))));
        own.sort_unstable();
        own
    });
    found.reduce(|all, own| all.into_iter().filter(|it| own.contains(it)).collect()).unwrap_or_default()
}

/// Whether a later iteration loads what an earlier one stores, within as many as the widest vector has lanes.
pub(super) fn feeds_itself(function: &Function, visit: &Visit) -> bool {
    const MOST_LANES: usize = 32;
    visit.probes().any(|snapshot| {
        let ahead = snapshot.addresses_ahead(function, &visit.cycle, MOST_LANES);
        let moving = ahead.iter().filter(|(site, _)| visit.cycle.motion_of(*site) != Some(Motion::Fixed));
        let mut stored = std::collections::BTreeSet::new();
        moving.filter_map(|&(site, address)| Some((function.instructions[site].access?, address))).any(
            |(access, address)| {
                let is_fed = access.loads && stored.contains(&address);
                stored.extend(access.stores.then_some(address));
                is_fed
            },
        )
    })
}

fn of_last(function: &Function, accesses: &[(usize, u64)]) -> Option<Blocked> {
    let (&(site, address), earlier) = accesses.split_last()?;
    let loaded = function.instructions[site].access.filter(|access| access.loads && !access.is_pair)?.size;
    let (distance, stored) = earlier.iter().rev().take(RECENT_ACCESSES).find_map(|&(other, start)| {
        let stored = function.instructions[other].access.filter(|access| access.stores)?.size;
        let past_start = address.wrapping_add(loaded.into()).wrapping_sub(start).wrapping_sub(1);
        (past_start % ALIAS_BYTES + 1 < u64::from(stored) + u64::from(loaded))
            .then_some((address.wrapping_sub(start) as i64, stored))
    })?;
    match distance {
        _ if distance.unsigned_abs() > ALIAS_BYTES / 2 => Some(Blocked::ByAlias),
        _ if distance < 0 || distance + i64::from(loaded) > stored.into() => Some(Blocked::BySize { stored, loaded }),
        _ => None,
    }
}
