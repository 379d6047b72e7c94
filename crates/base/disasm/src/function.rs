//! A decoded function and the ways control moves through it.

use foldhash::{HashMap, HashMapExt};
use stallscope_machine::Arch;

use crate::instruction::{Flow, Instruction, Kind, Operand};
use crate::{arm64, x86_64};

/// How far the search for a loop looks, so that a huge function costs no more than a small one.
pub(crate) const MOST_VISITS: usize = 1500;
/// A frame pointer is set within this many instructions.
const PROLOGUE: usize = 8;

/// Instructions are named by their index in `instructions`.
#[derive(Debug)]
pub struct Function {
    pub instructions: Vec<Instruction>,
    pub(crate) arch: Arch,
    has_frame_pointer: bool,
    targets: Vec<Option<u32>>,
    jump_sources: HashMap<usize, Vec<usize>>,
    /// Where a jump through a table may go: the instructions that nothing else leads to.
    pub cases: Vec<usize>,
}

impl Function {
    /// `start` must begin an instruction, since x86 code cannot be read backwards.
    pub fn decode(arch: Arch, start: u64, bytes: &[u8]) -> Self {
        let instructions = match arch {
            Arch::X86_64 => x86_64::decode(start, bytes),
            Arch::Arm64 => arm64::decode(start, bytes),
        };
        let target = |instruction: &Instruction| match instruction.flow {
            Flow::Jump(target) | Flow::Branch(target) => {
                instructions.binary_search_by_key(&target, |it| it.address).ok().map(|index| index as u32)
            }
            _ => None,
        };
        let targets = instructions.iter().map(target).collect();
        let has_frame_pointer = instructions.iter().take(PROLOGUE).filter_map(|it| it.effect).any(|effect| {
            usize::from(effect.target) == arch.frame_pointer()
                && effect.left.register().map(usize::from) == Some(arch.stack_pointer())
        });
        let mut function =
            Self { instructions, arch, has_frame_pointer, targets, jump_sources: HashMap::new(), cases: Vec::new() };
        for source in 0..function.instructions.len() {
            if let Some(target) = function.target_of(source) {
                function.jump_sources.entry(target).or_default().push(source);
            }
        }
        if function.instructions.iter().any(|instruction| instruction.flow == Flow::IndirectJump) {
            let is_case = |&index: &usize| {
                function.instructions[index].kind != Kind::Nop && function.predecessors(index).next().is_none()
            };
            function.cases = (1..function.instructions.len()).filter(is_case).take(MOST_VISITS / 2).collect();
        }
        function
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    /// Where a jump or branch goes, if that is in this function.
    pub fn target_of(&self, index: usize) -> Option<usize> {
        self.targets[index].map(|target| target as usize)
    }

    pub fn jump_sources(&self, index: usize) -> &[usize] {
        self.jump_sources.get(&index).map_or(&[], Vec::as_slice)
    }

    /// The instruction laid out before this one, if control can flow from it. Alignment padding
    /// after a jump or return cannot be reached.
    pub fn fallen_from(&self, index: usize) -> Option<usize> {
        let is_padding = |i: &usize| self.instructions[*i].kind == Kind::Nop && self.jump_sources(*i).is_empty();
        let real = (0..index).rev().take(16).find(|i| !is_padding(i));
        index.checked_sub(1).filter(|_| real.is_none_or(|real| self.instructions[real].falls_through()))
    }

    /// Every instruction of this function that can run just before this one.
    pub fn predecessors(&self, index: usize) -> impl Iterator<Item = usize> {
        self.fallen_from(index).into_iter().chain(self.jump_sources(index).iter().copied())
    }

    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let next =
            (self.instructions[index].falls_through() && index + 1 < self.instructions.len()).then_some(index + 1);
        let cases = if self.instructions[index].flow == Flow::IndirectJump { &self.cases[..] } else { &[] };
        next.into_iter().chain(self.target_of(index)).chain(cases.iter().copied())
    }

    /// Whether the access at `site` writes, or loads a value that is stored back just after.
    pub fn updates(&self, site: usize) -> bool {
        let Some(access) = self.instructions[site].access else { return false };
        let keeps_address = |later: &&Instruction| {
            later.flow == Flow::Next
                && !self.instructions[site].address_registers().any(|register| later.writes.contains(register))
        };
        let mut straight_on = self.instructions[site..].iter().take(8).take_while(keeps_address);
        access.stores
            || straight_on.any(|later| later.access.is_some_and(|other| other.stores && other.terms == access.terms))
    }

    /// Whether an access goes to a fixed slot of the function's frame.
    pub fn is_on_stack(&self, site: usize) -> bool {
        let Some([base, Operand::ZERO, _]) = self.instructions[site].access.and_then(|access| access.terms) else {
            return false;
        };
        base.register().map(usize::from).is_some_and(|base| {
            base == self.arch.stack_pointer() || base == self.arch.frame_pointer() && self.has_frame_pointer
        })
    }

    /// The number of the system call at `index`, if the code before it loads a constant.
    pub fn syscall_number(&self, index: usize) -> Option<u64> {
        let mut register = match self.arch {
            Arch::X86_64 => x86_64::SYSCALL_NUMBER,
            Arch::Arm64 => arm64::SYSCALL_NUMBER,
        };
        for instruction in self.instructions[..index].iter().rev().take(40) {
            if instruction.writes.contains(register) {
                let effect = instruction.effect.filter(|e| e.right == Operand::ZERO && e.addend == Operand::ZERO)?;
                match effect.left {
                    Operand::Constant(number) => return Some(number as u64),
                    copied => register = copied.register()?,
                }
            }
        }
        None
    }
}
