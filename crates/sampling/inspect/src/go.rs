//! Goroutines. Their records are never freed, and have begun alike in every version.

use crate::Peek;

const STACK_LOW: u64 = 0;
const STACK_HIGH: u64 = 8;
const SAVED_STACK_POINTER: u64 = 56;
const SAVED_IP: u64 = 64;
const ITSELF: u64 = 72;
const STACK_BYTES: u64 = 2048;

/// Where a goroutine will go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Resumption {
    pub ip: u64,
    pub stack_pointer: u64,
    stack_end: u64,
}

/// Returns None if this is no goroutine, and Some(None) while it runs.
pub fn resumption(memory: &impl Peek, goroutine: u64) -> Option<Option<Resumption>> {
    let record = memory.array::<80>(goroutine, 0)?;
    let [low, stack_end, stack_pointer, ip, itself] = [STACK_LOW, STACK_HIGH, SAVED_STACK_POINTER, SAVED_IP, ITSELF]
        .map(|offset| record.word(0, offset).unwrap_or(0));
    (itself == goroutine)
        .then(|| (low..stack_end).contains(&stack_pointer).then_some(Resumption { ip, stack_pointer, stack_end }))
}

/// Returns the goroutines whose records share a page with this one's. The allocator keeps objects of one size together.
pub fn neighbours(memory: &impl Peek, goroutine: u64) -> Vec<u64> {
    const PAGE: u64 = 8192;
    let start = goroutine - goroutine % PAGE;
    let page = memory.bytes(start, 0, PAGE).unwrap_or_default();
    (0..PAGE).step_by(8).filter(|&at| page.word(at, ITSELF) == Some(start + at)).map(|at| start + at).collect()
}

/// Returns the innermost part of its stack, unless it has moved on meanwhile.
pub fn stack(memory: &impl Peek, goroutine: u64, at: Resumption) -> Option<Vec<u8>> {
    let bytes = memory.bytes(at.stack_pointer, 0, (at.stack_end - at.stack_pointer).min(STACK_BYTES))?;
    (resumption(memory, goroutine)? == Some(at)).then_some(bytes)
}
