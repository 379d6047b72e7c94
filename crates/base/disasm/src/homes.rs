//! Where the result of a call is put.

use crate::Function;
use crate::instruction::{Flow, Operand, Operator, RegisterSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// It is in a register at this address.
    Register { register: usize, at: u64 },
    /// It is stored at an offset from the stack pointer or the frame pointer.
    Stack { register: usize, offset: i64 },
    /// It is stored at this address of the module.
    Global(u64),
}

impl Function {
    /// The code must begin where a call returns. It is followed past branches, up to the next call or jump.
    pub fn homes_of_result(&self) -> Vec<Home> {
        const RESULT: usize = 0;
        let Some(first) = self.instructions.first() else { return Vec::new() };
        let (mut holding, mut homes) =
            (RegisterSet(1 << RESULT), vec![Home::Register { register: RESULT, at: first.address }]);
        for (index, instruction) in
            self.instructions.iter().enumerate().take_while(|(_, it)| matches!(it.flow, Flow::Next | Flow::Branch(_)))
        {
            let is_held = instruction.reads.0 != 0 && instruction.reads.0 & !holding.0 == 0;
            let stored =
                instruction.access.filter(|access| is_held && access.stores && !access.loads && access.size == 8);
            homes.extend(stored.and_then(|access| match access.terms? {
                [Operand::InModule(address), ..] => Some(Home::Global(address)),
                [base, Operand::ZERO, Operand::Constant(offset)] if self.is_on_stack(index) => {
                    Some(Home::Stack { register: base.register()?.into(), offset })
                }
                _ => None,
            }));
            let copy = instruction.effect.filter(|it| {
                is_held
                    && !it.narrow
                    && (it.operator, it.right, it.addend) == (Operator::Add, Operand::ZERO, Operand::ZERO)
            });
            holding.0 &= !instruction.writes.0;
            copy.into_iter().for_each(|copy| holding.insert(copy.target));
            homes.extend(
                holding.iter().map(|register| Home::Register { register: register.into(), at: instruction.end() }),
            );
        }
        homes
    }
}
