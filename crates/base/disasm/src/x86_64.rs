//! The x86-64 decoder.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, InstructionInfo, InstructionInfoFactory, Mnemonic as M, OpAccess, OpKind,
    Register as R,
};

use crate::instruction::{
    Access, Atomic, Effect, FIRST_VECTOR, Flow, Instruction, Kind, Operand, Operator, Register, RegisterSet,
};

/// rax rcx rdx rsi rdi r8..r11, and every vector register.
const CALLER_SAVED: RegisterSet = RegisterSet(0xffff_ffff_0000_0fc7);
pub(crate) const SYSCALL_NUMBER: Register = 0;

pub(crate) fn decode(start: u64, bytes: &[u8]) -> Vec<Instruction> {
    let mut factory = InstructionInfoFactory::new();
    let decoder = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
    decoder.into_iter().map(|raw| convert(&raw, factory.info(&raw))).collect()
}

fn convert(raw: &iced_x86::Instruction, info: &InstructionInfo) -> Instruction {
    let mut instruction = Instruction::plain(raw.ip(), raw.len() as u8);
    instruction.kind = kind(raw);
    instruction.flops = flops(raw, instruction.kind);
    instruction.mixes_lanes = MIXING_LANES.contains(&raw.mnemonic());
    instruction.flow = flow(raw);
    instruction.access = access(raw, info);
    instruction.effect = effect(raw);
    for used in info.used_registers() {
        let Some(register) = number(used.register()) else { continue };
        let only_addresses = instruction.address_registers().any(|other| other == register)
            && !(0..raw.op_count()).any(|i| number(raw.op_register(i)) == Some(register) && is_read(info.op_access(i)));
        if is_read(used.access()) && !only_addresses {
            instruction.reads.insert(register);
        }
        if is_written(used.access()) {
            instruction.writes.insert(register);
        }
    }
    if instruction.is_call() {
        instruction.writes = CALLER_SAVED;
    } else if instruction.kind == Kind::Syscall {
        instruction.writes.insert(SYSCALL_NUMBER);
    }
    instruction
}

