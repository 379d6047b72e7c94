//! Works out data addresses from one sample's registers.
//!
//! The registers show the state after the access, which may have overwritten its own address. So
//! integer arithmetic is replayed, from a little before the sample or onward round the loop.

use crate::instruction::{Effect, FIRST_VECTOR, Instruction, Operand, Operator, RegisterSet};
use crate::{Cycle, Function};

const LONGEST_REPLAY: usize = 16;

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

        let mut values = Values { registers: [None; _], bias: self.bias };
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

    /// The address that each access of a loop is about to use, as far as registers alone tell.
    /// In a chain of pointers this is the next link, which lies in the same structure.
    pub fn addresses_ahead(&self, function: &Function, cycle: &Cycle, mut found: impl FnMut(usize, u64)) {
        let Some(position) = cycle.path.iter().position(|&index| index == self.next) else { return };
        let registers = std::array::from_fn(|register| self.registers.get(register).copied());
        let mut values = Values { registers, bias: self.bias };
        for &index in cycle.path[position..].iter().chain(&cycle.path[..position]) {
            let instruction = &function.instructions[index];
            if let Some(address) = values.address(instruction) {
                found(index, address);
            }
            values.run(instruction);
        }
    }
}

impl Values {
    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let terms = instruction.access?.terms?;
        let address = terms.iter().try_fold(0u64, |sum, &term| Some(sum.wrapping_add(self.get(term)?)))?;
        // arm64 ignores the top byte. Anything outside user space came from a wrong guess at the path.
        Some(address & (u64::MAX >> 8)).filter(|address| (1 << 16..1 << 48).contains(address))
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
