//! Works out data addresses from one sample's registers.
//!
//! The registers show the state after the access, which may have overwritten its own address. So
//! integer arithmetic is replayed, from a little before the sample or onward round the loop.

use crate::instruction::{Effect, FIRST_VECTOR, Instruction, Kind, Operand, Operator, RegisterSet};
use crate::{Cycle, Function};

const LONGEST_REPLAY: usize = 16;
const USER_SPACE: std::ops::Range<u64> = 1 << 16..1 << 48;

/// A thread as a sample found it: about to run instruction `next`.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub next: usize,
    pub registers: &'a [u64],
    /// A module's address plus this is the mapped one.
    pub bias: u64,
}

struct Values {
    registers: [Option<u64>; FIRST_VECTOR as usize],
    bias: u64,
    /// Whether a conditional move is taken not to move, as a path through branches is guessed.
    guesses: bool,
}

impl Snapshot<'_> {
    /// The address that the access at `site` used, where straight code leads from it to the sample.
    pub fn address_used(&self, function: &Function, site: usize) -> Option<u64> {
        let straight_before =
            |index: &usize| function.fallen_from(*index).filter(|_| function.jump_sources(*index).is_empty());
        let first = std::iter::successors(Some(site), straight_before).take(LONGEST_REPLAY).last()?;
        // A sample at a branch's target reached it through the branch that follows the access.
        let last = if (site..site + LONGEST_REPLAY).contains(&self.next) { self.next } else { site + 1 };
        let replayed = function.instructions.get(first..last.max(site + 1))?;

        let mut values = Values { registers: [None; _], bias: self.bias, guesses: false };
        for (index, instruction) in (first..).zip(replayed) {
            let ran_since = &function.instructions[index..last];
            let overwritten = RegisterSet(ran_since.iter().fold(0, |all, later| all | later.writes.0));
            for (register, &sampled) in self.registers.iter().enumerate() {
                if !overwritten.contains(register as u8) {
                    values.registers[register] = Some(sampled);
                }
            }
            if index == site {
                return values.address(instruction);
            }
            values.run(instruction);
        }
        None
    }

    /// Where the instruction that is about to run points. A copy in one instruction is found midway.
    pub fn address_next(&self, function: &Function) -> Option<u64> {
        self.values().address(&function.instructions[self.next])
    }

    /// The register to which the access at `site` adds the rest of its address, as the sample has it.
    pub fn base_of(&self, function: &Function, site: usize) -> Option<u64> {
        self.values().get(function.instructions[site].access?.terms?[0])
    }

    /// Where the access at `site`, which has just run, would have gone with an index of 0.
    pub fn address_without_index(&self, function: &Function, site: usize) -> Option<u64> {
        let ([base, _, displacement], values) = (function.instructions[site].access?.terms?, self.values());
        let since = function.instructions.get(site..self.next)?;
        let is_kept = base.register().is_none_or(|base| since.iter().all(|later| !later.writes.contains(base)));
        Some(values.get(base)?.wrapping_add(values.get(displacement)?)).filter(|it| is_kept && USER_SPACE.contains(it))
    }

    /// The pointer that the load at `site` has just fetched. It is not the load's own address, but
    /// in a linked structure it lies in the same memory.
    pub fn pointer_loaded(&self, function: &Function, site: usize) -> Option<u64> {
        let load = &function.instructions[site];
        let is_plain = load.reads.0 == 0 && load.access.is_some_and(|access| access.loads && access.size == 8);
        let register = load.writes.iter().next().filter(|_| is_plain && self.next == site + 1)?;
        self.registers.get(usize::from(register)).copied().filter(|value| USER_SPACE.contains(value))
    }

    /// The addresses that a loop's accesses will use in its next `laps` iterations, as far as
    /// registers alone tell. In a chain of pointers that is the next link.
    pub fn addresses_ahead(&self, function: &Function, cycle: &Cycle, laps: usize) -> Vec<(usize, u64)> {
        let Some(position) = cycle.path.iter().position(|&index| index == self.next) else { return Vec::new() };
        let mut values = self.values();
        let onward = cycle.path.iter().cycle().skip(position).take(laps * cycle.path.len());
        let addresses = onward.filter_map(|&index| {
            let instruction = &function.instructions[index];
            let address = values.address(instruction);
            values.run(instruction);
            Some((index, address?))
        });
        addresses.collect()
    }

    /// How many iterations are left, if the loop compares a counter with a bound in a register.
    pub fn trips_left(&self, function: &Function, cycle: &Cycle) -> Option<u64> {
        let compares = cycle.path.iter().map(|&index| &function.instructions[index]);
        let left = compares.filter(|compare| compare.kind == Kind::Compare && compare.access.is_none()).filter_map(
            |compare| {
                let [first, second] = compare.reads.iter().map(usize::from).collect::<Vec<_>>()[..] else {
                    return None;
                };
                let (_, step) = cycle.counters.iter().find(|(counter, _)| [first, second].contains(counter))?;
                self.registers.get(first)?.abs_diff(*self.registers.get(second)?).checked_div(step.unsigned_abs())
            },
        );
        left.min()
    }

    fn values(&self) -> Values {
        let registers = std::array::from_fn(|register| self.registers.get(register).copied());
        Values { registers, bias: self.bias, guesses: true }
    }
}

