//! The addresses that the instructions around a sample use.

use stallscope_disasm::{Function, Motion, Snapshot};

/// A sample lands at most this many instructions after the access that held it up.
const SKID: usize = 4;
const MOST_IN_LOOP: usize = 48;

#[derive(Clone, Copy)]
pub(crate) struct Use {
    pub instruction: u64,
    pub address: u64,
    /// This is the register to which the instruction adds the rest of its address.
    pub base: Option<u64>,
    pub size: u16,
    /// It is None outside a loop.
    pub motion: Option<Motion>,
}

fn just_before(function: &Function, next: usize) -> impl Iterator<Item = usize> {
    let before = std::iter::successors(Some(next), |&it| {
        function.fallen_from(it).filter(|&it| !function.instructions[it].is_call())
    });
    before.skip(1).take(SKID).filter(|&it| function.instructions[it].access.is_some())
}

/// Returns the address of the access that a sample at `next` most likely waited for, unless that goes to its own frame.
pub(crate) fn awaited(function: &Function, next: usize) -> Option<u64> {
    let own = function.instructions[next].access.map(|_| next);
    let at_top = || function.jump_sources(next).iter().find_map(|&source| just_before(function, source).next());
    let site = just_before(function, next).chain(own).chain(at_top()).find(|&site| !function.is_on_stack(site))?;
    Some(function.instructions[site].address)
}

/// Returns the accesses of the sampled loop or just before the sample, and the instruction of the last before it.
pub(crate) fn around(function: &Function, snapshot: Snapshot) -> (Vec<Use>, Option<u64>) {
    let (next, cycle) = (snapshot.next, function.cycle_through(snapshot.next));
    let before = Vec::from_iter(just_before(function, next));
    let ahead = cycle.as_ref().map(|cycle| snapshot.addresses_ahead(function, cycle, 1)).unwrap_or_default();
    let later = |site| ahead.iter().find(|(other, _)| *other == site).map(|(_, address)| *address);
    // Where the index is lost, the start of the array says which it is.
    let past = before.iter().filter_map(|&site| {
        Some((
            site,
            snapshot
                .address_used(function, site)
                .or_else(|| later(site))
                .or_else(|| snapshot.address_without_index(function, site))?,
        ))
    });
    let mut all = Vec::from_iter(past.chain(snapshot.address_next(function).map(|address| (next, address))));
    let moving = ahead.iter().filter(|(site, _)| !function.is_on_stack(*site));
    all.extend(Vec::from_iter(
        moving.filter(|(site, _)| all.iter().all(|(other, _)| other != site)).take(MOST_IN_LOOP),
    ));
    let uses = all.into_iter().map(|(site, address)| Use {
        instruction: function.instructions[site].address,
        address,
        base: snapshot.base_of(function, site),
        size: function.instructions[site].access.map_or(0, |access| access.size),
        motion: cycle.as_ref().and_then(|cycle| cycle.motion_of(site)),
    });
    (uses.collect(), before.first().map(|&site| function.instructions[site].address))
}
