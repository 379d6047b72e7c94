//! Writes a perf.data that is whole after every step, so that a killed writer leaves a readable file.
//!
//! The table of features must follow the data, but the sections themselves may lie anywhere. Those
//! known at the start go before the data, and the table is written anew after each batch of records.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use crate::encode::{halves, record, string, words};
use crate::header::HEADER_BYTES;
use crate::{MAGIC, Raw, feature, kind, records};

/// perf unpacks each compressed record into a buffer of the size that the header gives.
const UNPACKED_BYTES: usize = 1 << 20;
/// What fits one record.
const PACKED_RECORD_BYTES: usize = (1 << 16) - 16;

/// An event as the file describes it.
pub struct Described {
    /// The `perf_event_attr`, which has the same size for all.
    pub attr: Vec<u8>,
    pub name: String,
    pub ids: Vec<u64>,
}

pub struct Writer {
    file: File,
    /// The header's words before the size of the data.
    front: Vec<u8>,
    data_start: u64,
    data_size: u64,
    sections: BTreeMap<u8, [u64; 2]>,
    packer: Option<zstd::Encoder<'static, Vec<u8>>>,
}

impl Writer {
    /// `level` is zstd's, if records are to be compressed.
    pub fn create(
        file: File,
        events: &[Described],
        mut features: Vec<(u8, Vec<u8>)>,
        level: Option<i32>,
    ) -> io::Result<Self> {
        features.push((feature::EVENTS, describe(events)));
        if let Some(level) = level {
            const ZSTD: u32 = 1;
            features.push((feature::COMPRESSION, halves(&[0, ZSTD, level as u32, 0, 2 * UNPACKED_BYTES as u32])));
        }
        let mut before = Vec::new();
        let mut place = |bytes: &[u8]| {
            let offset = HEADER_BYTES + before.len() as u64;
            before.extend(bytes);
            before.resize(before.len().next_multiple_of(8), 0);
            [offset, bytes.len() as u64]
        };
        let sections = features.iter().map(|(number, section)| (*number, place(section))).collect();
        let attrs = Vec::from_iter(events.iter().map(|e| [e.attr.clone(), words(&place(&words(&e.ids)))].concat()));
        let [attrs_start, attrs_size] = place(&attrs.concat());
        let data_start = HEADER_BYTES + before.len() as u64;
        let attr_size = attrs.first().map_or(0, Vec::len) as u64;
        let front = [&MAGIC[..], &words(&[HEADER_BYTES, attr_size, attrs_start, attrs_size, data_start])].concat();
        file.write_all_at(&before, HEADER_BYTES)?;
        let packer = level.map(|level| zstd::Encoder::new(Vec::new(), level)).transpose()?;
        let mut writer = Self { file, front, data_start, data_size: 0, sections, packer };
        // perf refuses a file with no records at all.
        writer.commit(&record(kind::FINISHED_ROUND, 0, &[]))?;
        Ok(writer)
    }

    pub fn data_bytes(&self) -> u64 {
        self.data_size
    }

    /// Adds whole records, which are all that the rings held at one look. If it fails, the file is as it was.
    pub fn append_round(&mut self, round: &mut Vec<u8>) -> io::Result<()> {
        if let Some(packer) = &mut self.packer {
            *round = pack(packer, round)?;
        }
        round.extend(record(kind::FINISHED_ROUND, 0, &[]));
        self.commit(round).inspect_err(|_| self.take_back())
    }

    /// Adds the sections that are known only at the end.
    pub fn finish(mut self, features: Vec<(u8, Vec<u8>)>) -> io::Result<()> {
        let earlier = self.sections.clone();
        let mut offset = self.data_start + self.data_size + 16 * (earlier.len() + features.len()) as u64;
        let written = features.iter().try_for_each(|(number, section)| {
            self.sections.insert(*number, [offset, section.len() as u64]);
            self.file.write_all_at(section, offset).map(|()| offset += section.len() as u64)
        });
        written.and_then(|()| self.commit(&[])).inspect_err(|_| {
            self.sections = earlier;
            self.take_back()
        })
    }

    fn commit(&mut self, records: &[u8]) -> io::Result<()> {
        let end = self.data_start + self.data_size;
        // The records overwrite the old table, so the header must not point to it meanwhile.
        self.write_header([0; 4])?;
        self.file.write_all_at(records, end)?;
        self.file.write_all_at(
            &words(Vec::from_iter(self.sections.values().copied()).as_flattened()),
            end + records.len() as u64,
        )?;
        self.data_size += records.len() as u64;
        let mut bitmap = [0; 4];
        self.sections.keys().for_each(|number| bitmap[usize::from(number / 64)] |= 1 << (number % 64));
        self.write_header(bitmap)
    }

    /// The old table's place is still allocated, so this works on a full disk.
    fn take_back(&mut self) {
        let _ = self.file.set_len(self.data_start + self.data_size + 16 * self.sections.len() as u64);
        let _ = self.commit(&[]);
    }

    fn write_header(&self, bitmap: [u64; 4]) -> io::Result<()> {
        self.file.write_all_at(&[self.front.clone(), words(&[self.data_size, 0, 0]), words(&bitmap)].concat(), 0)
    }
}

fn describe(events: &[Described]) -> Vec<u8> {
    let each = events.iter().flat_map(|event| {
        [event.attr.clone(), halves(&[event.ids.len() as u32]), string(&event.name), words(&event.ids)]
    });
    let counts = halves(&[events.len() as u32, events.first().map_or(0, |event| event.attr.len() as u32)]);
    [counts].into_iter().chain(each).flatten().collect()
}

fn pack(packer: &mut zstd::Encoder<Vec<u8>>, mut round: &[u8]) -> io::Result<Vec<u8>> {
    let mut packed = Vec::new();
    while !round.is_empty() {
        let ends = records(round).map(Raw::size).scan(0, |end, size| {
            *end += size;
            Some(*end)
        });
        let (piece, rest) = round.split_at(ends.take_while(|&end| end <= UNPACKED_BYTES).last().unwrap_or(round.len()));
        packer.write_all(piece)?;
        packer.flush()?;
        packed.extend(packer.get_ref().chunks(PACKED_RECORD_BYTES).flat_map(|part| record(kind::COMPRESSED, 0, part)));
        packer.get_mut().clear();
        round = rest;
    }
    Ok(packed)
}
