//! The tables in which HotSpot describes its own structures to debuggers.

use foldhash::HashMap;

use crate::Peek;

/// `Structs::read` takes the addresses of these.
pub const EXPORTS: [&str; 11] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
];
const MOST_ENTRIES: u64 = 4096;

/// By `Type.field` it has the offset of a field or the address of a static one, and by `Type` the size.
pub(super) struct Structs(HashMap<String, u64>);

impl Structs {
    pub fn read(memory: &impl Peek, exports: [Option<u64>; 11]) -> Option<Self> {
        let values: Vec<u64> = exports.iter().map(|&address| memory.word(address?, 0)).collect::<Option<_>>()?;
        let [fields, stride, owner, name, offset, address, types, type_stride, type_name, size, is_static] = values[..]
        else {
            return None;
        };
        let entries = |table: u64, stride: u64| {
            (0..MOST_ENTRIES).map_while(move |it| memory.bytes(table, it.wrapping_mul(stride), stride.min(256)))
        };
        let text = |entry: &[u8], at: u64| memory.c_text(entry.word(0, at)?);
        let fields = entries(fields, stride).map_while(|entry| {
            let value = entry.word(0, if entry.int(0, is_static)? != 0 { address } else { offset })?;
            Some((format!("{}.{}", text(&entry, owner)?, text(&entry, name)?), value))
        });
        let sizes =
            entries(types, type_stride).map_while(|entry| Some((text(&entry, type_name)?, entry.word(0, size)?)));
        Some(Self(fields.chain(sizes).collect()))
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    /// Fields move between types from one version to the next.
    pub fn first(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn word(&self, memory: &impl Peek, base: u64, name: &str) -> Option<u64> {
        memory.word(base, self.get(name)?)
    }

    pub fn int(&self, memory: &impl Peek, base: u64, name: &str) -> Option<u64> {
        memory.int(base, self.get(name)?)?.try_into().ok()
    }

    pub fn symbol(&self, memory: &impl Peek, address: u64) -> Option<String> {
        let length = memory.short(address, self.get("Symbol._length")?)?;
        let text = String::from_utf8(memory.bytes(address, self.get("Symbol._body")?, length.into())?).ok()?;
        (!text.is_empty() && !text.contains(char::is_control)).then_some(text)
    }

    /// Returns the address of the value of an `-XX` option.
    pub fn flag(&self, memory: &impl Peek, wanted: &str) -> Option<u64> {
        let (count, size) = (self.word(memory, 0, "JVMFlag.numFlags")?.min(MOST_ENTRIES), self.get("JVMFlag")?);
        let table = memory.bytes(self.word(memory, 0, "JVMFlag.flags")?, 0, count.checked_mul(size)?)?;
        let name_of = |flag: &[u8]| memory.c_text(flag.word(0, self.get("JVMFlag._name")?)?);
        let flag = table.chunks(size.max(1) as usize).find(|flag| name_of(flag).as_deref() == Some(wanted))?;
        flag.word(0, self.get("JVMFlag._addr")?)
    }
}