fn is_read(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn is_written(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn number(register: R) -> Option<Register> {
    let index = register.full_register().number() as Register;
    if register.is_gpr() { Some(index) } else { register.is_vector_register().then(|| FIRST_VECTOR + index) }
}

fn kind(raw: &iced_x86::Instruction) -> Kind {
    match raw.mnemonic() {
        M::Nop | M::Reservednop | M::Endbr64 => Kind::Nop,
        M::Cmp | M::Test => Kind::Compare,
        M::Mul | M::Imul | M::Mulx => Kind::Multiply,
        M::Pause | M::Tpause | M::Umwait | M::Mwaitx => Kind::Pause,
        M::Mfence => Kind::Fence,
        M::Syscall => Kind::Syscall,
        M::Div | M::Idiv | M::Fdiv | M::Fdivp | M::Fdivr | M::Fdivrp | M::Fsqrt => Kind::Divide,
        M::Divss | M::Divsd | M::Divps | M::Divpd | M::Vdivss | M::Vdivsd | M::Vdivps | M::Vdivpd => Kind::Divide,
        M::Sqrtss | M::Sqrtsd | M::Sqrtps | M::Sqrtpd => Kind::Divide,
        M::Vsqrtss | M::Vsqrtsd | M::Vsqrtps | M::Vsqrtpd => Kind::Divide,
        M::Addss | M::Addsd | M::Addps | M::Addpd | M::Vaddss | M::Vaddsd | M::Vaddps | M::Vaddpd => Kind::FloatAdd,
        M::Subss | M::Subsd | M::Subps | M::Subpd | M::Vsubss | M::Vsubsd | M::Vsubps | M::Vsubpd => Kind::FloatAdd,
        M::Mulss | M::Mulsd | M::Mulps | M::Mulpd => Kind::FloatMultiply,
        M::Vmulss | M::Vmulsd | M::Vmulps | M::Vmulpd => Kind::FloatMultiply,
        _ if is_fused(raw) => Kind::FloatMultiply,
        _ if raw.is_string_instruction() && (raw.has_rep_prefix() || raw.has_repne_prefix()) => Kind::Repeat,
        _ => Kind::Plain,
    }
}

#[rustfmt::skip]
const MIXING_LANES: &[M] = &[
    M::Shufpd, M::Shufps, M::Unpcklpd, M::Unpckhpd, M::Unpcklps, M::Unpckhps, M::Movhlps, M::Movlhps, M::Movhpd, M::Movhps,
    M::Haddpd, M::Haddps, M::Addsubpd, M::Addsubps, M::Vshufpd, M::Vshufps, M::Vunpcklpd, M::Vunpckhpd, M::Vunpcklps,
    M::Vunpckhps, M::Vmovhlps, M::Vmovlhps, M::Vmovhpd, M::Vmovhps, M::Vhaddpd, M::Vhaddps, M::Vaddsubpd, M::Vaddsubps,
    M::Vpermilpd, M::Vpermilps, M::Vpermpd, M::Vpermps,
];

fn is_fused(raw: &iced_x86::Instruction) -> bool {
    (M::Vfmadd132pd..=M::Vfnmsubss).contains(&raw.mnemonic())
}

fn flops(raw: &iced_x86::Instruction, kind: Kind) -> u8 {
    let (target, operand) = (raw.op0_register(), raw.memory_size());
    let is_float = matches!(kind, Kind::FloatAdd | Kind::FloatMultiply | Kind::Divide) && target.is_vector_register();
    let lanes =
        if raw.is_broadcast() { target.size() / operand.element_size().max(1) } else { operand.element_count() };
    if is_float { lanes as u8 * (1 + u8::from(is_fused(raw))) } else { 0 }
}

fn flow(raw: &iced_x86::Instruction) -> Flow {
    match raw.flow_control() {
        FlowControl::UnconditionalBranch => Flow::Jump(raw.near_branch_target()),
        FlowControl::ConditionalBranch => Flow::Branch(raw.near_branch_target()),
        FlowControl::IndirectBranch => Flow::IndirectJump,
        FlowControl::Call if raw.mnemonic() != M::Syscall => Flow::Call,
        FlowControl::IndirectCall => Flow::IndirectCall,
        FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => Flow::End,
        _ => Flow::Next,
    }
}

fn access(raw: &iced_x86::Instruction, info: &InstructionInfo) -> Option<Access> {
    let size = raw.memory_size().size() as u16;
    if raw.is_string_instruction() {
        let terms = Some([general(R::RDI)?, Operand::ZERO, Operand::ZERO]);
        let loads = info.used_memory().iter().any(|memory| is_read(memory.access()));
        let stores = info.used_memory().iter().any(|memory| is_written(memory.access()));
        return Some(Access { size, loads, stores, atomic: None, lanes: 1, is_pair: false, terms });
    }
    let operand = (0..raw.op_count()).find(|&i| raw.op_kind(i) == OpKind::Memory)?;
    // A prefetch holds up the core as a load does when it misses the TLB or the fill buffers are full.
    let prefetches =
        matches!(raw.mnemonic(), M::Prefetcht0 | M::Prefetcht1 | M::Prefetcht2 | M::Prefetchnta | M::Prefetchw);
    let (loads, stores) = (is_read(info.op_access(operand)) || prefetches, is_written(info.op_access(operand)));
    let atomic = match raw.mnemonic() {
        M::Xchg => Some(Atomic::Exchange),
        _ if !raw.has_lock_prefix() => None,
        M::Bts => Some(Atomic::Exchange),
        M::Cmpxchg | M::Cmpxchg8b | M::Cmpxchg16b => Some(Atomic::CompareExchange),
        _ => Some(Atomic::Arithmetic),
    };
    let lanes = raw.vsib().map_or(1, |wide| raw.memory_index().size() / if wide { 8 } else { 4 }) as u8;
    // Samples do not hold the base of thread-local storage.
    let terms = address_terms(raw).filter(|_| !matches!(raw.memory_segment(), R::FS | R::GS));
    (loads || stores).then_some(Access { size, loads, stores, atomic, lanes, is_pair: false, terms })
}

fn address_terms(raw: &iced_x86::Instruction) -> Option<[Operand; 3]> {
    if raw.is_ip_rel_memory_operand() {
        return Some([Operand::InModule(raw.ip_rel_memory_address()), Operand::ZERO, Operand::ZERO]);
    }
    let term = |register| if register == R::None { Some(Operand::ZERO) } else { general(register) };
    let index = term(raw.memory_index())?.shifted(raw.memory_index_scale().trailing_zeros() as i8);
    Some([term(raw.memory_base())?, index, Operand::Constant(raw.memory_displacement64() as i64)])
}

fn general(register: R) -> Option<Operand> {
    let usable = register.is_gpr() && !matches!(register, R::AH | R::BH | R::CH | R::DH);
    let number = number(register).filter(|_| usable)?;
    Some(Operand::Register { number, bits: register.size() as u8 * 8, signed: false, shift: 0 })
}

fn effect(raw: &iced_x86::Instruction) -> Option<Effect> {
    use Operator::*;
    let operand = |i: u32| match raw.try_op_kind(i).ok()? {
        OpKind::Register => general(raw.op_register(i)),
        _ => Some(Operand::Constant(raw.try_immediate(i).ok()? as i64)),
    };
    let destination = if raw.mnemonic() == M::Cdqe { R::RAX } else { raw.op0_register() };
    if !destination.is_gpr() || destination.size() < 4 {
        return None;
    }
    let mut addend = Operand::ZERO;
    let (operator, left, right) = match raw.mnemonic() {
        M::Mov | M::Movzx => (Add, operand(1)?, Operand::ZERO),
        M::Movsx | M::Movsxd => (Add, operand(1)?.extended(raw.op1_register().size() as u8 * 8, true), Operand::ZERO),
        M::Cdqe => (Add, general(R::EAX)?.extended(32, true), Operand::ZERO),
        M::Lea => {
            let [base, index, displacement] = address_terms(raw)?;
            addend = displacement;
            (Add, base, index)
        }
        M::Inc => (Add, operand(0)?, Operand::Constant(1)),
        M::Dec => (Subtract, operand(0)?, Operand::Constant(1)),
        M::Neg => (Subtract, Operand::ZERO, operand(0)?),
        M::Not => (Xor, operand(0)?, Operand::Constant(-1)),
        M::Xor if raw.op1_register() == destination => (Add, Operand::ZERO, Operand::ZERO),
        mnemonic if (M::Cmova..=M::Cmovs).contains(&mnemonic) => (Either, operand(0)?, operand(1)?),
        M::Rol => match operand(1)? {
            Operand::Constant(count) => (RotateRight, operand(0)?, Operand::Constant(-count)),
            _ => return None,
        },
        mnemonic if raw.op_count() >= 2 => {
            let operator = match mnemonic {
                M::Add => Add,
                M::Sub => Subtract,
                M::Imul => Multiply,
                M::And => And,
                M::Or => Or,
                M::Xor => Xor,
                M::Shl | M::Shlx => ShiftLeft,
                M::Shr | M::Shrx => ShiftRight,
                M::Sar | M::Sarx => ShiftRightSigned,
                M::Ror | M::Rorx => RotateRight,
                _ => return None,
            };
            (operator, operand(raw.op_count() - 2)?, operand(raw.op_count() - 1)?)
        }
        _ => return None,
    };
    Some(Effect { target: number(destination)?, operator, left, right, addend, narrow: destination.size() == 4 })
}
