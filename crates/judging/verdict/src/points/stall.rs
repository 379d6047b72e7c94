//! Finds the instruction that held the core up.
//!
//! An interrupt is taken once the oldest unfinished instruction retires, so a sample lands after
//! it: right after, or past a compare and a branch that retire with it.

use stallscope_disasm::{Access, Cycle, Flow, Function, Instruction, Kind, Motion, Snapshot};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stall {
    /// The instruction's index in its routine.
    pub site: usize,
    /// Its address in its module.
    pub instruction: u64,
    pub kind: Kind,
    pub access: Option<Access>,
    /// Whether it writes, or loads what is then written back.
    pub updates: bool,
    pub address: Option<u64>,
    /// Its address, or failing that another in the same data.
    pub vicinity: Option<u64>,
    /// The code just before it stores this many bytes, which are only a part of what it loads.
    pub partial_store: Option<u16>,
    /// Its address moves so on the sample's own way round its loop.
    pub motion: Option<Motion>,
}

pub(super) fn can_stall(instruction: &Instruction) -> bool {
    instruction.access.is_some() || matches!(instruction.kind, Kind::Divide | Kind::Fence)
}

/// `next` is the instruction that a sample landed on, and `skid` is the core model's.
pub fn culprit(function: &Function, cycle: Option<&Cycle>, next: usize, skid: usize) -> Option<usize> {
    let at = |index: usize| &function.instructions[index];
    if at(next).kind == Kind::Repeat {
        return Some(next);
    }
    let before = |index: usize| {
        let mut all = function.predecessors(index);
        match (all.next(), all.next()) {
            (only, None) => only,
            _ => function.predecessors(index).find(|earlier| cycle.is_some_and(|cycle| cycle.path.contains(earlier))),
        }
    };
    let (mut current, mut skipped) = (next, 0);
    while let Some(earlier) = before(current).filter(|&earlier| !at(earlier).is_call()) {
        if can_stall(at(earlier)) {
            return Some(earlier);
        }
        let is_quick = matches!(at(earlier).kind, Kind::Plain | Kind::Nop | Kind::Compare);
        let fuses = skipped == skid && at(earlier).kind == Kind::Compare && matches!(at(current).flow, Flow::Branch(_));
        if !is_quick || skipped >= skid && !fuses {
            break;
        }
        (current, skipped) = (earlier, skipped + 1);
    }
    // A store that finds the store buffer full has not started yet.
    at(next).access.is_some_and(|access| access.stores).then_some(next)
}

impl Stall {
    pub(super) fn at(function: &Function, cycle: Option<&Cycle>, site: usize, snapshot: &Snapshot) -> Self {
        let Instruction { address: instruction, kind, access, .. } = function.instructions[site];
        let address =
            if site == snapshot.next { snapshot.address_next(function) } else { snapshot.address_used(function, site) };
        let next_time = || {
            let ahead = snapshot.addresses_ahead(function, cycle.filter(|_| access.is_some())?, 1);
            ahead.into_iter().find(|(index, _)| *index == site).map(|(_, address)| address)
        };
        let vicinity = address.or_else(next_time).or_else(|| snapshot.pointer_loaded(function, site));
        let (updates, partial_store) = (function.updates(site), function.partial_store_before(site));
        Self {
            site,
            instruction,
            kind,
            access,
            updates,
            address,
            vicinity,
            partial_store,
            motion: cycle.and_then(|cycle| cycle.motion_of(site)),
        }
    }
}
