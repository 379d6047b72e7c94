//! Instructions as people read them.

use capstone::arch::arm64::ArchMode;
use capstone::prelude::*;
use iced_x86::{Decoder, DecoderOptions, FastFormatter, FlowControl};
use stallscope_machine::Arch;

pub struct Written {
    pub address: u64,
    pub text: String,
    /// Where a direct call or jump goes.
    pub target: Option<u64>,
}

/// One for each instruction of `Function::decode`. x86-64 is in Intel's syntax.
pub fn disassemble(arch: Arch, start: u64, bytes: &[u8]) -> Vec<Written> {
    match arch {
        Arch::X86_64 => x86_64(start, bytes),
        Arch::Arm64 => arm64(start, bytes),
    }
}

fn x86_64(start: u64, bytes: &[u8]) -> Vec<Written> {
    let mut formatter = FastFormatter::new();
    formatter.options_mut().set_use_hex_prefix(true);
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_space_after_operand_separator(true);
    let written = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE).into_iter().map(|raw| {
        let mut text = String::new();
        formatter.format(&raw, &mut text);
        let target = Some(raw.near_branch_target()).filter(|&to| to != 0 && raw.flow_control() != FlowControl::Next);
        if let Some((target, (mnemonic, _))) = target.zip(text.rsplit_once(' ')) {
            text = format!("{} {target:#x}", mnemonic.trim_end_matches(" short"));
        }
        Written { address: raw.ip(), text, target }
    });
    written.collect()
}

fn arm64(start: u64, bytes: &[u8]) -> Vec<Written> {
    let Ok(capstone) = Capstone::new().arm64().mode(ArchMode::Arm).build() else { return Vec::new() };
    let written = bytes.as_chunks::<4>().0.iter().enumerate().map(|(index, word)| {
        let address = start.wrapping_add(4 * index as u64);
        let decoded = capstone.disasm_count(word, address, 1).ok();
        let parts = decoded.as_ref().and_then(|all| all.first()).and_then(|one| one.mnemonic().zip(one.op_str()));
        let Some((mnemonic, operands)) = parts else {
            return Written { address, text: format!(".word {:#010x}", u32::from_le_bytes(*word)), target: None };
        };
        let target = operands.strip_prefix("#0x").filter(|_| matches!(mnemonic, "b" | "bl"));
        let target = target.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        Written { address, text: format!("{mnemonic} {operands}").trim_end().into(), target }
    });
    written.collect()
}
