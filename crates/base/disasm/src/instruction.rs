//! One instruction, reduced to what the analysis needs on any architecture.

/// General registers are numbered as in a sample; vector registers follow from `FIRST_VECTOR`.
pub(crate) type Register = u8;
pub(crate) const FIRST_VECTOR: Register = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RegisterSet(pub u64);

impl RegisterSet {
    pub fn insert(&mut self, register: Register) {
        self.0 |= 1 << register;
    }

    pub fn contains(self, register: Register) -> bool {
        self.0 >> register & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Register> {
        let rest = |bits: &u64| Some(bits & bits.wrapping_sub(1));
        std::iter::successors(Some(self.0), rest).take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as u8)
    }
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    pub kind: Kind,
    pub flow: Flow,
    pub access: Option<Access>,
    /// Floating-point operations, over all lanes.
    pub flops: u8,
    /// Whether it moves values between the lanes of a vector. It is known only where vectors have several widths.
    pub(crate) mixes_lanes: bool,
    /// Registers read as data; those that only form the address of `access` are left out.
    pub(crate) reads: RegisterSet,
    pub(crate) writes: RegisterSet,
    pub(crate) effect: Option<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Nop,
    /// Sets only the flags, and may retire fused with the branch after it.
    Compare,
    Multiply,
    FloatAdd,
    FloatMultiply,
    /// Division or square root.
    Divide,
    /// A hint that the thread is busy-waiting.
    Pause,
    Fence,
    Syscall,
    /// A whole copy or fill in one instruction, which an interrupt finds unfinished.
    Repeat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    /// Goes to the address or falls through.
    Branch(u64),
    IndirectJump,
    Call,
    IndirectCall,
    /// Returns or traps.
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub size: u16,
    pub loads: bool,
    pub stores: bool,
    pub atomic: Option<Atomic>,
    /// How many separate addresses it touches: more than one for a gather or scatter.
    pub lanes: u8,
    /// Whether it moves two registers, each with half of its size.
    pub is_pair: bool,
    /// Terms whose sum is the address; none if sampled registers cannot give it.
    pub(crate) terms: Option<[Operand; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Exchange,
    CompareExchange,
    Arithmetic,
}

/// `target = (left OP right) + addend`, cut to 32 bits if `narrow`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effect {
    pub target: Register,
    pub operator: Operator,
    pub left: Operand,
    pub right: Operand,
    pub addend: Operand,
    pub narrow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    RotateRight,
    /// A conditional move. Samples do not hold the flags that choose.
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    Constant(i64),
    /// An address in the module, which moves with it.
    InModule(u64),
    /// The low `bits` of a register, extended, then shifted left (right if `shift` is negative).
    Register {
        number: Register,
        bits: u8,
        signed: bool,
        shift: i8,
    },
}

impl Operand {
    pub const ZERO: Self = Self::Constant(0);

    pub fn register(self) -> Option<Register> {
        match self {
            Self::Register { number, .. } => Some(number),
            _ => None,
        }
    }

    pub fn extended(self, bits: u8, signed: bool) -> Self {
        match self {
            Self::Register { number, shift, .. } => Self::Register { number, bits, signed, shift },
            other => other,
        }
    }

    pub fn shifted(self, shift: i8) -> Self {
        match self {
            Self::Register { number, bits, signed, .. } => Self::Register { number, bits, signed, shift },
            Self::Constant(value) if shift > 0 => Self::Constant(value.wrapping_shl(shift as u32)),
            other => other,
        }
    }
}

impl Access {
    /// Returns how far after another it lies, if both go by the same registers.
    pub(crate) fn distance_from(&self, other: &Self) -> Option<i64> {
        match (self.terms?, other.terms?) {
            ([Operand::InModule(own), ..], [Operand::InModule(theirs), ..]) => Some(own.wrapping_sub(theirs) as i64),
            ([a, b, Operand::Constant(own)], [c, d, Operand::Constant(theirs)]) => {
                ((a, b) == (c, d)).then(|| own.wrapping_sub(theirs))
            }
            _ => None,
        }
    }
}

impl Instruction {
    pub(crate) fn plain(address: u64, length: u8) -> Self {
        let none = RegisterSet::default();
        Self {
            address,
            length,
            kind: Kind::Plain,
            flow: Flow::Next,
            access: None,
            flops: 0,
            mixes_lanes: false,
            reads: none,
            writes: none,
            effect: None,
        }
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }

    pub fn changes(&self, register: usize) -> bool {
        self.writes.contains(register as Register)
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call | Flow::IndirectCall)
    }

    pub fn is_atomic(&self) -> bool {
        self.access.is_some_and(|access| access.atomic.is_some())
    }

    pub(crate) fn falls_through(&self) -> bool {
        !matches!(self.flow, Flow::Jump(_) | Flow::IndirectJump | Flow::End)
    }

    pub(crate) fn address_registers(&self) -> impl Iterator<Item = Register> {
        self.access.and_then(|access| access.terms).into_iter().flatten().filter_map(Operand::register)
    }
}
