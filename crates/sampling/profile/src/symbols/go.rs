//! The table of functions and lines that Go's runtime keeps for its own stack traces, and that survives stripping.
//!
//! It has had this form since Go 1.18.

use std::ops::Range;

use object::{Object, ObjectSection};

use crate::binary::{Elf, GO_SECTIONS};

const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

pub struct GoTable {
    bytes: Vec<u8>,
    /// The size of the smallest instruction.
    quantum: u64,
    functions: usize,
    text: u64,
    /// Where each part of the table begins.
    names: usize,
    units: usize,
    files: usize,
    changes: usize,
    index: usize,
    /// Functions keep their trees of inlined calls here. It is empty if they were not found.
    trees: Vec<u8>,
}

impl GoTable {
    pub(crate) fn of(elf: &Elf) -> Option<Self> {
        let section = GO_SECTIONS.iter().find_map(|name| elf.section_by_name(name))?;
        let mut table = Self::parse(section.data().ok()?.to_vec(), elf.section_by_name(".text")?.address())?;
        if let Some((text, trees)) = table.addresses_in_module(elf, section.address()) {
            let rest = elf.sections().find_map(|it| {
                it.data()
                    .ok()?
                    .get(trees.checked_sub(it.address()).filter(|&at| at < it.size() && it.address() > 0)? as usize..)
            });
            (table.text, table.trees) = (text, rest.unwrap_or_default().to_vec());
        }
        Some(table)
    }

    /// The runtime's record of the program begins with the addresses of this table and of its names. Returns those that it
    /// has for the code and for the trees.
    fn addresses_in_module(&self, elf: &Elf, own_address: u64) -> Option<(u64, u64)> {
        const TEXT: usize = 22;
        let trees = if self.is_before_1_20() { 38 } else { 40 };
        let data = [".go.module", ".noptrdata"].iter().find_map(|name| elf.section_by_name(name))?.data().ok()?;
        let words = Vec::from_iter(data.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
        let record = words
            .windows(trees + 1)
            .find(|it| it[..2] == [own_address, own_address.wrapping_add(self.names as u64)])?;
        Some((record[TEXT], record[trees]))
    }

    fn is_before_1_20(&self) -> bool {
        self.word(0) == Some(MAGICS[0] as usize)
    }

    /// `code_start` serves where the table's own start is left for the loader to fill in.
    pub fn parse(bytes: Vec<u8>, code_start: u64) -> Option<Self> {
        let ([a, b, c, d, 0, 0, quantum, 8], rest) = bytes.split_first_chunk()? else { return None };
        let words =
            rest.as_chunks().0.first_chunk::<8>().filter(|_| MAGICS.contains(&u32::from_le_bytes([*a, *b, *c, *d])))?;
        let [functions, _, text, names, units, files, changes, index] = words.map(u64::from_le_bytes);
        let [functions, names, units, files, changes, index] =
            [functions, names, units, files, changes, index].map(|offset| offset.min(bytes.len() as u64) as usize);
        let (quantum, text) = (u64::from(*quantum), if text == 0 { code_start } else { text });
        Some(Self { bytes, quantum, functions, text, names, units, files, changes, index, trees: Vec::new() })
    }

    pub fn functions(&self) -> impl Iterator<Item = (Range<u64>, &str)> {
        (0..self.functions).map_while(|number| {
            let name = self.text_at(self.names + self.field(number, 1)?)?;
            Some((self.start_of(number)?..self.start_of(number + 1)?, name))
        })
    }

    /// The file and the line, which are those of an inlined callee where there is one.
    pub fn line_at(&self, address: u64) -> Option<(&str, u32)> {
        let (low, offset) = self.function_around(address)?;
        let [file, line] = [5, 6].map(|field| self.value_at(self.field(low, field)?, offset));
        let name = self.word(self.units + 4 * (self.field(low, 8)? + file? as usize))?;
        Some((self.text_at(self.files + name)?, line?))
    }

    /// Returns the name of the innermost inlined function, and an address that is on the line of its call.
    pub fn inlined_at(&self, address: u64) -> Option<(&str, u64)> {
        const INDEX_TABLE: usize = 2;
        const TREE: usize = 3;
        let (function, offset) = self.function_around(address)?;
        let (fields, entry_bytes, name_at) = if self.is_before_1_20() { (10, 20, 12) } else { (11, 16, 4) };
        let (tables, others) = (self.field(function, 7)?, self.field(function, fields - 1)? >> 24);
        (tables > INDEX_TABLE && others > TREE).then_some(())?;
        let index = self.value_at(self.field(function, fields + INDEX_TABLE)?, offset)? as usize;
        let entry = self.trees.get(self.field(function, fields + tables + TREE)? + index * entry_bytes + name_at..)?;
        let [name, call] = entry.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
        Some((self.text_at(self.names + name as usize)?, (address - offset).checked_add(call.into())?))
    }

    pub(crate) fn bounds_at(&self, address: u64) -> Option<Range<u64>> {
        let (function, _) = self.function_around(address)?;
        Some(self.start_of(function)?..self.start_of(function + 1)?)
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        self.text_at(self.names + self.field(self.function_around(address)?.0, 1)?)
    }

    /// Returns how far the function has moved the stack pointer by then. It is None where it may have changed stacks.
    pub fn frame_bytes_at(&self, address: u64) -> Option<u64> {
        const IS_OUTERMOST_OR_CHANGES_STACKS: usize = 3 << 8;
        let (function, offset) = self.function_around(address)?;
        // Go 1.20 put the function's first line before its flags.
        let flags = self.field(function, if self.is_before_1_20() { 9 } else { 10 })?;
        self.value_at(self.field(function, 4)?, offset)
            .filter(|_| flags & IS_OUTERMOST_OR_CHANGES_STACKS == 0)
            .map(u64::from)
    }

    /// Returns the function's number, and how far into it the address lies.
    fn function_around(&self, address: u64) -> Option<(usize, u64)> {
        let (mut low, mut high) = (0, self.functions);
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.start_of(middle)? <= address { low = middle } else { high = middle }
        }
        Some((low, address.checked_sub(self.start_of(low)?)?)).filter(|_| Some(address) < self.start_of(high))
    }

