//! A sample, read in place.

use crate::fields::Fields;
use crate::sample_bit::*;
use crate::{Attr, Mode, Raw, branch_bit, flag, misc, read_bit};

/// Entries of a call chain that say whose addresses follow.
pub mod context {
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    /// A cookie follows, and the user's addresses come in a record of their own.
    pub const USER_DEFERRED: u64 = -640i64 as u64;
    /// Every entry from this one up is a mark, and no address.
    pub const LOWEST: u64 = -4095i64 as u64;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Words<'a>(&'a [[u8; 8]]);

impl<'a> Words<'a> {
    pub fn iter(self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + use<'a> {
        self.0.iter().map(|word| u64::from_le_bytes(*word))
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

/// In perf's numbering, for the bits of `mask`.
#[derive(Clone, Copy, Debug)]
pub struct Registers<'a> {
    pub is_64_bit: bool,
    mask: u64,
    values: Words<'a>,
}

impl Registers<'_> {
    pub fn get(&self, number: u32) -> Option<u64> {
        let position = (self.mask & ((1 << number) - 1)).count_ones() as usize;
        self.values.iter().nth(position).filter(|_| self.mask >> number & 1 == 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    /// None where the hardware does not say.
    pub mispredicted: Option<bool>,
    pub in_transaction: bool,
    pub aborts: bool,
    /// Since the branch before; 0 where the hardware does not say.
    pub cycles: u16,
    /// The kernel's number for a call, a return and so on; 0 if it was not saved.
    pub kind: u8,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    pub mode: Mode,
    pub ip: u64,
    /// Whether `ip` is the instruction that caused the event.
    pub is_exact: bool,
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub address: Option<u64>,
    pub cpu: Option<u32>,
    pub period: u64,
    /// Innermost first, with `context` marks.
    pub chain: Words<'a>,
    pub user_registers: Option<Registers<'a>>,
    pub interrupt_registers: Option<Registers<'a>>,
    /// From the user's stack pointer up.
    pub stack: &'a [u8],
    pub weight: Option<u64>,
    pub data_source: Option<u64>,
    branches: &'a [[u8; 8]],
    /// For each counter that was read, this many words: its value first and, at the given place, its ID.
    counts: (&'a [[u8; 8]], usize, usize),
}

impl<'a> Sample<'a> {
    /// None if the record is shorter than its layout or its own counts say.
    #[inline]
    pub fn parse(raw: Raw<'a>, attr: &Attr) -> Option<Self> {
        let mut fields = Fields(raw.body);
        let word =
            |fields: &mut Fields, bits: u64| if attr.samples(bits) { fields.u64().map(Some) } else { Some(None) };
        let mut sample = Self { mode: raw.mode(), is_exact: raw.misc & misc::EXACT_IP != 0, ..Self::default() };
        word(&mut fields, IDENTIFIER)?;
        sample.ip = word(&mut fields, IP)?.unwrap_or(0);
        let ids = word(&mut fields, TID)?.unwrap_or(u64::MAX);
        (sample.pid, sample.tid) = (ids as u32, (ids >> 32) as u32);
        sample.time_ns = word(&mut fields, TIME)?.unwrap_or(0);
        sample.address = word(&mut fields, ADDR)?;
        word(&mut fields, ID)?;
        word(&mut fields, STREAM_ID)?;
        sample.cpu = word(&mut fields, CPU)?.map(|cpu| cpu as u32);
        sample.period = word(&mut fields, PERIOD)?.unwrap_or(if attr.has(flag::FREQUENCY) { 1 } else { attr.period });
        if attr.samples(READ) {
            sample.counts = counts(&mut fields, attr.read_format)?;
        }
        if let Some(length) = word(&mut fields, CALLCHAIN)? {
            sample.chain = Words(fields.words(length)?);
        }
        if attr.samples(RAW) {
            let length = fields.u32()?;
            fields.bytes(length.into())?;
        }
        if let Some(count) = word(&mut fields, BRANCH_STACK)? {
            let has = |bit: u64| u64::from(attr.branch_sample_type & bit != 0);
            fields.words(has(branch_bit::HW_INDEX))?;
            sample.branches = fields.words(count.checked_mul(3)?)?;
            fields.words(count * has(branch_bit::COUNTERS))?;
        }
        if let Some(abi) = word(&mut fields, REGS_USER)? {
            sample.user_registers = registers(&mut fields, abi, attr.user_registers)?;
        }
        // The kernel reserves the size asked for, then says how much of it the stack filled.
        if let Some(reserved @ 1..) = word(&mut fields, STACK_USER)? {
            let mut copy = Fields(fields.bytes(reserved)?);
            sample.stack = copy.bytes(fields.u64()?)?;
        }
        let whole_weight = if attr.samples(WEIGHT_STRUCT) { u32::MAX.into() } else { u64::MAX };
        sample.weight = word(&mut fields, WEIGHT | WEIGHT_STRUCT)?.map(|weight| weight & whole_weight);
        sample.data_source = word(&mut fields, DATA_SRC)?;
        word(&mut fields, TRANSACTION)?;
        if let Some(abi) = word(&mut fields, REGS_INTR)? {
            sample.interrupt_registers = registers(&mut fields, abi, attr.interrupt_registers)?;
        }
        Some(sample)
    }

    /// The latest first. AMD's records also hold branches on a wrong path, which are left out.
    pub fn branches(&self) -> impl DoubleEndedIterator<Item = Branch> + Clone + use<'a> {
        const WRONG_PATH: u64 = 1;
        let entries = self.branches.as_chunks::<3>().0.iter().map(|entry| entry.map(u64::from_le_bytes));
        entries.filter(|[.., flags]| flags >> 24 & 3 != WRONG_PATH).map(|[from, to, flags]| {
            let is_set = |bit: u32| flags >> bit & 1 == 1;
            Branch {
                from,
                to,
                mispredicted: (is_set(0) || is_set(1)).then_some(!is_set(1)),
                in_transaction: is_set(2),
                aborts: is_set(3),
                cycles: (flags >> 4) as u16,
                kind: (flags >> 20 & 15) as u8,
            }
        })
    }

    /// The ID and the count so far of each counter that was read with it.
    pub fn counts(&self) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        let (words, each, id) = self.counts;
        words.chunks_exact(each.max(1)).map(move |read| (u64::from_le_bytes(read[id]), u64::from_le_bytes(read[0])))
    }
}

fn counts<'a>(fields: &mut Fields<'a>, format: u64) -> Option<(&'a [[u8; 8]], usize, usize)> {
    let present = |bits: u64| (format & bits).count_ones() as usize;
    let (times, each) =
        (present(read_bit::TIME_ENABLED | read_bit::TIME_RUNNING), 1 + present(read_bit::ID | read_bit::LOST));
    let read = if present(read_bit::GROUP) == 1 {
        let (members, _times) = (fields.u64()?, fields.words(times as u64)?);
        (fields.words(members.checked_mul(each as u64)?)?, each, 1)
    } else {
        (fields.words((times + each) as u64)?, times + each, times + 1)
    };
    // Without IDs the counts belong to no event.
    Some(if present(read_bit::ID) == 1 { read } else { Default::default() })
}

/// A kernel thread has no user registers, which an ABI of 0 says.
fn registers<'a>(fields: &mut Fields<'a>, abi: u64, mask: u64) -> Option<Option<Registers<'a>>> {
    const ABI_64: u64 = 2;
    let values = Words(fields.words(if abi == 0 { 0 } else { mask.count_ones().into() })?);
    Some((abi != 0).then_some(Registers { is_64_bit: abi == ABI_64, mask, values }))
}
