//! Code objects, with their names and lines.

use std::sync::Arc;

use foldhash::HashMap;

use super::layout::Layout;
use super::lines::{self, Lines};
use crate::Peek;

const MOST_KNOWN: usize = 20_000;
const LONGEST_TEXT: u64 = 4096;

pub(super) struct Code {
    /// These are its fixed fields. Another code object at the same address differs in some.
    pub fields: Vec<u8>,
    pub function: Arc<str>,
    pub file: Arc<str>,
    pub lines: Lines,
}

#[derive(Default)]
pub(super) struct Codes {
    known: HashMap<u64, Code>,
    code_type: Option<u64>,
    /// These were read since `take_new`.
    new: Vec<u64>,
}

impl Codes {
    pub fn take_new(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.new)
    }

    pub fn forget(&mut self, addresses: &[u64]) {
        addresses.iter().for_each(|address| _ = self.known.remove(address));
    }

    /// Returns None if no code object is there.
    pub fn at(&mut self, memory: &impl Peek, layout: &Layout, address: u64) -> Option<&Code> {
        let mut fields = memory.bytes(address, 0, layout.code_end)?;
        // What comes before the type counts references.
        fields.get_mut(..layout.object_type as usize)?.fill(0);
        if self.known.get(&address).is_none_or(|known| known.fields != fields) {
            let code = self.read(memory, layout, fields)?;
            if self.known.len() >= MOST_KNOWN {
                self.known.clear();
            }
            self.known.insert(address, code);
            self.new.push(address);
        }
        self.known.get(&address)
    }

    fn read(&mut self, memory: &impl Peek, layout: &Layout, fields: Vec<u8>) -> Option<Code> {
        let own_type = fields.word(0, layout.object_type)?;
        if self.code_type != Some(own_type) {
            (memory.c_text(memory.word(own_type, layout.type_name)?)? == "code").then_some(())?;
            self.code_type = Some(own_type);
        }
        let table = fields.word(0, layout.code_lines)?;
        let table = memory.bytes(table, layout.bytes_data, memory.word(table, layout.object_size)?)?;
        Some(Code {
            function: text(memory, layout, fields.word(0, layout.code_name)?)?.replace(".<locals>", "").into(),
            file: text(memory, layout, fields.word(0, layout.code_file)?)?.into(),
            lines: lines::decode(layout.minor, fields.int(0, layout.code_first_line)?, &table),
            fields,
        })
    }
}

/// The characters of a compact string follow its fields, with one, two or four bytes each.
fn text(memory: &impl Peek, layout: &Layout, address: u64) -> Option<String> {
    let fields = memory.bytes(address, 0, layout.text_data)?;
    let state = fields.int(0, layout.text_state)? >> if layout.is_free_threaded && layout.minor > 13 { 8 } else { 2 };
    let (width, is_compact, is_ascii) = (state as u64 & 7, state & 8 != 0, state & 16 != 0);
    let length = fields
        .word(0, layout.object_size)
        .filter(|&it| it <= LONGEST_TEXT && is_compact && matches!(width, 1 | 2 | 4))?;
    let more_fields = match () {
        () if is_ascii => 0,
        () if layout.minor < 12 => 24,
        () => 16,
    };
    let bytes = memory.bytes(address, layout.text_data + more_fields, length * width)?;
    let characters =
        bytes.chunks(width as usize).map(|unit| unit.iter().rev().fold(0, |all, &byte| all << 8 | u32::from(byte)));
    Some(characters.map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
}
