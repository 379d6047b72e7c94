//! What the compiler made of some code: whether it optimized it, and whether a loop uses vectors or could.

use crate::instruction::{FIRST_VECTOR, Flow, Instruction, Kind, Operator, RegisterSet};
use crate::{Cycle, Function, Motion};

/// A store this many instructions back may still be on its way to the cache.
const RECENT_STORE: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    /// It takes one element of this size at a time, though no iteration needs another's result.
    Unused {
        element_bytes: u16,
    },
    Used {
        bytes: u16,
    },
}

impl Function {
    /// Returns the part of its instructions that use a slot of the frame.
    pub fn stack_share(&self) -> f64 {
        (0..self.instructions.len()).filter(|&index| self.is_on_stack(index)).count() as f64
            / self.instructions.len().max(1) as f64
    }

    /// Whether it loads a slot that it has just stored, while the register still has the value. No optimizer leaves that.
    pub fn reloads_needlessly(&self) -> bool {
        (0..self.instructions.len()).filter(|&load| self.is_on_stack(load)).any(|load| {
            let Some((store, 0)) = self.store_under(load) else { return false };
            let (stored, since) = (self.instructions[store].reads, &self.instructions[store..load]);
            let is_whole = self.instructions[store].access.map(|it| (it.size, it.loads))
                == self.instructions[load].access.map(|it| (it.size, false));
            is_whole && stored.0 != 0 && since.iter().all(|it| it.writes.0 & stored.0 == 0)
        })
    }

    /// Returns the size of a recent store that holds only a part of what the load at `site` wants, which must then wait for it.
    pub fn partial_store_before(&self, site: usize) -> Option<u16> {
        let (store, offset) = self.store_under(site)?;
        let (stored, loaded) =
            (self.instructions[store].access?.size, self.instructions[site].access.filter(|it| !it.is_pair)?.size);
        (offset < 0 || offset + i64::from(loaded) > i64::from(stored)).then_some(stored)
    }

    /// Returns the latest store in straight code that overlaps a load, and how far into it the load starts.
    fn store_under(&self, load: usize) -> Option<(usize, i64)> {
        let wanted = self.instructions[load].access.filter(|access| access.loads)?;
        let moves = |it: &Instruction| {
            it.is_call() || self.instructions[load].address_registers().any(|own| it.writes.contains(own))
        };
        let before = std::iter::successors(self.fallen_from(load), |&index| self.fallen_from(index));
        before.take(RECENT_STORE).take_while(|&index| !moves(&self.instructions[index])).find_map(|index| {
            let store = self.instructions[index].access.filter(|access| access.stores)?;
            let offset = wanted.distance_from(&store)?;
            (offset < store.size.into() && offset > -i64::from(wanted.size)).then_some((index, offset))
        })
    }

    /// It says nothing of a loop that calls, chooses, jumps about or carries a value, since that may have no other way.
    pub fn vectors_in(&self, cycle: &Cycle) -> Option<Vectors> {
        let body = Vec::from_iter(cycle.path.iter().map(|&index| &self.instructions[index]));
        let moving = Vec::from_iter(cycle.accesses.iter().filter(|(_, motion)| *motion != Motion::Fixed));
        let size = |site: usize| self.instructions[site].access.map_or(0, |access| access.size);
        let widest = moving
            .iter()
            .map(|(site, _)| size(*site) >> u8::from(self.instructions[*site].access.is_some_and(|it| it.is_pair)))
            .max()
            .filter(|_| body.iter().all(|it| !it.is_call() && !it.is_atomic()))?;
        // An unrolled loop has several accesses to each array, which together leave no gap.
        let is_dense = |&&(site, motion): &&(usize, Motion)| {
            let Motion::Stride(step) = motion else { return false };
            let alike = moving.iter().filter(|(other, _)| {
                self.instructions[*other]
                    .access
                    .zip(self.instructions[site].access)
                    .is_some_and(|(a, b)| a.stores == b.stores && a.distance_from(&b).is_some())
            });
            step.unsigned_abs() <= alike.count() as u64 * u64::from(size(site))
        };
        if widest >= 16 {
            // Vectors that hold one record each, such as a complex number, gain nothing from a wider register.
            let is_over_iterations = moving.iter().all(is_dense) && body.iter().all(|it| !it.mixes_lanes);
            let uses_vector_registers = body.iter().any(|it| (it.reads.0 | it.writes.0) >> FIRST_VECTOR != 0);
            return (uses_vector_registers && is_over_iterations).then_some(Vectors::Used { bytes: widest });
        }
        let has_floats = body.iter().any(|it| it.flops > 0);
        // Other work in vector registers may be on several small integers at once.
        let only_moves = |it: &&Instruction| (it.reads.0 | it.writes.0) >> FIRST_VECTOR == 0 || it.access.is_some();
        let has_wide_products = widest > 4 && body.iter().any(|it| it.kind == Kind::Multiply);
        let suits = if has_floats {
            body.iter().all(|it| it.flops <= 2)
        } else {
            body.iter().all(only_moves) && !has_wide_products
        };
        let is_fixed_store = |&(site, motion): &(usize, Motion)| {
            motion == Motion::Fixed && self.instructions[site].access.is_some_and(|it| it.stores)
        };
        let is_plain = |it: &&Instruction| it.kind != Kind::Repeat && (it.kind != Kind::Divide || it.flops > 0);
        (suits
            && moving.iter().all(is_dense)
            && !cycle.accesses.iter().any(is_fixed_store)
            && body.iter().all(is_plain)
            && is_straight(&body)
            && !cycle.counters.is_empty()
            && !carries_value(&body, cycle))
        .then_some(Vectors::Unused { element_bytes: widest })
    }
}

/// Whether it has one branch, and no data has a say in that.
fn is_straight(body: &[&Instruction]) -> bool {
    let mut loaded = 0;
    for instruction in body.iter().chain(body) {
        let is_data = instruction.access.is_some_and(|access| access.loads) || instruction.reads.0 & loaded != 0;
        loaded = if is_data { loaded | instruction.writes.0 } else { loaded & !instruction.writes.0 };
        let decides = instruction.kind == Kind::Compare || matches!(instruction.flow, Flow::Branch(_));
        if decides && is_data {
            return false;
        }
    }
    body.iter().filter(|it| matches!(it.flow, Flow::Branch(_) | Flow::IndirectJump)).count() == 1
}

/// Counters and sums of integers do not count, since each lane can keep its own.
fn carries_value(body: &[&Instruction], cycle: &Cycle) -> bool {
    let (mut written, mut inherited) = (0, 0);
    for instruction in body {
        inherited |= instruction.reads.0 & !written;
        written |= instruction.writes.0;
    }
    RegisterSet(inherited & written).iter().any(|register| {
        let adds = |it: &&&Instruction| {
            it.writes.contains(register)
                && it.effect.is_some_and(|it| it.operator == Operator::Add && it.left.register() == Some(register))
        };
        let mut users = body.iter().filter(|it| it.reads.contains(register) || it.writes.contains(register));
        !cycle.counters.iter().any(|&(counter, _)| counter == register.into()) && !users.all(|it| adds(&it))
    })
}
