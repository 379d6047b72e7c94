//! Finds the size of an x86-64 frame by reading on to the function's return, for code that has no unwind tables.

use std::collections::HashSet;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

const MOST_STEPS: usize = 2000;

/// These are offsets from the stack pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameLayout {
    pub return_address: u64,
    pub saved_frame_pointer: Option<u64>,
}

/// `code` begins at `start`, and `address` is of the next instruction to run. Returns None if no way leads to a return, or
/// only one that restores the stack pointer from a register.
pub fn layout_at(code: &[u8], start: u64, address: u64) -> Option<FrameLayout> {
    let (mut ways, mut seen) = (vec![(address, 0i64, None)], HashSet::new());
    while let Some((address, depth, saved)) = ways.pop().filter(|_| seen.len() < MOST_STEPS) {
        let Some(rest) = code.get(address.wrapping_sub(start) as usize..).filter(|_| seen.insert(address)) else {
            continue;
        };
        let it = Decoder::with_ip(64, rest, address, DecoderOptions::NONE).decode();
        let names = |register: Register| {
            it.op_count() > 0 && it.op0_kind() == OpKind::Register && it.op0_register() == register
        };
        let constant = || it.try_immediate(1).ok().map(|value| value as i64);
        let step = match it.mnemonic() {
            Mnemonic::Ret if depth >= 0 => {
                return Some(FrameLayout { return_address: depth as u64, saved_frame_pointer: saved });
            }
            Mnemonic::Push | Mnemonic::Pop => Some(it.stack_pointer_increment().into()),
            Mnemonic::Add if names(Register::RSP) => constant(),
            Mnemonic::Sub if names(Register::RSP) => constant().map(i64::wrapping_neg),
            Mnemonic::Leave | Mnemonic::Hlt => None,
            _ => (!names(Register::RSP)).then_some(0),
        };
        let Some(after) = step.and_then(|step| depth.checked_add(step)) else { continue };
        let saved =
            if it.mnemonic() == Mnemonic::Pop && names(Register::RBP) { u64::try_from(depth).ok() } else { saved };
        // Compilers put calls that never return out of line, so the way straight on is tried first.
        let (jumps, goes_on) = match it.flow_control() {
            FlowControl::UnconditionalBranch => (true, false),
            FlowControl::ConditionalBranch => (true, true),
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => (false, true),
            _ => (false, false),
        };
        ways.extend(jumps.then(|| (it.near_branch_target(), after, saved)));
        ways.extend(goes_on.then(|| (it.next_ip(), after, saved)));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frame_shrinks_as_the_return_comes_nearer() {
        // push rbp; sub rsp, 24; jne back; add rsp, 24; pop rbp; ret
        let code = [0x55, 0x48, 0x83, 0xec, 0x18, 0x75, 0xfe, 0x48, 0x83, 0xc4, 0x18, 0x5d, 0xc3];
        let at =
            |offset: u64| layout_at(&code, 0x100, 0x100 + offset).map(|it| (it.return_address, it.saved_frame_pointer));
        assert_eq!([0, 1, 5, 12].map(at), [(0, None), (8, Some(0)), (32, Some(24)), (0, None)].map(Some));
        assert_eq!(layout_at(&[0xc9, 0xc3], 0, 0), None);
    }
}
