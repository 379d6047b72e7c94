//! Recognizes busy-waiting from the shape of a loop, since symbols often do not say.

use crate::instruction::{Atomic, Flow, Instruction, Kind, Operand, RegisterSet};
use crate::{Cycle, Function, Motion};

/// Runtimes check for tasks, yield and back off while they wait, so a loop with a pause may be long.
const LONGEST_PAUSING_LOOP: usize = 80;
const LONGEST_BARE_LOOP: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spin {
    /// Waits to take a lock, by an atomic exchange or with a ticket.
    Lock,
    /// Waits for another thread to change a value: a barrier or a flag.
    Flag,
}

impl Function {
    /// Whether a loop does nothing but wait for another thread.
    pub fn spin(&self, cycle: &Cycle) -> Option<Spin> {
        let body: Vec<&Instruction> = cycle.path.iter().map(|&index| &self.instructions[index]).collect();
        let pauses =
            body.len() <= LONGEST_PAUSING_LOOP && body.iter().any(|instruction| instruction.kind == Kind::Pause);
        if !pauses && !only_polls(cycle, &body) {
            return None;
        }
        Some(if self.retries_exchange(cycle) || self.awaits_ticket(cycle, &body) { Spin::Lock } else { Spin::Flag })
    }

    /// Whether the loop compares with a number that an atomic addition has just drawn.
    fn awaits_ticket(&self, cycle: &Cycle, body: &[&Instruction]) -> bool {
        let mut tickets = 0;
        for instruction in &self.instructions[cycle.path[0].saturating_sub(10)..cycle.path[0]] {
            let draws = instruction.access.is_some_and(|access| access.atomic == Some(Atomic::Arithmetic));
            let copies = instruction.reads.0 & tickets != 0
                && instruction.effect.is_some_and(|effect| effect.right == Operand::ZERO);
            tickets = if draws || copies { tickets | instruction.writes.0 } else { tickets & !instruction.writes.0 };
        }
        let kept = body.iter().fold(tickets, |kept, instruction| kept & !instruction.writes.0);
        body.iter().any(|instruction| instruction.kind == Kind::Compare && instruction.reads.0 & kept != 0)
    }

    /// Whether an exchange is in the loop or a few instructions past its exit, and failing it
    /// leads straight back.
    fn retries_exchange(&self, cycle: &Cycle) -> bool {
        let within = |steps: usize, from: &[usize]| {
            let mut reached = from.to_vec();
            for _ in 0..steps {
                let onward = reached.iter().filter(|&&index| !self.instructions[index].is_call());
                reached = onward.flat_map(|&index| self.successors(index)).chain(reached.iter().copied()).collect();
                reached.sort_unstable();
                reached.dedup();
            }
            reached
        };
        within(8, &cycle.path).into_iter().any(|index| {
            let atomic = self.instructions[index].access.and_then(|access| access.atomic);
            matches!(atomic, Some(Atomic::Exchange | Atomic::CompareExchange))
                && within(16, &[index]).iter().any(|onward| cycle.path.contains(onward))
        })
    }
}

/// A short loop that rereads the same addresses and carries nothing forward but a count of tries.
fn only_polls(cycle: &Cycle, body: &[&Instruction]) -> bool {
    let is_poll = |instruction: &&Instruction| {
        let access = instruction.access;
        let harmless =
            access.is_none_or(|a| !a.stores || matches!(a.atomic, Some(Atomic::Exchange | Atomic::CompareExchange)));
        harmless
            && !instruction.is_call()
            && matches!(instruction.kind, Kind::Plain | Kind::Nop | Kind::Compare | Kind::Fence)
    };
    let exits = body.iter().filter(|instruction| matches!(instruction.flow, Flow::Branch(_))).count();
    let swaps = body.iter().any(|instruction| instruction.is_atomic());
    // A counted loop needs a second exit for the value it polls; one that swaps is an update.
    let counts = !cycle.counters.is_empty();
    body.len() <= LONGEST_BARE_LOOP
        && !cycle.accesses.is_empty()
        && cycle.accesses.iter().all(|(_, motion)| *motion == Motion::Fixed)
        && body.iter().all(is_poll)
        && exits > usize::from(counts)
        && !(counts && swaps)
        && !computes(cycle, body)
}

/// Whether a result is built up across iterations, or an atomic's new value is computed from the old.
fn computes(cycle: &Cycle, body: &[&Instruction]) -> bool {
    let is_counter = |register: u8| cycle.counters.iter().any(|(counter, _)| *counter == usize::from(register));
    let accumulates = body.iter().any(|instruction| {
        let overwritten =
            |register: u8| body.iter().any(|i| i.writes.contains(register) && !i.reads.contains(register));
        let mut updated = RegisterSet(instruction.reads.0 & instruction.writes.0).iter();
        !instruction.is_atomic() && updated.any(|register| !is_counter(register) && !overwritten(register))
    });
    let calculates = |i: &&Instruction| i.effect.is_some_and(|e| i.reads.0 != 0 && (e.right != e.addend));
    accumulates || body.iter().any(|instruction| instruction.is_atomic()) && body.iter().any(calculates)
}
