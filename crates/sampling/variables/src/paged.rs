//! A section of a file that is read a page at a time, so that huge debug information costs only what is used of it.
//!
//! The file is not mapped, since it may be truncated while we hold it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{Error, LittleEndian, Reader, ReaderOffsetId, Result};

const PAGE: usize = 4 << 10;

/// These are the bytes that may yet be read or inflated, of all sections and files.
pub(crate) type Allowance = Rc<Cell<usize>>;

pub(crate) fn full_allowance() -> Allowance {
    Rc::new((64 << 20).into())
}

#[derive(Debug, Default)]
struct Pages {
    all: Box<[OnceCell<Box<[u8]>>]>,
    source: Option<(Arc<File>, Range<u64>)>,
    /// A section that was compressed is here, and has no pages.
    inflated: Vec<u8>,
    allowance: Allowance,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Paged {
    pages: Rc<Pages>,
    start: usize,
    end: usize,
}

impl Paged {
    /// `bytes` must lie within the file.
    pub fn in_file(file: &Arc<File>, bytes: Range<u64>, allowance: &Allowance) -> Self {
        let end = (bytes.end - bytes.start) as usize;
        let all = (0..end.div_ceil(PAGE)).map(|_| OnceCell::new()).collect();
        let pages = Pages {
            all,
            source: Some((Arc::clone(file), bytes)),
            allowance: Rc::clone(allowance),
            inflated: Vec::new(),
        };
        Self { pages: pages.into(), start: 0, end }
    }

    pub fn of(inflated: Vec<u8>) -> Self {
        Self { start: 0, end: inflated.len(), pages: Pages { inflated, ..Pages::default() }.into() }
    }

    /// Returns the rest of the page in which `at` lies.
    #[inline]
    fn from(&self, at: usize) -> Result<&[u8]> {
        let Some(cell) = self.pages.all.get(at / PAGE) else {
            return self.pages.inflated.get(at..).filter(|rest| !rest.is_empty()).ok_or_else(|| self.ended());
        };
        let page = cell.get().or_else(|| self.pages.load(at / PAGE).map(|page| cell.get_or_init(|| page)));
        page.and_then(|page| page.get(at % PAGE..)).filter(|rest| !rest.is_empty()).ok_or_else(|| self.ended())
    }

    #[inline]
    fn require(&self, length: usize) -> Result<usize> {
        if length <= self.len() { Ok(self.start + length) } else { Err(self.ended()) }
    }

    fn ended(&self) -> Error {
        Error::UnexpectedEof(self.offset_id())
    }
}

impl Pages {
    #[cold]
    fn load(&self, index: usize) -> Option<Box<[u8]>> {
        let (file, bytes) = self.source.as_ref()?;
        let start = bytes.start + (index * PAGE) as u64;
        self.allowance.set(self.allowance.get().checked_sub(PAGE)?);
        let mut page = vec![0; (bytes.end - start).min(PAGE as u64) as usize];
        file.read_exact_at(&mut page, start).ok().map(|()| page.into())
    }
}

impl Reader for Paged {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.require(length).map(|end| self.end = end)
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.start.wrapping_sub(base.start)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut at = self.start;
        while at < self.end {
            let rest = self.from(at)?;
            match rest.iter().take(self.end - at).position(|&other| other == byte) {
                Some(found) => return Ok(at + found - self.start),
                None => at += rest.len(),
            }
        }
        Err(self.ended())
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.require(length).map(|start| self.start = start)
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        let head = Self { end: self.require(length)?, ..self.clone() };
        self.start = head.end;
        Ok(head)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        let mut bytes = vec![0; self.len()];
        self.clone().read_slice(&mut bytes).map(|()| bytes.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        self.to_string_lossy()
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_slice(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        self.require(buffer.len())?;
        while !buffer.is_empty() {
            let rest = self.from(self.start)?;
            let (now, later) = buffer.split_at_mut(rest.len().min(buffer.len()));
            now.copy_from_slice(&rest[..now.len()]);
            (self.start, buffer) = (self.start + now.len(), later);
        }
        Ok(())
    }

    #[inline]
    fn read_u8(&mut self) -> Result<u8> {
        let (next, byte) = (self.require(1)?, self.from(self.start)?[0]);
        self.start = next;
        Ok(byte)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn section(bytes: &[u8], allowance: usize) -> Paged {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[&[7; 5], bytes].concat()).unwrap();
        Paged::in_file(&file.into(), 5..5 + bytes.len() as u64, &Rc::new(allowance.into()))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_part_reads_as_it_does_from_a_slice(start in 0..3 * PAGE, length in 0..2 * PAGE, byte: u8) {
            let bytes = Vec::from_iter((0..3 * PAGE - 9).map(|i| (i * i / 997) as u8));
            let mut paged = section(&bytes, usize::MAX);
            let part = paged.skip(start).and_then(|()| paged.split(length)).ok();
            let expected = bytes.get(start..start + length);
            prop_assert_eq!(part.as_ref().map(|it| it.to_slice().unwrap().to_vec()), expected.map(<[u8]>::to_vec));
            prop_assert_eq!(part.and_then(|it| it.find(byte).ok()), expected.and_then(|it| it.iter().position(|&it| it == byte)));
        }
    }

    #[test]
    fn reading_ends_with_the_allowance() {
        let mut paged = section(&[1; 2 * PAGE], PAGE);
        assert_eq!(paged.read_u8(), Ok(1));
        assert!(paged.skip(PAGE).is_ok() && paged.read_u8().is_err());
    }
}