    fn word(&self, at: usize) -> Option<usize> {
        Some(u32::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?) as usize)
    }

    /// No name is longer than this, and a damaged table must not make each take as long as all.
    fn text_at(&self, at: usize) -> Option<&str> {
        const LONGEST: usize = 4096;
        let rest = self.bytes.get(at..self.bytes.len().min(at + LONGEST))?;
        Some(rest.split(|&byte| byte == 0).next()?.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
    }

    fn start_of(&self, function: usize) -> Option<u64> {
        self.text.checked_add(self.word(self.index + 8 * function)? as u64)
    }

    /// A function's record is words: 1 is its name, 4 its frame sizes, 5 and 6 are its files and lines, and 8 its unit.
    fn field(&self, function: usize, number: usize) -> Option<usize> {
        self.word(self.index + self.word(self.index + 8 * function + 4)? + 4 * number)
    }

    /// A list of changes has, for each, a signed step of the value and the length of code for which it then holds.
    fn value_at(&self, list: usize, offset: u64) -> Option<u32> {
        let mut bytes = self.bytes.get(self.changes + list..).filter(|_| list != 0)?.iter();
        let mut varint = || {
            let mut number = 0u64;
            (0..5).map_while(|place| bytes.next().map(|&byte| (place, byte))).find_map(|(place, byte)| {
                number |= u64::from(byte & 0x7f) << (7 * place);
                (byte < 0x80).then_some(number)
            })
        };
        let (mut value, mut reach) = (-1i64, 0);
        while reach <= offset {
            let step = varint().filter(|&step| step != 0 || reach == 0)?;
            value = value.checked_add(if step & 1 == 1 { !(step >> 1) as i64 } else { (step >> 1) as i64 })?;
            reach = reach.checked_add(varint()? * self.quantum)?;
        }
        value.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// One function of 16 bytes at 0x1000, whose second half is on line 9 and its first on line 7.
    fn table() -> Vec<u8> {
        let header = [1u64, 1, 0x1000, 72, 80, 84, 92, 104].map(u64::to_le_bytes);
        let index = [0u32, 12, 16, 0, 0, 0, 0, 0, 1, 4, 0, 0].map(u32::to_le_bytes);
        let changes = [0, 2, 16, 0, 16, 8, 4, 8, 0, 0, 0, 0];
        [
            &[0xf1, 0xff, 0xff, 0xff, 0, 0, 1, 8],
            header.as_flattened(),
            b"main.f\0\0",
            &[0; 4],
            b"/a/b.go\0",
            &changes,
            index.as_flattened(),
        ]
        .concat()
    }

    #[test]
    fn an_address_has_its_function_and_line() {
        let table = GoTable::parse(table(), 0).unwrap();
        assert_eq!(Vec::from_iter(table.functions()), [(0x1000..0x1010, "main.f")]);
        let lines = [0xfff, 0x1007, 0x1008, 0x1010].map(|address| table.line_at(address));
        assert_eq!(lines, [None, Some(("/a/b.go", 7)), Some(("/a/b.go", 9)), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_table_names_no_more_functions_than_fit(damage in prop::collection::vec((8..152usize, any::<u8>()), 1..6)) {
            let mut bytes = table();
            damage.iter().for_each(|&(at, byte)| bytes[at] = byte);
            let table = GoTable::parse(bytes, 0).unwrap();
            let functions = Vec::from_iter(table.functions());
            functions.iter().for_each(|(addresses, _)| _ = (table.line_at(addresses.start), table.inlined_at(addresses.start), table.frame_bytes_at(addresses.start)));
            prop_assert!(functions.len() <= 152 / 8);
        }
    }
}
