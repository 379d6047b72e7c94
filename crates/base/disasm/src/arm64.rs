//! The arm64 decoder. Capstone's read and write flags are unreliable here, so roles go by mnemonic.

use capstone::arch::arm64::{ArchMode, Arm64Extender, Arm64Operand, Arm64OperandType, Arm64Shift, Arm64Vas};
use capstone::prelude::*;

use crate::instruction::{
    Access, Atomic, Effect, FIRST_VECTOR, Flow, Instruction, Kind, Operand, Operator, Register, RegisterSet,
};

/// x0..x18, the link register, and every vector register but v8..v15.
const CALLER_SAVED: RegisterSet = RegisterSet(0xffff_00ff_4007_ffff);
pub(crate) const SYSCALL_NUMBER: Register = 8;
/// The encodings of hints, barriers and accesses to system registers.
const SYSTEM: u32 = 0xd500_0000;
const SYSTEM_MASK: u32 = 0xffc0_0000;

pub(crate) fn decode(start: u64, bytes: &[u8]) -> Vec<Instruction> {
    let Ok(capstone) = Capstone::new().arm64().mode(ArchMode::Arm).detail(true).build() else { return Vec::new() };
    let words = bytes.chunks_exact(4).enumerate();
    words
        .map(|(i, word)| {
            let address = start.wrapping_add(4 * i as u64);
            Decoded::new(&capstone, word, address)
                .map_or_else(|| Instruction::plain(address, 4), |decoded| decoded.convert(address))
        })
        .collect()
}

/// A register as an operand names it.
#[derive(Clone, Copy)]
struct Named {
    /// None for the zero register.
    number: Option<Register>,
    bytes: u16,
}

impl Named {
    fn parse(name: &str) -> Option<Self> {
        let (number, bytes) = match name {
            "sp" => (Some(31), 8),
            "wsp" => (Some(31), 4),
            "fp" => (Some(29), 8),
            "lr" => (Some(30), 8),
            "xzr" => (None, 8),
            "wzr" => (None, 4),
            _ => {
                let (letter, digits) = name.split_at_checked(1)?;
                let index = digits.parse::<Register>().ok().filter(|&index| index < 32)?;
                let (first, bytes) = match letter {
                    "x" => (0, 8),
                    "w" => (0, 4),
                    "b" => (FIRST_VECTOR, 1),
                    "h" => (FIRST_VECTOR, 2),
                    "s" => (FIRST_VECTOR, 4),
                    "d" => (FIRST_VECTOR, 8),
                    "q" | "v" | "z" => (FIRST_VECTOR, 16),
                    _ => return None,
                };
                (Some(first + index), bytes)
            }
        };
        Some(Self { number, bytes })
    }

    fn operand(self) -> Option<Operand> {
        let Some(number) = self.number else { return Some(Operand::ZERO) };
        (number < FIRST_VECTOR).then(|| Operand::Register {
            number,
            bits: self.bytes as u8 * 8,
            signed: false,
            shift: 0,
        })
    }
}

struct Decoded<'a> {
    capstone: &'a Capstone,
    mnemonic: String,
    operands: Vec<Arm64Operand>,
    /// Whether the base register is updated before the access, as in `[x0, #8]!`.
    pre_indexed: bool,
}

impl<'a> Decoded<'a> {
    fn new(capstone: &'a Capstone, word: &[u8], address: u64) -> Option<Self> {
        let all = capstone.disasm_count(word, address, 1).ok()?;
        let raw = all.first()?;
        // Capstone's binding makes invalid enums of system registers. Only what `mrs` writes matters here.
        let wanted = match u32::from_le_bytes(word.try_into().ok()?) {
            bits if bits & SYSTEM_MASK != SYSTEM => usize::MAX,
            _ => usize::from(raw.mnemonic()? == "mrs"),
        };
        let operands = capstone.insn_detail(raw).ok()?.arch_detail().arm64()?.operands().take(wanted).collect();
        Some(Self {
            capstone,
            mnemonic: raw.mnemonic()?.to_owned(),
            operands,
            pre_indexed: raw.op_str()?.ends_with('!'),
        })
    }

