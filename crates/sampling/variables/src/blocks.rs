//! The size of a block from glibc's malloc, which stands just before it.
//!
//! A pointer into the middle of a block has data there. So a size counts only if the neighbours agree with it.

use std::ops::Range;

const WORD: u64 = 8;
const ALIGNMENT: u64 = 16;
const PAGE: u64 = 4096;
/// These are the low bits of a size.
const PREVIOUS_IS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
const FLAGS: u64 = 7;
const SIZES: Range<u64> = 32..1 << 44;
const NEIGHBOURS: usize = 4;

/// Returns the bytes that the block at `start` has room for.
pub(crate) fn size_at(start: u64, word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    let size_in = |field: u64| Some(field & !FLAGS).filter(|size| size % ALIGNMENT == 0 && SIZES.contains(size));
    let chunk = start.checked_sub(2 * WORD).filter(|chunk| chunk % ALIGNMENT == 0)?;
    let field = word(chunk + WORD)?;
    let size = size_in(field)?;
    if field & FLAGS == IS_MAPPED {
        let before = word(chunk)?;
        let fills_pages = chunk.checked_sub(before)? % PAGE == 0 && chunk.checked_add(size)? % PAGE == 0;
        return (fills_pages && before < size).then_some(size - 2 * WORD);
    }
    let mut next = chunk.checked_add(size).filter(|_| field & IS_MAPPED == 0)?;
    for hop in 0..NEIGHBOURS {
        let field = word(next.checked_add(WORD)?)?;
        (field & IS_MAPPED == 0 && (hop > 0 || field & PREVIOUS_IS_IN_USE != 0)).then_some(())?;
        next = next.checked_add(size_in(field)?)?;
        // The last chunk has the rest of the heap, which ends with a page.
        if next % PAGE == 0 {
            break;
        }
    }
    Some(size - WORD)
}

/// Returns the start and the size of the block around an address, if malloc mapped that by itself. Such blocks lie end to
/// end from the start of their `mapping`.
pub(crate) fn mapped_around(address: u64, mapping: u64, word: impl Fn(u64) -> Option<u64>) -> Option<(u64, u64)> {
    const MOST_BLOCKS: usize = 64;
    let size_of_chunk = |chunk: u64| {
        Some(word(chunk + WORD).filter(|field| field & FLAGS == IS_MAPPED && field % PAGE == IS_MAPPED)? & !FLAGS)
    };
    let next = |&chunk: &u64| {
        chunk.checked_add(size_of_chunk(chunk).filter(|&size| size > 0)?).filter(|&next| next <= address)
    };
    let chunk = std::iter::successors(Some(mapping), next).take(MOST_BLOCKS).last()?;
    // An aligned block has a second header further in.
    let starts = (1..=2 * PAGE / ALIGNMENT).rev().map(|step| chunk + step * ALIGNMENT);
    let end = chunk.checked_add(size_of_chunk(chunk)?).filter(|&end| address < end)?;
    starts
        .filter(|&start| start <= address)
        .find_map(|start| Some((start, size_at(start, &word).filter(|size| start + size == end)?)))
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::memory::Memory;

    #[test]
    #[cfg(target_env = "gnu")]
    fn the_sizes_of_our_own_blocks_are_found_and_their_insides_have_none() {
        let mut seed = 1u64;
        let mut index = || (seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1), seed >> 50).1;
        for words in [100, 10_000, 5_000_000] {
            let block = Vec::from_iter((0..words).map(|_| index()));
            let size =
                |at: usize| size_at(&raw const block[at] as u64, |it| Memory::of(std::process::id(), 0, &[]).word(it));
            assert!((8 * words..8 * words + PAGE).contains(&size(0).unwrap()), "{words}: {:?}", size(0));
            let mistaken = (1..words.min(2000) as usize).filter(|&at| size(at).is_some()).count();
            assert!(mistaken <= 4, "{mistaken} of {words}");
        }
    }
}
