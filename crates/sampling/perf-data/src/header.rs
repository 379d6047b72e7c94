//! The front of a file: its events, and where its records and feature sections lie.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use crate::fields::Fields;
use crate::spe::Trace;
use crate::{Attr, Error, Events, Features, feature};

pub const MAGIC: &[u8; 8] = b"PERFILE2";
pub const HEADER_BYTES: u64 = 104;
const PIPE_HEADER_BYTES: u64 = 16;
/// Of any one table that is read whole.
const LARGEST_SECTION: u64 = 64 << 20;

#[derive(Debug, Default)]
pub struct Header {
    pub events: Events,
    pub features: Features,
    /// Where the records are, as far as the file reaches.
    pub data: Range<u64>,
    /// Whether the file ends before its header says, or its writer never closed it.
    pub is_cut_short: bool,
    /// What makes samples of the file's SPE packets, before it has heard any record.
    pub spe: Option<Trace>,
    sections: Vec<(u8, Option<Range<u64>>)>,
}

impl Header {
    pub fn read(file: &mut (impl Read + Seek)) -> Result<Self, Error> {
        let length = file.seek(SeekFrom::End(0))?;
        let front = read_range(file, 0..length.min(HEADER_BYTES))?;
        let mut fields = match front.split_at_checked(MAGIC.len()) {
            Some((magic, rest)) if magic == MAGIC => Fields(rest),
            Some((b"2ELIFREP", _)) => return Err(Error::BigEndian),
            Some((b"PERFFILE", _)) => return Err(Error::Ancient),
            _ if length == 0 => return Err(Error::Empty),
            _ if MAGIC.starts_with(&front) => return Err(Error::Truncated),
            _ => return Err(Error::NotPerfData),
        };
        let words: Vec<u64> = std::iter::from_fn(|| fields.u64()).collect();
        let (attr_size, attrs, data, bitmap) = match words[..] {
            [PIPE_HEADER_BYTES, ..] => return Ok(Self { data: PIPE_HEADER_BYTES..length, ..Self::default() }),
            [HEADER_BYTES, attr_size, attrs, attrs_size, data, data_size, _, _, a, b, c, d] => {
                (attr_size, span(attrs, attrs_size), span(data, data_size), [a, b, c, d])
            }
            [] | [HEADER_BYTES, ..] => return Err(Error::Truncated),
            _ => return Err(Error::Damaged("its header has an unknown size")),
        };
        if attrs.end > length || data.start > length {
            return Err(Error::Truncated);
        }
        let mut header = Self { events: read_events(file, attrs, attr_size, length)?, ..Self::default() };
        // perf fills in the size when it ends.
        header.is_cut_short = data.is_empty() || data.end > length;
        header.data = data.start..if header.is_cut_short { length } else { data.end };
        header.read_features(file, bitmap, length)?;
        Ok(header)
    }

    /// Sets `spe` if the file has such packets. A pipe shows that only once its records have been read.
    pub fn look_for_spe(&mut self) {
        let features = &self.features;
        let is_spe =
            |event: &crate::Event| features.pmus.get(&event.attr.kind).unwrap_or(&event.name).starts_with("arm_spe");
        let event = self.events.all.iter().position(is_spe).filter(|_| features.tracer == Some(Features::SPE));
        let midr = features.cpu_id.as_ref().and_then(|id| u32::from_str_radix(id.strip_prefix("0x")?, 16).ok());
        self.spe = event.and_then(|event| Trace::of(&mut self.events, event, midr.unwrap_or(0)));
    }

    /// None if the file has no such section, and an error if it had one that is no longer there.
    pub fn section(&self, feature: u8) -> Option<Result<Range<u64>, Error>> {
        let (_, range) = self.sections.iter().find(|(number, _)| *number == feature)?;
        Some(range.clone().ok_or(Error::Truncated))
    }

    /// The table follows the data, with an entry for each bit that is set.
    fn read_features(&mut self, file: &mut (impl Read + Seek), bitmap: [u64; 4], length: u64) -> Result<(), Error> {
        let numbers = (0..=u8::MAX).filter(|&number| bitmap[usize::from(number / 64)] >> (number % 64) & 1 == 1);
        let table = read_range(file, self.data.end..length.min(self.data.end + 16 * 256))?;
        let mut table = Fields(&table);
        for number in numbers {
            let range = table.u64().zip(table.u64()).map(|(offset, size)| span(offset, size));
            let range = range.filter(|range| range.end <= length);
            self.is_cut_short |= range.is_none();
            let is_wanted = (feature::BUILD_IDS..=feature::THREADS_APART).contains(&number);
            if let Some(range) = range.clone().filter(|range| is_wanted && range.end - range.start <= LARGEST_SECTION) {
                self.features.add(number, &read_range(file, range)?, &mut self.events);
            }
            self.sections.push((number, range));
        }
        Ok(())
    }
}

/// Each entry is an attr, and then where the list of its IDs is.
fn read_events(file: &mut (impl Read + Seek), table: Range<u64>, each: u64, length: u64) -> Result<Events, Error> {
    if !(80..=4096).contains(&each) {
        return Err(Error::Damaged("its events have an impossible size"));
    }
    let (mut events, mut id_bytes) = (Events::default(), 0);
    for entry in read_range(file, table)?.chunks_exact(each as usize) {
        let (attr, place) = entry.split_at(entry.len() - 16);
        let attr = Attr::parse(attr).ok_or(Error::Damaged("an event has an impossible size"))?;
        let mut place = Fields(place);
        let ids = span(place.u64().unwrap_or(0), place.u64().unwrap_or(0));
        id_bytes = (ids.end - ids.start).saturating_add(id_bytes);
        if ids.end > length || id_bytes > length {
            return Err(Error::Damaged("an event's IDs lie outside the file"));
        }
        events.add(attr, read_range(file, ids)?.as_chunks().0.iter().map(|id| u64::from_le_bytes(*id)))?;
    }
    Ok(events)
}

fn span(offset: u64, size: u64) -> Range<u64> {
    offset..offset.saturating_add(size)
}

fn read_range(file: &mut (impl Read + Seek), range: Range<u64>) -> Result<Vec<u8>, Error> {
    if range.end - range.start > LARGEST_SECTION {
        return Err(Error::TooLarge("64 MiB for a table in its header"));
    }
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
