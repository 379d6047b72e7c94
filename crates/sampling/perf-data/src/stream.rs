//! A file's records in chunks, unpacked, in constant memory.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::fields::Fields;
use crate::record::HEADER_BYTES;
use crate::spe::{Piece, Trace};
use crate::{Error, Raw, kind, records};

/// Several of the largest records, and still within a core's own cache.
const CHUNK_BYTES: usize = 256 << 10;
/// Every real record has a time of its own, so it cannot be packed into less than a byte. The
/// largest that pack well are copies of a stack that does not change.
const MOST_UNPACKED_PER_BYTE: Unpacked = Unpacked { bytes: 8192, records: 1 };
const ALWAYS_ALLOWED: Unpacked = Unpacked { bytes: 64 << 20, records: 1 << 16 };

/// Why the records ended early.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damage {
    CutShort,
    /// At this offset in the file.
    BadRecord(u64),
    BadCompression(u64),
}

pub struct Stream<R> {
    file: R,
    /// What is left of the data, and where in the file that is.
    left: Range<u64>,
    /// Read, and not yet passed on.
    ahead: Vec<u8>,
    unpacker: Option<Unpacker>,
    pub damage: Option<Damage>,
    /// Of trace data that was skipped.
    pub trace_bytes: u64,
    /// With it, trace data becomes samples instead.
    pub spe: Option<Trace>,
    /// The packets that come next, and how many bytes they have.
    packets: Option<(Piece, u64)>,
}

#[derive(Default)]
struct Unpacked {
    bytes: u64,
    records: u64,
}

/// All compressed records together are one zstd stream, and a record inside may span two of them.
struct Unpacker {
    decoder: Decoder<'static>,
    packed: Vec<u8>,
    taken: usize,
    is_drained: bool,
    /// The start of a record whose end is still packed.
    partial: Vec<u8>,
    packed_bytes: u64,
    unpacked: Unpacked,
}

impl<R: Read + Seek> Stream<R> {
    pub fn new(file: R, data: Range<u64>) -> Self {
        Self {
            file,
            left: data,
            ahead: Vec::new(),
            unpacker: None,
            damage: None,
            trace_bytes: 0,
            spe: None,
            packets: None,
        }
    }

    /// Replaces `chunk` with the next whole records. False when there are no more.
    pub fn next_chunk(&mut self, chunk: &mut Vec<u8>) -> Result<bool, Error> {
        chunk.clear();
        while chunk.is_empty() && self.damage.is_none() {
            match self.unpacker.as_mut().filter(|unpacker| !unpacker.is_drained) {
                Some(unpacker) => {
                    self.damage = (!unpacker.unpack(chunk)?).then_some(Damage::BadCompression(self.left.start));
                    self.spe.iter_mut().for_each(|spe| records(chunk).for_each(|raw| spe.hear(raw)));
                }
                None if self.packets.is_some() => self.translate_packets(chunk)?,
                None if self.left.is_empty() => {
                    let is_partial = self.unpacker.as_ref().is_some_and(|unpacker| !unpacker.partial.is_empty());
                    self.damage = is_partial.then_some(Damage::CutShort);
                    break;
                }
                None => self.read_plain(chunk)?,
            }
        }
        Ok(!chunk.is_empty())
    }

    /// Passes on plain records up to the next that needs more than that.
    fn read_plain(&mut self, chunk: &mut Vec<u8>) -> Result<(), Error> {
        let is_plain =
            |raw: &Raw| !matches!(raw.kind, kind::COMPRESSED | kind::COMPRESSED2 | kind::TRACE | kind::TRACING_DATA);
        // Pieces that follow such a record are small, so that moving what is ahead stays cheap.
        let wanted =
            if self.unpacker.is_some() || self.trace_bytes > 0 || self.spe.is_some() { 4096 } else { CHUNK_BYTES };
        self.fill(wanted)?;
        self.fill(declared_size(&self.ahead).unwrap_or(0))?;
        let plain: usize = records(&self.ahead).take_while(is_plain).map(Raw::size).sum();
        if plain > 0 {
            chunk.extend_from_slice(&self.ahead[plain..]);
            std::mem::swap(chunk, &mut self.ahead);
            chunk.truncate(plain);
            self.left.start += plain as u64;
            self.spe.iter_mut().for_each(|spe| records(chunk).for_each(|raw| spe.hear(raw)));
            return Ok(());
        }
        let Some(raw) = Raw::first_of(&self.ahead) else {
            let is_impossible = declared_size(&self.ahead).is_some_and(|size| size < HEADER_BYTES);
            self.damage = Some(if is_impossible { Damage::BadRecord(self.left.start) } else { Damage::CutShort });
            return Ok(());
        };
        let mut fields = Fields(raw.body);
        // These two are followed by data that their size leaves out.
        let (following, packed) = match raw.kind {
            kind::TRACE => (fields.u64(), None),
            kind::TRACING_DATA => (fields.u32().map(|size| u64::from(size).next_multiple_of(8)), None),
            kind::COMPRESSED => (Some(0), Some(raw.body)),
            _ => fields.u64().and_then(|size| fields.bytes(size)).map(|packed| (0, packed)).unzip(),
        };
        let Some(following) = following else {
            self.damage = Some(Damage::BadRecord(self.left.start));
            return Ok(());
        };
        if let Some(packed) = packed {
            self.unpacker.get_or_insert_with(Unpacker::new).feed(packed);
        }
        let piece = (raw.kind == kind::TRACE && self.spe.is_some()).then(|| piece_of(fields)).flatten();
        self.packets = piece.map(|piece| (piece, following));
        let unread = if piece.is_some() { 0 } else { following };
        if raw.kind == kind::TRACE {
            self.trace_bytes = self.trace_bytes.saturating_add(unread);
        }
        self.skip(unread.saturating_add(raw.size() as u64));
        Ok(())
    }

