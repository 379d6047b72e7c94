//! One iteration of a loop: how its addresses move.

use std::collections::VecDeque;

use foldhash::{HashMap, HashMapExt};

use crate::Function;
use crate::function::MOST_VISITS;
use crate::instruction::{Effect, Instruction, Operand, Operator};

/// How a value changes from one iteration to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Fixed,
    Stride(i64),
    /// By a stride that is only known at run time, as down a column of a matrix.
    Regular,
    Irregular,
}

#[derive(Clone, Debug)]
pub struct Cycle {
    /// Instructions in the order they run, from the lowest address.
    pub path: Vec<usize>,
    /// Each instruction that accesses memory, and how its address moves.
    pub accesses: Vec<(usize, Motion)>,
    /// General registers that go up or down by a constant, with that step.
    pub counters: Vec<(usize, i64)>,
}

impl Function {
    /// The shortest way from an instruction back to itself: one iteration of its innermost loop.
    pub fn cycle_through(&self, index: usize) -> Option<Cycle> {
        let mut reached_from = HashMap::new();
        let mut frontier = VecDeque::from([index]);
        while let Some(current) = frontier.pop_front().filter(|_| reached_from.len() < MOST_VISITS) {
            for next in self.successors(current) {
                if next == index {
                    let mut path: Vec<usize> =
                        std::iter::successors(Some(current), |at| reached_from.get(at).copied()).collect();
                    path.reverse();
                    return Some(Cycle::new(self, path));
                }
                reached_from.entry(next).or_insert_with(|| {
                    frontier.push_back(next);
                    current
                });
            }
        }
        None
    }
}

impl Cycle {
    pub(crate) fn new(function: &Function, mut path: Vec<usize>) -> Self {
        let lowest = (0..path.len()).min_by_key(|&position| path[position]).unwrap_or_default();
        path.rotate_left(lowest);
        let body: Vec<&Instruction> = path.iter().map(|&index| &function.instructions[index]).collect();

        let inductions = inductions(&body);
        let stores: Vec<_> = body.iter().filter_map(|it| it.access).filter(|it| it.stores).map(|it| it.terms).collect();
        let counters = inductions.iter().enumerate().filter_map(|(register, motion)| match motion {
            Motion::Stride(step) if register != function.arch.stack_pointer() => Some((register, *step)),
            _ => None,
        });
        // The second pass sees values that the end of one iteration leaves for the next.
        let mut motions = inductions;
        let mut accesses = Vec::new();
        for _ in 0..2 {
            accesses.clear();
            for (&index, instruction) in path.iter().zip(&body) {
                accesses.extend(advance(&mut motions, &inductions, instruction, &stores).map(|motion| (index, motion)));
            }
        }
        Self { accesses, counters: counters.collect(), path }
    }

    pub fn motion_of(&self, site: usize) -> Option<Motion> {
        self.accesses.iter().find(|(index, _)| *index == site).map(|(_, motion)| *motion)
    }
}

impl Motion {
    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Irregular, _) | (_, Self::Irregular) => Self::Irregular,
            (Self::Fixed, other) | (other, Self::Fixed) => other,
            (Self::Stride(a), Self::Stride(b)) => Self::Stride(1).times(a.wrapping_add(b)),
            _ => Self::Regular,
        }
    }

    fn times(self, factor: i64) -> Self {
        match self {
            Self::Stride(step) if step.wrapping_mul(factor) == 0 => Self::Fixed,
            Self::Stride(step) => Self::Stride(step.wrapping_mul(factor)),
            other => other,
        }
    }
}

/// The motion of each register that the loop changes only by adding to it.
fn inductions(body: &[&Instruction]) -> [Motion; 64] {
    let mut is_written = [false; 64];
    body.iter().flat_map(|it| it.writes.iter()).for_each(|register| is_written[usize::from(register)] = true);
    let step = |operand: Operand| match operand {
        Operand::Constant(step) => Motion::Stride(1).times(step),
        Operand::Register { number, .. } if !is_written[usize::from(number)] => Motion::Regular,
        _ => Motion::Irregular,
    };
    let mut motions = [Motion::Fixed; 64];
    for instruction in body {
        for register in instruction.writes.iter() {
            let in_place = instruction.effect.filter(|e| e.target == register && e.left.register() == Some(register));
            let total = &mut motions[usize::from(register)];
            *total = total.plus(match in_place {
                Some(Effect { operator: Operator::Add, right, addend, .. }) => step(right).plus(step(addend)),
                Some(Effect { operator: Operator::Subtract, right, .. }) => step(right).times(-1),
                _ => Motion::Irregular,
            });
        }
    }
    motions
}

/// Carries the registers' motions over one instruction, and returns that of its address.
fn advance(
    motions: &mut [Motion; 64],
    inductions: &[Motion; 64],
    instruction: &Instruction,
    stores: &[Option<[Operand; 3]>],
) -> Option<Motion> {
    let of = |operand: Operand| match operand {
        Operand::Register { number, shift: shift @ 0.., .. } => motions[usize::from(number)].times(1 << (shift & 63)),
        Operand::Register { number, .. } if motions[usize::from(number)] != Motion::Fixed => Motion::Irregular,
        _ => Motion::Fixed,
    };
    let address = instruction.access.map(|access| {
        access.terms.map_or(Motion::Irregular, |terms| terms.into_iter().map(of).fold(Motion::Fixed, Motion::plus))
    });
    let computed = instruction.effect.map(|effect| {
        let (left, right) = (of(effect.left), of(effect.right));
        let result = match (effect.operator, effect.right) {
            (Operator::Either, _) => Motion::Irregular,
            (Operator::Add, _) => left.plus(right),
            (Operator::Subtract, _) => left.plus(right.times(-1)),
            (Operator::Multiply, Operand::Constant(factor)) => left.times(factor),
            (Operator::ShiftLeft, Operand::Constant(count)) => left.times(1 << (count & 63)),
            _ if left == Motion::Fixed && right == Motion::Fixed => Motion::Fixed,
            (Operator::Multiply, _) if left == Motion::Fixed || right == Motion::Fixed => {
                Motion::Regular.plus(left).plus(right)
            }
            _ => Motion::Irregular,
        };
        (effect.target, result.plus(of(effect.addend)))
    });
    // Unoptimized code reloads its pointers from slots that the loop never stores to.
    let terms = instruction.access.and_then(|access| access.terms);
    let reloads = address == Some(Motion::Fixed)
        && !instruction.is_call()
        && instruction.reads.iter().all(|register| motions[usize::from(register)] == Motion::Fixed)
        && !stores.contains(&terms);
    for register in instruction.writes.iter().filter(|&register| inductions[usize::from(register)] == Motion::Irregular)
    {
        motions[usize::from(register)] = match computed {
            Some((target, motion)) if target == register => motion,
            _ if reloads => Motion::Fixed,
            _ => Motion::Irregular,
        };
    }
    address
}
