//! Names the insides of a stripped C library's allocator after the function through which they are entered.
//!
//! `malloc` and `free` often end in a jump to a function that is not exported, and then are on no stack themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use stallscope_disasm::{Flow, Function, Kind};
use stallscope_machine::Arch;
use stallscope_runtimes::{RUNTIMES, is_among};

use super::table::SymbolTable;

const BLOCK_BYTES: u64 = 256;
const MOST_BLOCKS: usize = 4000;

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
