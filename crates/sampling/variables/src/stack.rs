//! The frames of a sampled thread, each with the registers that are known in it.
//!
//! The sampler's unwinder follows return addresses alone, while a caller's variables are also in the registers that its
//! callees saved.

use std::cell::RefCell;
use std::fs::File;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EhFrameHdr, ParsedEhFrameHdr, Register, RegisterRule, UnwindContext,
    UnwindSection, UnwindTableRow,
};
use stallscope_disasm::Function;
use stallscope_evidence::Mapping;
use stallscope_machine::Arch;

use crate::Program;
use crate::memory::Memory;
use crate::paged::{Allowance, Paged};
use crate::program::with_sections;
use crate::scopes::{Routine, Scopes};

const MOST_FRAMES: usize = 24;
/// DWARF's number for each register of an x86-64 sample. On arm64 they are the same.
const X86_64_NUMBERS: [usize; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// A mapping of code, with its files.
#[derive(Clone)]
pub struct Mapped {
    pub mapping: Mapping,
    pub binary: Arc<File>,
    /// It is None where the variables are not the user's.
    pub debug: Option<Arc<File>>,
}

type Row = Option<UnwindTableRow<usize>>;

pub(crate) struct Module {
    bases: BaseAddresses,
    header: Option<ParsedEhFrameHdr<Paged>>,
    eh_frame: EhFrame<Paged>,
    /// Go has only this.
    debug_frame: DebugFrame<Paged>,
    rows: RefCell<HashMap<u64, Row>>,
    pub scopes: Option<Scopes>,
}

/// They go by DWARF's numbers.
pub(crate) type Registers = [Option<u64>; 32];

pub(crate) struct Activation<'a> {
    pub module: &'a Module,
    pub mapping: Mapping,
    /// It is the module's own. In a caller it is the last byte of the call.
    pub address: u64,
    pub registers: Registers,
    /// This is the stack pointer before the call that began the frame.
    pub entry: Option<u64>,
    pub routine: Option<Rc<Routine>>,
    /// These have not changed since the call, since its function never writes them.
    pub untouched: Registers,
}

impl Module {
    pub fn open(Mapped { binary, debug, .. }: &Mapped, allowance: &Allowance) -> Option<Self> {
        let scopes = debug.as_ref().and_then(|file| Program::open_within(file, allowance)).map(Scopes::new);
        with_sections(binary, allowance, |section| {
            let [(header_at, header), (frames_at, frames)] =
                [".eh_frame_hdr", ".eh_frame"].map(|it| section(it).unwrap_or_default());
            let bases = BaseAddresses::default().set_eh_frame_hdr(header_at).set_eh_frame(frames_at);
            let (header, debug_frame) =
                (EhFrameHdr::from(header).parse(&bases, 8).ok(), section(".debug_frame").unwrap_or_default().1);
            let (mut eh_frame, mut debug_frame) = (EhFrame::from(frames), DebugFrame::from(debug_frame));
            // This only makes known the instruction with which arm64 marks signed return addresses.
            eh_frame.set_vendor(gimli::Vendor::AArch64);
            debug_frame.set_vendor(gimli::Vendor::AArch64);
            Self { bases, header, eh_frame, debug_frame, rows: RefCell::default(), scopes }
        })
    }

    fn row(&self, address: u64) -> Row {
        let find = || {
            let (Self { bases, eh_frame, debug_frame, .. }, context) = (self, &mut UnwindContext::new());
            let listed = match self.header.as_ref().and_then(|header| header.table()) {
                Some(table) => {
                    table.unwind_info_for_address(eh_frame, bases, context, address, EhFrame::cie_from_offset)
                }
                None => eh_frame.unwind_info_for_address(bases, context, address, EhFrame::cie_from_offset),
            };
            let listed = listed.cloned();
            listed
                .or_else(|_| {
                    debug_frame.unwind_info_for_address(bases, context, address, DebugFrame::cie_from_offset).cloned()
                })
                .ok()
        };
        self.rows.borrow_mut().entry(address).or_insert_with(find).clone()
    }
}

