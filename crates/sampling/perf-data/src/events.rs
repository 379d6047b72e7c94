//! The events of a recording, and which of them a record belongs to.

use foldhash::HashMap;

use crate::fields::Fields;
use crate::sample_bit::*;
use crate::{Attr, Error, Raw, Record, Sample, flag, kind, names};

const MOST_EVENTS: usize = 1 << 14;
/// An event has an ID for each thread and CPU that it was opened on.
const MOST_IDS: usize = 1 << 22;

#[derive(Clone, Debug)]
pub struct Event {
    pub attr: Attr,
    pub name: String,
}

#[derive(Clone, Debug, Default)]
pub struct Events {
    pub all: Vec<Event>,
    by_id: HashMap<u64, u32>,
}

impl Events {
    pub fn add(&mut self, attr: Attr, ids: impl IntoIterator<Item = u64>) -> Result<(), Error> {
        self.all.push(Event { name: names::of(&attr), attr });
        ids.into_iter().for_each(|id| self.add_id(id, self.all.len() - 1));
        match () {
            () if self.all.len() > MOST_EVENTS => Err(Error::TooLarge("16,384 events")),
            () if self.by_id.len() >= MOST_IDS => Err(Error::TooLarge("4 million event IDs")),
            () => Ok(()),
        }
    }

    pub(crate) fn add_id(&mut self, id: u64, event: usize) {
        if self.by_id.len() < MOST_IDS {
            self.by_id.insert(id, event as u32);
        }
    }

    pub fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).map(|&index| index as usize)
    }

    pub(crate) fn first_id(&self, event: usize) -> Option<u64> {
        self.by_id.iter().filter(|(_, own)| **own as usize == event).map(|(id, _)| *id).min()
    }

    /// All events keep the ID in the same place, or none could be told from another.
    #[inline]
    pub fn of_sample(&self, raw: Raw) -> Option<usize> {
        let attr = &self.all.first()?.attr;
        let position = match () {
            () if self.all.len() == 1 || !attr.samples(IDENTIFIER | ID) => return Some(0),
            () if attr.samples(IDENTIFIER) => 0,
            () => (attr.sample_type & (IP | TID | TIME | ADDR)).count_ones() as usize,
        };
        let id = Fields(raw.body.get(8 * position..)?).u64()?;
        self.with_id(id).or((id == 0).then_some(0))
    }

    /// None for another kind of record, and for a sample that does not fit its event's layout.
    #[inline]
    pub fn sample<'a>(&self, raw: Raw<'a>) -> Option<(usize, Sample<'a>)> {
        let event = self.of_sample(raw).filter(|_| raw.kind == kind::SAMPLE)?;
        Some((event, Sample::parse(raw, &self.all[event].attr)?))
    }

    /// A sample's process, thread and time alone, as `Sample` has them.
    #[inline]
    pub fn stamp_of_sample(&self, raw: Raw) -> Option<(u32, u32, u64)> {
        let attr = &self.all[self.of_sample(raw)?].attr;
        let mut fields = Fields(raw.body);
        fields.words((attr.sample_type & (IDENTIFIER | IP)).count_ones().into())?;
        let (pid, tid) = if attr.samples(TID) { (fields.u32()?, fields.u32()?) } else { (u32::MAX, u32::MAX) };
        Some((pid, tid, if attr.samples(TIME) { fields.u64()? } else { 0 }))
    }

    /// What a record other than a sample says.
    pub fn record(&self, raw: Raw) -> Option<Record> {
        Record::parse(raw, self.attr_of_record(raw)?)
    }

    pub(crate) fn cpu_of_record(&self, raw: Raw) -> Option<u32> {
        let attr = self.attr_of_record(raw).filter(|attr| attr.has(flag::SAMPLE_ID_ALL) && attr.samples(CPU))?;
        let from_end = 8 * (1 + usize::from(attr.samples(IDENTIFIER)));
        Fields(&raw.body[raw.body.len().checked_sub(from_end)?..]).u32()
    }

    fn attr_of_record(&self, raw: Raw) -> Option<&Attr> {
        let first = &self.all.first()?.attr;
        let from_end = match () {
            () if !first.has(flag::SAMPLE_ID_ALL) => None,
            () if first.samples(IDENTIFIER) => Some(1),
            () if first.samples(ID) => Some(1 + (first.sample_type & (STREAM_ID | CPU)).count_ones() as usize),
            () => None,
        };
        let id = from_end.and_then(|words| Fields(&raw.body[raw.body.len().checked_sub(8 * words)?..]).u64());
        Some(id.and_then(|id| self.with_id(id)).map_or(first, |event| &self.all[event].attr))
    }
}
