//! A module's ELF symbols.

use std::cmp::Reverse;
use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};
use stallscope_evidence::Variable;

use super::names;
use crate::binary::Elf;

const MOST_VARIABLES: usize = 4000;

pub(super) struct Symbol<'data> {
    pub name: &'data str,
    pub addresses: Range<u64>,
}

#[derive(Default)]
pub(super) struct SymbolTable<'data> {
    functions: Vec<Symbol<'data>>,
    variables: Vec<Symbol<'data>>,
    /// Whether the module uses a Fortran runtime, so that a trailing underscore is decoration.
    pub has_fortran: bool,
}

impl<'data> SymbolTable<'data> {
    pub fn read<'file>(files: impl Iterator<Item = &'file Elf<'data>>) -> Self
    where
        'data: 'file,
    {
        let mut table = Self::default();
        for elf in files {
            for symbol in elf.dynamic_symbols().chain(elf.symbols()) {
                let Ok(name) = symbol.name() else { continue };
                table.has_fortran |=
                    ["_gfortran_", "_FortranA", "for_set_reentrancy"].iter().any(|prefix| name.starts_with(prefix));
                let entry =
                    Symbol { name, addresses: symbol.address()..symbol.address().saturating_add(symbol.size()) };
                match symbol.kind() {
                    _ if symbol.is_undefined() || entry.addresses.is_empty() => {}
                    SymbolKind::Text => table.functions.push(entry),
                    SymbolKind::Data => table.variables.push(entry),
                    _ => {}
                }
            }
        }
        for symbols in [&mut table.functions, &mut table.variables] {
            // Of several aliases, the public name has the fewest leading underscores.
            let underscores = |name: &str| name.len() - name.trim_start_matches('_').len();
            symbols.sort_by_key(|symbol| (symbol.addresses.start, underscores(symbol.name), symbol.name.len()));
            symbols.dedup_by_key(|symbol| symbol.addresses.start);
        }
        table
    }

    /// Never the nearest symbol before the address, which in a stripped library is unrelated code.
    pub fn function_at(&self, address: u64) -> Option<&Symbol<'data>> {
        let after = self.functions.partition_point(|symbol| symbol.addresses.start <= address);
        self.functions[..after].last().filter(|symbol| symbol.addresses.contains(&address))
    }

    /// The largest globals, leaving out C++ virtual tables and type information.
    pub fn variables(&self) -> Vec<Variable> {
        let size = |symbol: &Symbol| symbol.addresses.end - symbol.addresses.start;
        let mut largest: Vec<&Symbol> =
            self.variables.iter().filter(|symbol| !symbol.name.starts_with("_ZT")).collect();
        largest.sort_by_key(|symbol| Reverse(size(symbol)));
        let named = largest.into_iter().take(MOST_VARIABLES).filter_map(|symbol| {
            let name = names::demangle(symbol.name, self.has_fortran).function?;
            Some(Variable { name, address: symbol.addresses.start, size: size(symbol) })
        });
        named.collect()
    }
}
