//! Names for ranges of addresses: a module's ELF symbols, the kernel's, or a JIT compiler's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use object::read::elf::{ElfFile, FileHeader, Sym};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, ReadRef, StringTable, SymbolKind};
use stallscope_evidence::Variable;

use super::names;
use crate::binary::Elf;

const MOST_VARIABLES: usize = 4000;

pub struct Symbol<'a> {
    pub name: &'a str,
    pub addresses: Range<u64>,
}

struct Entry {
    addresses: Range<u64>,
    name: Range<u32>,
}

#[derive(Default)]
pub struct SymbolTable {
    /// All names, end to end, since a large program has a million.
    text: String,
    functions: Vec<Entry>,
    variables: Vec<Entry>,
    /// Whether the module uses a Fortran runtime, so that a trailing underscore is decoration.
    pub has_fortran: bool,
}

impl SymbolTable {
    pub(crate) fn read<'a>(files: impl Iterator<Item = &'a Elf<'a>>) -> Self {
        let mut table = Self::default();
        for elf in files {
            match elf {
                Elf::Elf32(elf) => table.add_symbols(elf),
                Elf::Elf64(elf) => table.add_symbols(elf),
                _ => {}
            }
        }
        table.prefer_public_names();
        table
    }

    fn add_symbols<'a, Header: FileHeader, Data: ReadRef<'a>>(&mut self, elf: &ElfFile<'a, Header, Data>) {
        // The lowest bit of a 32-bit Arm function only says that it is Thumb code.
        let mask = if elf.architecture() == Architecture::Arm { !1 } else { !0 };
        for (symbols, table) in
            [(elf.dynamic_symbols(), elf.elf_dynamic_symbol_table()), (elf.symbols(), elf.elf_symbol_table())]
        {
            // In one read, since asking a symbol for its name takes a system call.
            let text = elf.section_by_index(table.string_section()).and_then(|it| it.data()).unwrap_or_default();
            let names = StringTable::new(text, 0, text.len() as u64);
            for symbol in symbols {
                let Ok(Ok(name)) = symbol.elf_symbol().name(elf.endian(), names).map(str::from_utf8) else { continue };
                self.has_fortran |=
                    ["_gfortran_", "_FortranA", "for_set_reentrancy"].iter().any(|prefix| name.starts_with(prefix));
                let from = |start: u64| start..start.saturating_add(symbol.size());
                match symbol.kind() {
                    _ if symbol.is_undefined() || symbol.size() == 0 => {}
                    SymbolKind::Text => self.add_function(from(symbol.address() & mask), name),
                    SymbolKind::Data => {
                        let entry = self.entry(from(symbol.address()), name);
                        self.variables.extend(entry)
                    }
                    _ => {}
                }
            }
        }
    }

    /// Call `prefer_public_names` or `prefer_latest` when all are in.
    pub fn add_function(&mut self, addresses: Range<u64>, name: &str) {
        let entry = self.entry(addresses, name);
        self.functions.extend(entry);
    }

    fn entry(&mut self, addresses: Range<u64>, name: &str) -> Option<Entry> {
        let place = self.text.len() as u32..u32::try_from(self.text.len() + name.len()).ok()?;
        self.text += name;
        Some(Entry { addresses, name: place })
    }

    /// Of several aliases, the public name has the fewest leading underscores.
    pub fn prefer_public_names(&mut self) {
        for entries in [&mut self.functions, &mut self.variables] {
            let rank = |entry: &Entry| {
                let name = entry.symbol(&self.text).name;
                (name.len() - name.trim_start_matches('_').len(), name.len())
            };
            entries.sort_by(|a, b| a.addresses.start.cmp(&b.addresses.start).then_with(|| rank(a).cmp(&rank(b))));
            entries.dedup_by_key(|entry| entry.addresses.start);
        }
    }

    /// A JIT compiler reuses addresses, so code that later code overlaps is gone. What is left of it keeps its name, for
    /// the samples from before.
    pub fn prefer_latest(&mut self) {
        let mut taken = BTreeMap::<u64, Entry>::new();
        for Entry { addresses: Range { start, end }, name } in std::mem::take(&mut self.functions) {
            let covered =
                taken.range(..end).rev().take_while(|(_, earlier)| start < end && earlier.addresses.end > start);
            for key in Vec::from_iter(covered.map(|(&key, _)| key)) {
                let Some(Entry { addresses: old, name }) = taken.remove(&key) else { continue };
                let rest = [old.start..start, end..old.end].into_iter().filter(|rest| !rest.is_empty());
                taken.extend(rest.map(|addresses| (addresses.start, Entry { addresses, name: name.clone() })));
            }
            taken.extend((start < end).then_some((start, Entry { addresses: start..end, name })));
        }
        self.functions = taken.into_values().collect();
    }

    /// Never the nearest symbol before the address, which in a stripped library is unrelated code.
    pub fn function_at(&self, address: u64) -> Option<Symbol<'_>> {
        let after = self.functions.partition_point(|entry| entry.addresses.start <= address);
        let entry = self.functions[..after].last().filter(|entry| entry.addresses.contains(&address))?;
        let next = self.functions.get(after).map_or(u64::MAX, |next| next.addresses.start);
        Some(Symbol { addresses: entry.addresses.start..entry.addresses.end.min(next), ..entry.symbol(&self.text) })
    }

    /// The kernel is loaded at another address after each boot.
    pub fn shift(&mut self, by: u64) {
        for Entry { addresses, .. } in &mut self.functions {
            *addresses = addresses.start.wrapping_add(by)..addresses.end.wrapping_add(by);
        }
        self.functions.sort_by_key(|entry| entry.addresses.start);
    }

    pub fn functions(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.functions.iter().map(|entry| entry.symbol(&self.text))
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// The largest globals, leaving out C++ virtual tables and type information.
    pub fn variables(&self) -> Vec<Variable> {
        let size = |symbol: &Symbol| symbol.addresses.end - symbol.addresses.start;
        let all = self.variables.iter().map(|entry| entry.symbol(&self.text));
        let mut largest: Vec<Symbol> = all.filter(|symbol| !symbol.name.starts_with("_ZT")).collect();
        largest.sort_by_key(|symbol| Reverse(size(symbol)));
        let named = largest.into_iter().take(MOST_VARIABLES).filter_map(|symbol| {
            let name = names::demangle(symbol.name, self.has_fortran).function?;
            Some(Variable { name, address: symbol.addresses.start, size: size(&symbol) })
        });
        named.collect()
    }
}

impl Entry {
    fn symbol<'a>(&self, text: &'a str) -> Symbol<'a> {
        Symbol { name: &text[self.name.start as usize..self.name.end as usize], addresses: self.addresses.clone() }
    }
}
