//! The pieces of HotSpot's code cache, and which methods were inlined at each address of a compiled one.

use std::ops::Range;

use super::stream::Stream;
use super::structs::Structs;
use crate::Peek;

const MOST_INLINED: usize = 64;

/// A method's address, and the index of a bytecode in it.
pub(super) type Scope = (u64, i32);

pub(super) struct Blob {
    pub addresses: Range<u64>,
    /// It includes the return address, and is 0 for a stub that has no frame of a fixed size.
    pub frame_bytes: u64,
    /// Before this address the frame is still being built.
    pub frame_is_whole_from: u64,
    pub compiled: Option<Compiled>,
}

pub(super) struct Compiled {
    pub method: u64,
    /// No other compilation has this number.
    pub number: u64,
    /// Each address that the compiler described has the offset of its innermost scope.
    points: Vec<(u64, usize)>,
    scopes: Vec<u8>,
    methods: u64,
}

impl Blob {
    pub fn around(memory: &impl Peek, structs: &Structs, address: u64) -> Option<Self> {
        let start = start_of_blob(memory, structs, address)?;
        let int = |name: &str| structs.int(memory, start, name);
        let addresses = Some(start..start.checked_add(int("CodeBlob._size")?)?).filter(|it| it.contains(&address))?;
        let code = structs
            .word(memory, start, "CodeBlob._code_begin")
            .or_else(|| Some(start + int("CodeBlob._code_offset")?))?;
        let name = memory.c_text(structs.word(memory, start, "CodeBlob._name")?)?;
        // The field became 16 bits wide. No frame takes longer to build, and -1 says that it is never whole.
        let whole_from = memory.short(start, structs.get("CodeBlob._frame_complete_offset")?)? as i16;
        Some(Self {
            addresses,
            frame_bytes: 8 * int("CodeBlob._frame_size").unwrap_or(0),
            frame_is_whole_from: code.checked_add(whole_from.max(0) as u64)?,
            compiled: if name.ends_with("nmethod") {
                Some(Compiled::read(memory, structs, start, code)?)
            } else {
                None
            },
        })
    }

    /// Compiled code is thrown away, and other code takes its place. What cannot be read any more has not been replaced.
    pub fn is_still_there(&self, memory: &impl Peek, structs: &Structs) -> bool {
        let number = || memory.int(self.addresses.start, structs.get("nmethod._compile_id")?);
        self.compiled.as_ref().is_none_or(|compiled| number().is_none_or(|it| it as u64 == compiled.number))
    }
}

/// Each segment of a heap has a byte that says how far back to look for the start of its block.
fn start_of_blob(memory: &impl Peek, structs: &Structs, address: u64) -> Option<u64> {
    const MOST_HEAPS: u64 = 8;
    const MOST_HOPS: usize = 4096;
    const FREE: u8 = 0xff;
    let heaps = structs.word(memory, 0, "CodeCache._heaps")?;
    let (count, list) = (
        structs.int(memory, heaps, "GrowableArrayBase._len")?,
        structs.word(memory, heaps, "GrowableArray<int>._data")?,
    );
    (0..count.min(MOST_HEAPS)).find_map(|index| {
        let heap = memory.word(list, 8 * index)?;
        let bound = |space: &str, end: &str| structs.word(memory, heap.wrapping_add(structs.get(space)?), end);
        let low = bound("CodeHeap._memory", "VirtualSpace._low")?;
        (low..bound("CodeHeap._memory", "VirtualSpace._high")?).contains(&address).then_some(())?;
        let (map, shift) = (
            bound("CodeHeap._segmap", "VirtualSpace._low")?,
            structs.int(memory, heap, "CodeHeap._log2_segment_size")? % 32,
        );
        let mut segment = (address - low) >> shift;
        for _ in 0..MOST_HOPS {
            match memory.byte(map, segment)? {
                0 => return (low + (segment << shift)).checked_add(structs.get("HeapBlock")?),
                FREE => return None,
                back => segment = segment.checked_sub(back.into())?,
            }
        }
        None
    })
}