pub(crate) fn dwarf_number(arch: Arch, sampled: usize) -> Option<usize> {
    if arch == Arch::X86_64 { X86_64_NUMBERS.get(sampled).copied() } else { Some(sampled).filter(|&it| it < 32) }
}

/// Returns the innermost first.
pub(crate) fn unwind<'a>(
    arch: Arch,
    (mut ip, sampled): (u64, &[u64]),
    function: &Function,
    memory: &Memory,
    module_at: impl Fn(u64) -> Option<(&'a Module, Mapping)>,
) -> Vec<Activation<'a>> {
    let (mut registers, mut untouched, mut frames) = (Registers::default(), Registers::default(), Vec::new());
    for (index, &value) in sampled.iter().enumerate() {
        let Some(number) = dwarf_number(arch, index) else { continue };
        registers[number] = Some(value);
        untouched[number] = function.instructions.iter().all(|it| !it.changes(index)).then_some(value);
    }
    while let Some((module, mapping)) = module_at(ip).filter(|_| frames.len() < MOST_FRAMES) {
        let address = ip.wrapping_sub(mapping.bias);
        let (row, routine) = (module.row(address), module.scopes.as_ref().and_then(|it| it.routine_at(address)));
        let entry = row.as_ref().and_then(|row| entry_of(row, &registers, memory));
        // Of a function in several pieces, only one was decoded.
        let is_whole = routine.as_ref().is_some_and(|it| it.scopes[0].ranges.len() == 1);
        let untouched = Some(std::mem::take(&mut untouched)).filter(|_| is_whole).unwrap_or_default();
        frames.push(Activation { module, mapping, address, registers, entry, routine, untouched });
        let Some(caller) = row.zip(entry).and_then(|(row, entry)| caller(arch, &row, entry, &registers, memory)) else {
            break;
        };
        (ip, registers) = (caller.0, std::array::from_fn(|number| caller.1[number].or(untouched[number])));
    }
    frames
}

fn entry_of(row: &UnwindTableRow<usize>, registers: &Registers, memory: &Memory) -> Option<u64> {
    /// Where GCC aligns the stack for wide vectors, it keeps the old stack pointer below the frame pointer.
    const X86_64_FRAME_POINTER: usize = 6;
    match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Some((*registers.get(usize::from(register.0))?)?.wrapping_add_signed(offset))
        }
        CfaRule::Expression(_) => {
            let below =
                (1..=6).filter_map(|words| memory.word(registers[X86_64_FRAME_POINTER]?.wrapping_sub(8 * words)));
            let returns_to = memory.word(registers[X86_64_FRAME_POINTER]?.wrapping_add(8))?;
            below.into_iter().find(|old| {
                old.wrapping_sub(registers[X86_64_FRAME_POINTER].unwrap_or(0)) < 256
                    && memory.word(old.wrapping_sub(8)) == Some(returns_to)
            })
        }
    }
}

/// Returns the last byte of the call, and the registers there.
fn caller(
    arch: Arch,
    row: &UnwindTableRow<usize>,
    entry: u64,
    own: &Registers,
    memory: &Memory,
) -> Option<(u64, Registers)> {
    let (kept, stack_pointer, link): (&[u16], _, _) = match arch {
        Arch::X86_64 => (&[3, 6, 12, 13, 14, 15], 7, 16),
        Arch::Arm64 => (&[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29], 31, 30),
    };
    let restored = |number: u16| match row.register(Register(number)) {
        None | Some(RegisterRule::SameValue) => *own.get(usize::from(number))?,
        Some(RegisterRule::Offset(offset)) => memory.word(entry.wrapping_add_signed(offset)),
        Some(RegisterRule::Register(other)) => *own.get(usize::from(other.0))?,
        _ => None,
    };
    let mut registers = Registers::default();
    kept.iter().for_each(|&number| registers[usize::from(number)] = restored(number));
    registers[stack_pointer] = Some(entry);
    // The top bits of a return address may be its signature.
    Some(((restored(link)? & (u64::MAX >> 16)).checked_sub(1)?, registers))
}