    fn starts_with(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.mnemonic.starts_with(prefix))
    }

    fn named(&self, register: RegId) -> Option<Named> {
        Named::parse(&self.capstone.reg_name(register)?)
    }

    fn register(&self, position: usize) -> Option<Named> {
        match self.operands.get(position)?.op_type {
            Arm64OperandType::Reg(register) => self.named(register),
            _ => None,
        }
    }

    fn immediate(&self, position: usize) -> Option<i64> {
        match self.operands.get(position)?.op_type {
            Arm64OperandType::Imm(value) => Some(value),
            _ => None,
        }
    }

    fn value(&self, position: usize) -> Option<Operand> {
        let plain = self.immediate(position).map(Operand::Constant).or_else(|| self.register(position)?.operand())?;
        modified(plain, &self.operands[position])
    }

    fn memory_position(&self) -> Option<usize> {
        self.operands.iter().position(|operand| matches!(operand.op_type, Arm64OperandType::Mem(_)))
    }

    fn convert(&self, address: u64) -> Instruction {
        let mut instruction = Instruction::plain(address, 4);
        instruction.kind = self.kind();
        instruction.flops = self.flops(instruction.kind);
        instruction.flow = self.flow();
        let memory = self.memory_position();
        instruction.access = memory.map(|position| self.access(position));
        instruction.effect = memory.map_or_else(|| self.effect(), |position| self.base_update(position));

        let written = self.written_positions(&instruction);
        let accumulates = self.starts_with(&["fmla", "fmls", "mla", "mls", "movk", "bf", "cas", "ins", "sdot", "udot"]);
        for position in 0..self.operands.len() {
            let Some(register) = self.register(position).and_then(|named| named.number) else { continue };
            if written.contains(&position) {
                instruction.writes.insert(register);
            }
            if accumulates || !written.contains(&position) {
                instruction.reads.insert(register);
            }
        }
        if let Some(effect) = instruction.effect {
            instruction.writes.insert(effect.target);
        }
        if instruction.is_call() {
            instruction.writes = CALLER_SAVED;
        } else if instruction.kind == Kind::Syscall {
            instruction.writes.insert(0);
        }
        instruction
    }

    fn written_positions(&self, instruction: &Instruction) -> std::ops::Range<usize> {
        match (self.memory_position(), instruction.access) {
            _ if instruction.flow != Flow::Next || instruction.kind == Kind::Compare => 0..0,
            _ if self.starts_with(&["stx", "stlx", "cas"]) => 0..1,
            _ if self.starts_with(&["st"]) => 0..0,
            (_, Some(Access { atomic: Some(_), .. })) => 1..2,
            (Some(memory), _) => 0..memory,
            _ => 0..1,
        }
    }

    fn kind(&self) -> Kind {
        match self.mnemonic.as_str() {
            "nop" | "bti" | "hint" => Kind::Nop,
            "cmp" | "cmn" | "tst" | "ccmp" | "ccmn" | "fcmp" | "fcmpe" | "fccmp" | "fccmpe" => Kind::Compare,
            "mul" | "madd" | "msub" | "smull" | "umull" | "smulh" | "umulh" | "smaddl" | "umaddl" => Kind::Multiply,
            "fadd" | "fsub" | "faddp" | "fadda" => Kind::FloatAdd,
            "fmul" | "fmadd" | "fmsub" | "fnmadd" | "fnmsub" | "fnmul" | "fmla" | "fmls" => Kind::FloatMultiply,
            "sdiv" | "udiv" | "fdiv" | "fsqrt" => Kind::Divide,
            "yield" | "wfe" | "isb" => Kind::Pause,
            "dmb" | "dsb" => Kind::Fence,
            "svc" => Kind::Syscall,
            _ => Kind::Plain,
        }
    }

    fn flops(&self, kind: Kind) -> u8 {
        let lanes = match self.operands.first().map(|operand| operand.vas) {
            _ if kind == Kind::Compare || kind == Kind::Plain || !self.starts_with(&["f"]) => 0,
            Some(Arm64Vas::ARM64_VAS_2D | Arm64Vas::ARM64_VAS_2S) => 2,
            Some(Arm64Vas::ARM64_VAS_4S | Arm64Vas::ARM64_VAS_4H) => 4,
            Some(Arm64Vas::ARM64_VAS_8H) => 8,
            _ => 1,
        };
        lanes * (1 + u8::from(kind == Kind::FloatMultiply && !self.mnemonic.ends_with("mul")))
    }

    fn flow(&self) -> Flow {
        let target = self.immediate(self.operands.len().wrapping_sub(1)).unwrap_or_default() as u64;
        match self.mnemonic.as_str() {
            "b" => Flow::Jump(target),
            "bl" => Flow::Call,
            "brk" | "udf" => Flow::End,
            "cbz" | "cbnz" | "tbz" | "tbnz" => Flow::Branch(target),
            "br" | "braa" | "brab" | "braaz" | "brabz" => Flow::IndirectJump,
            _ if self.starts_with(&["b.", "bc."]) => Flow::Branch(target),
            _ if self.starts_with(&["blr"]) => Flow::IndirectCall,
            _ if self.starts_with(&["ret"]) => Flow::End,
            _ => Flow::Next,
        }
    }

    fn access(&self, position: usize) -> Access {
        const ARITHMETIC: [&str; 8] = ["add", "clr", "eor", "set", "smax", "smin", "umax", "umin"];
        let operation = self.mnemonic.get(2..).unwrap_or_default();
        let atomic = match () {
            () if self.starts_with(&["swp"]) => Some(Atomic::Exchange),
            () if self.starts_with(&["cas", "stx", "stlx"]) => Some(Atomic::CompareExchange),
            () => ARITHMETIC.iter().any(|name| operation.starts_with(name)).then_some(Atomic::Arithmetic),
        };
        let data = usize::from(self.starts_with(&["stx", "stlx"]) || atomic.is_some() && position > 1)..position;
        let size = match self.mnemonic.as_bytes() {
            [.., b'b'] => 1,
            [.., b'h'] => 2,
            [.., b's', b'w'] => 4 * data.len() as u16,
            _ => data.filter_map(|i| self.register(i)).map(|named| named.bytes).sum::<u16>().max(1),
        };
        let stores = self.starts_with(&["st"]);
        let terms = self.address_terms(position);
        Access {
            size,
            loads: !stores || atomic.is_some(),
            stores: stores || atomic.is_some(),
            atomic,
            lanes: 1,
            is_pair: self.starts_with(&["ldp", "stp", "ldnp", "stnp"]),
            terms,
        }
    }

    fn address_terms(&self, position: usize) -> Option<[Operand; 3]> {
        let Arm64OperandType::Mem(memory) = self.operands[position].op_type else { return None };
        let index = match memory.index() {
            RegId::INVALID_REG => Operand::ZERO,
            index => modified(self.named(index)?.operand()?, &self.operands[position])?,
        };
        Some([self.named(memory.base())?.operand()?, index, Operand::Constant(memory.disp().into())])
    }

    /// The change that pre- or post-indexing makes to the base register.
    fn base_update(&self, position: usize) -> Option<Effect> {
        let [left, _, displacement] = self.address_terms(position)?;
        let right = if self.pre_indexed { displacement } else { self.value(position + 1)? };
        Some(Effect {
            target: left.register()?,
            operator: Operator::Add,
            left,
            right,
            addend: Operand::ZERO,
            narrow: false,
        })
    }

    fn effect(&self) -> Option<Effect> {
        use Operator::*;
        let destination = self.register(0)?;
        let mask = |width: i64| Operand::Constant(1i64.wrapping_shl(width as u32).wrapping_sub(1));
        let mut addend = Operand::ZERO;
        let (operator, left, right) = match self.mnemonic.as_str() {
            "mov" | "movz" => (Add, self.value(1)?, Operand::ZERO),
            "adr" | "adrp" => (Add, Operand::InModule(self.immediate(1)? as u64), Operand::ZERO),
            "sxtw" => (Add, self.value(1)?.extended(32, true), Operand::ZERO),
            "csel" => (Either, self.value(2)?, self.value(1)?),
            "neg" => (Subtract, Operand::ZERO, self.value(1)?),
            "ubfx" => (And, self.value(1)?.shifted(-(self.immediate(2)? as i8)), mask(self.immediate(3)?)),
            "ubfiz" | "sbfiz" => {
                let field = self.value(1)?.extended(self.immediate(3)? as u8, self.mnemonic == "sbfiz");
                (Add, field.shifted(self.immediate(2)? as i8), Operand::ZERO)
            }
            "madd" | "umaddl" => {
                addend = self.value(3)?;
                (Multiply, self.value(1)?, self.value(2)?)
            }
            mnemonic => {
                let operator = match mnemonic {
                    "add" | "adds" => Add,
                    "sub" | "subs" => Subtract,
                    "mul" | "umull" => Multiply,
                    "and" | "ands" => And,
                    "orr" => Or,
                    "eor" => Xor,
                    "lsl" => ShiftLeft,
                    "lsr" => ShiftRight,
                    "asr" => ShiftRightSigned,
                    "ror" => RotateRight,
                    _ => return None,
                };
                (operator, self.value(1)?, self.value(2)?)
            }
        };
        let target = destination.operand()?.register()?;
        Some(Effect { target, operator, left, right, addend, narrow: destination.bytes == 4 })
    }
}

/// Applies an operand's extension and shift.
fn modified(plain: Operand, operand: &Arm64Operand) -> Option<Operand> {
    use Arm64Extender::*;
    let extended = match operand.ext {
        ARM64_EXT_UXTB | ARM64_EXT_SXTB => plain.extended(8, operand.ext == ARM64_EXT_SXTB),
        ARM64_EXT_UXTH | ARM64_EXT_SXTH => plain.extended(16, operand.ext == ARM64_EXT_SXTH),
        ARM64_EXT_SXTW => plain.extended(32, true),
        _ => plain,
    };
    match operand.shift {
        Arm64Shift::Invalid => Some(extended),
        Arm64Shift::Lsl(count) => Some(extended.shifted(count as i8)),
        Arm64Shift::Lsr(count) => Some(extended.shifted(-(count as i8))),
        _ => None,
    }
}