    fn translate_packets(&mut self, chunk: &mut Vec<u8>) -> Result<(), Error> {
        let Some((piece, all)) = self.packets.take() else { return Ok(()) };
        let wanted = all.min(CHUNK_BYTES as u64) as usize;
        self.fill(wanted)?;
        let bytes = &self.ahead[..wanted.min(self.ahead.len())];
        let whole = self.spe.as_mut().map_or(0, |spe| spe.translate(piece, bytes, chunk));
        // A record that reaches past these bytes is read again, unless they are the last or hold no other.
        let is_last = wanted as u64 == all || bytes.len() < wanted;
        let taken = if is_last || whole == 0 { wanted } else { whole } as u64;
        self.packets =
            (!is_last).then_some((Piece { offset: piece.offset.saturating_add(taken), ..piece }, all - taken));
        self.skip(taken);
        Ok(())
    }

    fn skip(&mut self, bytes: u64) {
        self.damage = (bytes > self.left.end - self.left.start).then_some(Damage::CutShort);
        self.left.start = self.left.start.saturating_add(bytes).min(self.left.end);
        self.ahead.drain(..bytes.min(self.ahead.len() as u64) as usize);
    }

    fn fill(&mut self, wanted: usize) -> Result<(), Error> {
        let (held, all) = (self.ahead.len() as u64, self.left.end - self.left.start);
        let missing = (wanted as u64).min(all).saturating_sub(held);
        if missing > 0 {
            self.file.seek(SeekFrom::Start(self.left.start + held))?;
            self.ahead.resize((held + missing) as usize, 0);
            self.file.read_exact(&mut self.ahead[held as usize..])?;
        }
        Ok(())
    }
}

/// From the fields that follow the size in a record of trace data.
fn piece_of(mut fields: Fields) -> Option<Piece> {
    let (offset, _reference, _buffer) = (fields.u64()?, fields.u64()?, fields.u32()?);
    Some(Piece { offset, tid: fields.u32()?, cpu: fields.u32()? })
}

fn declared_size(bytes: &[u8]) -> Option<usize> {
    Fields(bytes.get(6..)?).u16().map(usize::from)
}

impl Unpacker {
    fn new() -> Self {
        let decoder = Decoder::new().expect("a decoder without a dictionary needs only memory");
        let (packed, partial, unpacked) = Default::default();
        Self { decoder, packed, taken: 0, is_drained: true, partial, packed_bytes: 0, unpacked }
    }

    fn feed(&mut self, packed: &[u8]) {
        packed.clone_into(&mut self.packed);
        (self.taken, self.is_drained) = (0, false);
        self.packed_bytes += packed.len() as u64;
    }

    /// False if the data is damaged.
    fn unpack(&mut self, chunk: &mut Vec<u8>) -> Result<bool, Error> {
        chunk.reserve(CHUNK_BYTES);
        chunk.append(&mut self.partial);
        let (carried, mut input) = (chunk.len(), InBuffer::around(&self.packed[self.taken..]));
        let is_sound = self.decoder.run(&mut input, &mut OutBuffer::around_pos(chunk, carried)).is_ok();
        self.taken += input.pos();
        self.is_drained = self.taken == self.packed.len() && chunk.len() < chunk.capacity();

        let (count, whole) = records(chunk).fold((0, 0), |(count, size), raw| (count + 1, size + raw.size()));
        self.partial.extend(chunk.drain(whole..));
        self.unpacked = Unpacked { bytes: self.unpacked.bytes + whole as u64, records: self.unpacked.records + count };
        if self.unpacked.bytes > ALWAYS_ALLOWED.bytes + self.packed_bytes * MOST_UNPACKED_PER_BYTE.bytes
            || self.unpacked.records > ALWAYS_ALLOWED.records + self.packed_bytes * MOST_UNPACKED_PER_BYTE.records
        {
            return Err(Error::Bomb);
        }
        Ok(is_sound && declared_size(&self.partial).is_none_or(|size| size >= HEADER_BYTES))
    }
}
