//! Names the code of a stripped allocator.
//!
//! `malloc` and `free` often end in a jump to a function that is not exported, and then are on no stack themselves. In a static
//! program nothing is exported, and only their constants give them away.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use memchr::memmem;
use stallscope_disasm::{Flow, Function, Kind};
use stallscope_machine::Arch;
use stallscope_runtimes::{RUNTIMES, is_among};

use super::table::SymbolTable;

const BLOCK_BYTES: u64 = 256;
const MOST_BLOCKS: usize = 4000;
/// No function of musl's allocator is longer, and none has more padding between its blocks.
const FUNCTION_BYTES: u64 = 4096;
const PADDING_BYTES: u64 = 32;
/// An allocator refers to its constants a few dozen times.
const MOST_REFERENCES: usize = 200;

/// A library's code, with the bounds of its functions where unwind tables give them.
pub(crate) struct Text<'a> {
    pub arch: Arch,
    pub start: u64,
    pub bytes: &'a [u8],
    pub function_at: &'a dyn Fn(u64) -> Option<Range<u64>>,
}

/// Returns the stretches of code that the allocator's functions jump to.
pub(crate) fn insides(symbols: &SymbolTable, text: &Text) -> SymbolTable {
    let entries = symbols.functions().filter(|it| RUNTIMES.iter().any(|runtime| is_among(it.name, runtime.allocator)));
    let mut found = BTreeMap::<u64, (u64, &str)>::new();
    for entry in entries {
        let (mut waiting, mut seen) = (vec![entry.addresses.start], BTreeSet::new());
        while let Some(address) = waiting.pop().filter(|_| seen.len() < MOST_BLOCKS) {
            let function = (text.function_at)(address);
            let start = function.as_ref().map_or(address, |function| function.start);
            if symbols.function_at(address).is_none_or(|it| it.addresses == entry.addresses) && seen.insert(start) {
                let end = follow(text, start, function.map(|function| function.end), &mut waiting);
                found.entry(start).or_insert((end, entry.name));
            }
        }
    }
    let mut table = SymbolTable::default();
    found.into_iter().for_each(|(start, (end, name))| table.add_function(start..end, name));
    table
}

/// Returns the functions of x86-64 code that refer to an allocator's constants.
pub(crate) fn linked_in(first_constant: u64, constants: &[u8], text: &Text) -> SymbolTable {
    let known = RUNTIMES.iter().flat_map(|runtime| runtime.constants).flat_map(|(name, bytes)| {
        memmem::find_iter(constants, bytes).map(move |offset| (first_constant.wrapping_add(offset as u64), *name))
    });
    let (known, mut table) = (BTreeMap::from_iter(known), SymbolTable::default());
    if known.is_empty() {
        return table;
    }
    let is_lea = |it: &[u8; 3]| matches!(it, [0x48 | 0x4c, 0x8d, operands] if operands & 0xc7 == 5);
    let references = relative_operands(text, is_lea).filter_map(|(at, target)| Some((at, *known.get(&target)?)));
    let calls_and_jumps = relative_operands(text, |it| matches!(it, [0xe8 | 0xe9]));
    let entries = LazyCell::new(|| BTreeSet::from_iter(calls_and_jumps.map(|(_, target)| target)));
    let mut end = 0;
    for (at, name) in references.take(MOST_REFERENCES) {
        let without_tables = || {
            let before = entries.range(at.saturating_sub(FUNCTION_BYTES).max(end).min(at)..at);
            before.map(|&entry| unbroken_from(text, entry)).find(|code| code.contains(&at))
        };
        if let Some(code) = (at >= end).then(|| (text.function_at)(at).or_else(without_tables)).flatten() {
            end = code.end;
            table.add_function(code, name);
        }
    }
    table
}

