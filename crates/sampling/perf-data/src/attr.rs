//! What a `perf_event_attr` says about an event and the layout of its records.

use stallscope_perf_abi::{branch_bit, sample_bit};

use crate::fields::Fields;
use crate::fields::words;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attr {
    /// The PMU's number.
    pub kind: u32,
    pub config: u64,
    /// Samples a second, with `flag::FREQUENCY`.
    pub period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
    pub interrupt_registers: u64,
}

impl Attr {
    pub const SOFTWARE: u32 = 1;
    const SMALLEST: usize = 64;
    const ENCODED: u64 = 104;

    /// The struct has grown with the kernel. What an older one lacks is zero.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..Self::size_of(bytes)?)?;
        let word = |index: usize| bytes.get(8 * index..).and_then(|rest| Fields(rest).u64()).unwrap_or(0);
        Some(Self {
            kind: word(0) as u32,
            config: word(1),
            period: word(2),
            sample_type: word(3),
            read_format: word(4),
            flags: word(5),
            branch_sample_type: word(9),
            user_registers: word(10),
            interrupt_registers: word(12),
        })
    }

    pub(crate) fn size_of(bytes: &[u8]) -> Option<usize> {
        Some((Fields(bytes.get(4..)?).u32()? as usize).max(Self::SMALLEST))
    }

    pub fn encode(&self) -> Vec<u8> {
        let first = u64::from(self.kind) | Self::ENCODED << 32;
        let front = [first, self.config, self.period, self.sample_type, self.read_format, self.flags, 0, 0, 0];
        [words(&front), words(&[self.branch_sample_type, self.user_registers, 0, self.interrupt_registers])].concat()
    }

    /// Whether samples hold any of these fields.
    pub fn samples(&self, bits: u64) -> bool {
        self.sample_type & bits != 0
    }

    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    /// From 0, where the sample may land anywhere after the event, to 3.
    pub fn precision(&self) -> u8 {
        (self.flags >> 15 & 3) as u8
    }

    /// cpu-clock or task-clock, whose periods are nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.kind == Self::SOFTWARE && self.config <= 1
    }

    /// An event that only carries records of processes and mappings.
    pub fn is_dummy(&self) -> bool {
        self.kind == Self::SOFTWARE && self.config == 9
    }

    /// Whether its branch records are the calls that have not returned, and not the latest branches.
    pub fn has_branch_call_stack(&self) -> bool {
        self.samples(sample_bit::BRANCH_STACK) && self.branch_sample_type & branch_bit::CALL_STACK != 0
    }
}
