//! Records and feature sections as bytes.

pub use crate::fields::words;
use crate::{BuildId, Map, Mode, kind, misc};

pub fn halves(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Empty if it is too long for the format.
pub fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let Ok(size) = u16::try_from(8 + body.len()) else { return Vec::new() };
    [&words(&[u64::from(kind) | u64::from(misc) << 32 | u64::from(size) << 48]), body].concat()
}

/// `trailer` is what the event adds to each record but a sample.
pub fn name(pid: u32, tid: u32, name: &str, trailer: &[u8]) -> Vec<u8> {
    record(kind::COMM, 0, &[&halves(&[pid, tid]), &padded(name), trailer].concat())
}

pub fn mapping(pid: u32, map: &Map, trailer: &[u8]) -> Vec<u8> {
    const PRIVATE: u32 = 2;
    let mut identity = words(&[0, map.inode, 0]);
    let mut flags = mode_bits(map.mode) | if map.is_data { misc::MMAP_DATA } else { 0 };
    if (1..=20).contains(&map.build_id.len()) {
        identity = [halves(&[map.build_id.len() as u32]), map.build_id.clone()].concat();
        identity.resize(24, 0);
        flags |= misc::MMAP_BUILD_ID;
    }
    let extent = words(&[map.start, map.end.wrapping_sub(map.start), map.file_offset]);
    let protection = halves(&[if map.is_data { 3 } else { 5 }, PRIVATE]);
    let tid = if map.mode == Mode::Kernel { 0 } else { pid };
    let body = [&halves(&[pid, tid]), &extent, &identity, &protection, &padded(&map.path), trailer].concat();
    record(kind::MMAP2, flags, &body)
}

pub fn build_id(entry: &BuildId) -> Vec<u8> {
    let mut id = entry.id.clone();
    id.resize(20, 0);
    let body = [halves(&[u32::MAX]), id, halves(&[entry.id.len().min(20) as u32]), padded(&entry.path)].concat();
    record(0, mode_bits(entry.mode) | misc::BUILD_ID_SIZE, &body)
}

pub fn string(text: &str) -> Vec<u8> {
    let bytes = padded(text);
    [halves(&[bytes.len() as u32]), bytes].concat()
}

/// How many items there are, and then each.
pub fn list(items: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let items = Vec::from_iter(items);
    [halves(&[items.len() as u32]), items.concat()].concat()
}

pub(crate) fn mode_bits(mode: Mode) -> u16 {
    if mode == Mode::Kernel { misc::KERNEL } else { misc::USER }
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = crate::bytes_of_path(text);
    bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
    bytes
}