impl Values {
    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let terms = instruction.access?.terms?;
        let address = terms.iter().try_fold(0u64, |sum, &term| Some(sum.wrapping_add(self.get(term)?)))?;
        // arm64 ignores the top byte. Anything outside user space came from a wrong guess at the path.
        Some(address & (u64::MAX >> 8)).filter(|address| USER_SPACE.contains(address))
    }

    fn run(&mut self, instruction: &Instruction) {
        let result = instruction.effect.map(|effect| (effect.target, self.evaluate(effect)));
        for register in instruction.writes.iter().take_while(|&register| register < FIRST_VECTOR) {
            self.registers[usize::from(register)] = None;
        }
        if let Some((target, value)) = result {
            self.registers[usize::from(target)] = value;
        }
    }

    fn get(&self, operand: Operand) -> Option<u64> {
        Some(match operand {
            Operand::Constant(value) => value as u64,
            Operand::InModule(address) => address.wrapping_add(self.bias),
            Operand::Register { number, bits, signed, shift } => {
                let unused = 64 - u32::from(bits.clamp(1, 64));
                let high = self.registers[usize::from(number)]? << unused;
                let value = if signed { (high as i64 >> unused) as u64 } else { high >> unused };
                let count = shift.unsigned_abs().into();
                if shift < 0 { value.wrapping_shr(count) } else { value.wrapping_shl(count) }
            }
        })
    }

    fn evaluate(&self, effect: Effect) -> Option<u64> {
        let (left, right) = (self.get(effect.left)?, self.get(effect.right)?);
        let count = right as u32 & if effect.narrow { 31 } else { 63 };
        let result = match effect.operator {
            Operator::Either => self.guesses.then_some(left)?,
            Operator::Add => left.wrapping_add(right),
            Operator::Subtract => left.wrapping_sub(right),
            Operator::Multiply => left.wrapping_mul(right),
            Operator::And => left & right,
            Operator::Or => left | right,
            Operator::Xor => left ^ right,
            Operator::ShiftLeft => left << count,
            Operator::ShiftRight => left >> count,
            Operator::ShiftRightSigned if effect.narrow => (left as i32 >> count) as u64,
            Operator::ShiftRightSigned => (left as i64 >> count) as u64,
            Operator::RotateRight if effect.narrow => (left as u32).rotate_right(count).into(),
            Operator::RotateRight => left.rotate_right(count),
        };
        let result = result.wrapping_add(self.get(effect.addend)?);
        Some(if effect.narrow { result & 0xffff_ffff } else { result })
    }
}
