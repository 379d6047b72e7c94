//! Names the stubs through which a module calls into other libraries, which have no symbols.

use std::collections::HashMap;

use object::{Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::table::SymbolTable;
use crate::binary::Elf;

/// Each stub jumps through a slot, which a relocation ties to a name.
pub(super) fn read(elf: &Elf) -> SymbolTable {
    let (mut table, symbols) = (SymbolTable::default(), elf.dynamic_symbol_table());
    let slots = elf.dynamic_relocations().into_iter().flatten().filter_map(|(slot, relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        Some((slot, symbols.as_ref()?.symbol_by_index(index).ok()?.name().ok()?))
    });
    let slots: HashMap<u64, &str> = slots.collect();
    for (name, size) in [(".plt", 16), (".plt.sec", 16), (".plt.got", 8)] {
        let Some(section) = elf.section_by_name(name) else { continue };
        for (index, stub) in section.data().unwrap_or_default().chunks_exact(size).enumerate() {
            let start = section.address().wrapping_add((index * size) as u64);
            let slot = match elf.architecture() {
                Architecture::X86_64 => x86_64_slot(start, stub),
                Architecture::Aarch64 => arm64_slot(start, stub),
                _ => None,
            };
            if let Some(name) = slot.and_then(|slot| slots.get(&slot)) {
                table.add_function(start..start.saturating_add(size as u64), name);
            }
        }
    }
    table.prefer_latest();
    table
}

/// `jmp [rip + offset]`, perhaps after `endbr64`.
fn x86_64_slot(start: u64, stub: &[u8]) -> Option<u64> {
    let jump = stub.windows(2).position(|opcode| opcode == [0xff, 0x25])?;
    let offset = i32::from_le_bytes(*stub[jump + 2..].first_chunk()?);
    Some(start.wrapping_add(jump as u64 + 6).wrapping_add_signed(offset.into()))
}

/// `adrp x16, page` and then `ldr x17, [x16, offset]`.
fn arm64_slot(start: u64, stub: &[u8]) -> Option<u64> {
    let [page, load, ..] = stub.as_chunks().0 else { return None };
    let (page, load) = (u32::from_le_bytes(*page), u32::from_le_bytes(*load));
    let pages = ((page << 8) as i32 >> 13) << 2 | (page >> 29 & 3) as i32;
    let slot =
        (start & !0xfff).wrapping_add_signed(i64::from(pages) << 12).wrapping_add((load >> 10 & 0xfff) as u64 * 8);
    (page & 0x9f00_001f == 0x9000_0010).then_some(slot)
}