/// Returns each address at which such an opcode seems to stand, with the address that its four-byte operand gives.
fn relative_operands<const N: usize>(text: &Text, is_wanted: fn(&[u8; N]) -> bool) -> impl Iterator<Item = (u64, u64)> {
    text.bytes.windows(N + 4).enumerate().filter_map(move |(offset, bytes)| {
        let (_, operand) = bytes.split_first_chunk().filter(|(opcode, _)| is_wanted(opcode))?;
        let (at, distance) = (text.start.wrapping_add(offset as u64), i32::from_le_bytes(operand.try_into().ok()?));
        Some((at, at.wrapping_add(bytes.len() as u64).wrapping_add_signed(distance.into())))
    })
}

/// Returns the code that can run after an entry, up to the first gap in it. So a caller that ends in a jump is no part of its callee.
fn unbroken_from(text: &Text, entry: u64) -> Range<u64> {
    let (mut waiting, mut blocks) = (vec![entry], BTreeMap::new());
    while let Some(address) = waiting.pop() {
        if address.wrapping_sub(entry) < FUNCTION_BYTES && !blocks.contains_key(&address) {
            blocks.insert(address, follow(text, address, None, &mut waiting));
        }
    }
    let join = |end: u64, (start, own_end): (u64, u64)| {
        if start.saturating_sub(end) < PADDING_BYTES { end.max(own_end) } else { end }
    };
    entry..blocks.into_iter().fold(entry, join)
}

/// Adds where the code may go on, and returns its end. Without the end of its function, it ends at its first jump.
fn follow(text: &Text, start: u64, function_end: Option<u64>, targets: &mut Vec<u64>) -> u64 {
    const LONGEST_INSTRUCTION: u64 = 15;
    let length = function_end.map_or(BLOCK_BYTES + LONGEST_INSTRUCTION, |end| end - start);
    let rest = text.bytes.get(start.wrapping_sub(text.start) as usize..).unwrap_or_default();
    let instructions = Function::decode(text.arch, start, &rest[..rest.len().min(length as usize)]).instructions;
    for (index, it) in instructions.iter().enumerate() {
        let next = it.address + u64::from(it.length);
        if let Flow::Jump(target) | Flow::Branch(target) = it.flow {
            targets.push(target);
        }
        // Padding after a call shows that it does not return, and that another function follows.
        let is_padded = it.is_call() && instructions.get(index + 1).is_some_and(|it| it.kind == Kind::Nop);
        match it.flow {
            _ if function_end.is_some() => {}
            Flow::Jump(_) | Flow::End | Flow::IndirectJump => return next,
            _ if is_padded => return next,
            _ if matches!(it.flow, Flow::Branch(_)) || next >= start + BLOCK_BYTES => {
                targets.push(next);
                return next;
            }
            _ => {}
        }
    }
    function_end.unwrap_or(start)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const START: u64 = 0x1000;
    const CONSTANTS: u64 = 0x2000;
    /// `main` ends in a jump to a function that pushes, loads the first constant's address and returns. Another follows.
    const CODE: [&[u8]; 5] = [
        &[0xe9, 0x3b, 0, 0, 0],
        &[0xcc; 0x3b],
        &[0x53, 0x48, 0x8d, 0x3d, 0xb8, 0x0f, 0, 0],
        &[0x5b, 0xc3],
        &[0x53, 0x5b, 0xc3],
    ];

    fn named(bytes: &[u8], constants: &str) -> Vec<Range<u64>> {
        let text = Text { arch: Arch::X86_64, start: START, bytes, function_at: &|_| None };
        linked_in(CONSTANTS, constants.as_bytes(), &text).functions().map(|it| it.addresses).collect()
    }

    #[test]
    fn only_the_function_that_refers_to_an_allocators_constant_is_named() {
        assert_eq!(named(&CODE.concat(), "malloc(): corrupted top size").pop(), Some(0x1040..0x104a));
        assert_eq!(named(&CODE.concat(), "malloc() failed"), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damaged_code_gives_names_inside_it_or_none(damage in prop::collection::vec((0..0x4dusize, any::<u8>()), 0..8)) {
            let mut code = CODE.concat();
            damage.into_iter().for_each(|(offset, byte)| code[offset] = byte);
            for function in named(&code, "malloc(): corrupted top size") {
                prop_assert!(function.end <= START + code.len() as u64 + PADDING_BYTES);
            }
        }
    }
}