impl Compiled {
    fn read(memory: &impl Peek, structs: &Structs, start: u64, code: u64) -> Option<Self> {
        let (word, int) =
            (|name: &str| structs.word(memory, start, name), |name: &str| structs.int(memory, start, name));
        let from = |base: u64, name: &str| base.checked_add(int(name)?);
        // JDK 23 moved the descriptions out of the code cache, and JDK 25 the list of methods.
        let tables = || match word("nmethod._immutable_data") {
            Some(data) => {
                let scopes = from(data, "nmethod._scopes_data_offset")?..from(data, "nmethod._immutable_data_size")?;
                let methods = match word("CodeBlob._mutable_data") {
                    Some(mutable) => from(mutable, "CodeBlob._relocation_size")?,
                    None => {
                        from(start, "CodeBlob._data_offset")?
                            + u64::from(memory.short(start, structs.get("nmethod._metadata_offset")?)?)
                    }
                };
                Some((from(data, "nmethod._scopes_pcs_offset")?..scopes.start, scopes, methods))
            }
            None => {
                let points = from(start, "nmethod._scopes_pcs_offset")?..from(start, "nmethod._dependencies_offset")?;
                let scopes = word("CompiledMethod._scopes_data_begin")?..points.start;
                Some((points, scopes, from(start, "nmethod._metadata_offset")?))
            }
        };
        let (points, scopes, methods) = tables().unwrap_or_default();
        let [points, scopes] =
            [points, scopes].map(|it| memory.bytes(it.start, 0, it.end.wrapping_sub(it.start)).unwrap_or_default());
        let points = points.chunks(structs.get("PcDesc")?.max(1) as usize).filter_map(|point| {
            let field = |name: &str| u64::try_from(point.int(0, structs.get(name)?)?).ok();
            Some((
                code.checked_add(field("PcDesc._pc_offset")?)?,
                field("PcDesc._scope_decode_offset").filter(|&it| it > 0)? as usize,
            ))
        });
        Some(Self {
            method: memory.word(start, structs.first(&["nmethod._method", "CompiledMethod._method"])?)?,
            number: int("nmethod._compile_id")?,
            points: points.collect(),
            scopes,
            methods,
        })
    }

    /// A call returns to an address that is described, unless it is in the wrapper of a native method.
    pub fn may_return_to(&self, address: u64) -> bool {
        self.points.is_empty() || self.points.binary_search_by_key(&address, |point| point.0).is_ok()
    }

    /// Returns the scopes at an address, innermost first, or none if they are not described.
    ///
    /// Only calls and safepoints are. Code between two is of the methods that both are in, and may be of a callee's that
    /// was inlined whole.
    pub fn scopes_at(&self, memory: &impl Peek, skips_zero: bool, address: u64, is_return: bool) -> Vec<Scope> {
        let next = self.points.partition_point(|point| point.0 < address + u64::from(!is_return));
        let scopes = |point: Option<usize>| self.scopes_from(memory, skips_zero, self.points.get(point?)?.1);
        let Some(mut after) = scopes(Some(next)) else { return Vec::new() };
        if !(is_return && self.may_return_to(address)) {
            let before = scopes(next.checked_sub(1)).unwrap_or_default();
            let callers = after.iter().rev().zip(before.iter().rev()).take_while(|(one, other)| one == other).count();
            after.drain(..after.len().saturating_sub(callers + 1).max(after.len().saturating_sub(before.len().max(1))));
        }
        after
    }

    fn scopes_from(&self, memory: &impl Peek, skips_zero: bool, mut offset: usize) -> Option<Vec<Scope>> {
        let mut all = Vec::new();
        while offset != 0 && all.len() < MOST_INLINED {
            let mut stream = Stream { bytes: self.scopes.get(offset..)?, skips_zero };
            offset = stream.unsigned()? as usize;
            let method = memory.word(self.methods, 8 * u64::from(stream.unsigned()?.checked_sub(1)?))?;
            all.push((method, (stream.unsigned()? as i32).wrapping_sub(1)));
        }
        (all.last()?.0 == self.method).then_some(all)
    }
}
