//! Records other than samples: mappings, processes, switches and losses.

use std::ops::Range;

use crate::fields::Fields;
use crate::sample_bit::*;
use crate::{Attr, flag};

pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const TRACE_STRETCH: u32 = 11;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KERNEL_SYMBOL: u32 = 17;
    pub const DEFERRED_CHAIN: u32 = 22;
    // From here on they are written by tools, not by the kernel.
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const TRACE_INFO: u32 = 70;
    pub const TRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const TIME_CONVERSION: u32 = 79;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

pub mod misc {
    pub const MODE: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const COMM_EXEC: u16 = 1 << 13;
    pub const MMAP_DATA: u16 = 1 << 13;
    /// On a fork that a tool made up for a process that was already running.
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const PREEMPTED: u16 = 1 << 14;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    pub const EXACT_IP: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
}

pub(crate) const HEADER_BYTES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Raw<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
}

/// Whose code was running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    #[default]
    User,
    Kernel,
    /// A guest or the hypervisor, whose mappings are not in the file.
    Other,
}

impl<'a> Raw<'a> {
    /// None if the first record is not whole.
    #[inline]
    pub fn first_of(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (kind, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
        Some(Self { kind, misc, body: bytes.get(HEADER_BYTES..size.into())? })
    }

    pub fn size(self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    pub fn mode(self) -> Mode {
        match self.misc & misc::MODE {
            0 | misc::USER => Mode::User,
            misc::KERNEL => Mode::Kernel,
            _ => Mode::Other,
        }
    }
}

/// The whole records at the front of `bytes`.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = Raw<'_>> {
    std::iter::from_fn(move || Raw::first_of(bytes).inspect(|raw| bytes = &bytes[raw.size()..]))
}

#[derive(Debug, PartialEq)]
pub struct Record {
    /// 0 for what a tool wrote about the time before the recording.
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub body: Body,
}

#[derive(Debug, PartialEq)]
pub enum Body {
    Map(Map),
    Name {
        name: String,
        exec: bool,
    },
    Fork {
        parent_pid: u32,
        parent_tid: u32,
        inherits: bool,
    },
    Exit,
    SwitchIn,
    SwitchOut {
        preempted: bool,
    },
    /// Records of any kind that found the ring full.
    Lost(u64),
    /// Samples that the hardware dropped. A tool's own total at the end has no time.
    LostSamples(u64),
    Throttle,
    /// The hardware has filled this place in its own buffer. If that was full, it has stopped.
    Trace {
        place: Range<u64>,
        was_full: bool,
    },
    /// The user's part of the call chain of the thread's samples that have this cookie.
    DeferredChain {
        cookie: u64,
        chain: Vec<u64>,
    },
    /// Code that the kernel generated, such as a BPF program.
    KernelSymbol {
        start: u64,
        length: u32,
        name: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    /// 0 if it is not known.
    pub inode: u64,
    pub build_id: Vec<u8>,
    pub path: String,
    pub is_data: bool,
    pub mode: Mode,
}

impl Record {
    /// None for a record that is cut short or of no use to us.
    pub fn parse(raw: Raw, attr: &Attr) -> Option<Self> {
        let in_trailer = if attr.has(flag::SAMPLE_ID_ALL) { attr.sample_type } else { 0 };
        let trailer_words = (in_trailer & (TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER)).count_ones() as usize;
        let mut trailer = Fields(&raw.body[raw.body.len().checked_sub(8 * trailer_words)?..]);
        let (mut pid, mut tid) = if in_trailer & TID == 0 { (0, 0) } else { (trailer.u32()?, trailer.u32()?) };
        let time_ns = if in_trailer & TIME == 0 { 0 } else { trailer.u64()? };

        let mut fields = Fields(raw.body);
        let is_set = |bit: u16| raw.misc & bit != 0;
        let body = match raw.kind {
            kind::SWITCH | kind::SWITCH_CPU_WIDE if !is_set(misc::SWITCH_OUT) => Body::SwitchIn,
            kind::SWITCH | kind::SWITCH_CPU_WIDE => Body::SwitchOut { preempted: is_set(misc::PREEMPTED) },
            kind::LOST => Body::Lost(fields.u64().and_then(|_id| fields.u64())?),
            kind::LOST_SAMPLES => Body::LostSamples(fields.u64()?),
            kind::THROTTLE => Body::Throttle,
            kind::TRACE_STRETCH => {
                let (start, size, flags) = (fields.u64()?, fields.u64()?, fields.u64()?);
                Body::Trace { place: start..start.checked_add(size)?, was_full: flags & 1 == 1 }
            }
            kind::FORK | kind::EXIT => {
                let (parent_pid, parent_tid);
                (pid, parent_pid, tid, parent_tid) = (fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?);
                let inherits = !is_set(misc::FORK_EXEC);
                if raw.kind == kind::FORK { Body::Fork { parent_pid, parent_tid, inherits } } else { Body::Exit }
            }
            kind::COMM => {
                (pid, tid) = (fields.u32()?, fields.u32()?);
                Body::Name { name: fields.text(), exec: is_set(misc::COMM_EXEC) }
            }
            kind::MMAP | kind::MMAP2 => {
                (pid, tid) = (fields.u32()?, fields.u32()?);
                Body::Map(Map::parse(raw, fields)?)
            }
            kind::KERNEL_SYMBOL => {
                let (start, length, _kind_and_flags) = (fields.u64()?, fields.u32()?, fields.u32()?);
                Body::KernelSymbol { start, length, name: fields.text() }
            }
            kind::DEFERRED_CHAIN => {
                let (cookie, length) = (fields.u64()?, fields.u64()?);
                Body::DeferredChain {
                    cookie,
                    chain: fields.words(length)?.iter().map(|it| u64::from_le_bytes(*it)).collect(),
                }
            }
            _ => return None,
        };
        Some(Self { time_ns, pid, tid, body })
    }
}

impl Map {
    fn parse(raw: Raw, mut fields: Fields) -> Option<Self> {
        let (start, length, file_offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (is_data, mode) = (raw.misc & misc::MMAP_DATA != 0, raw.mode());
        let mut map = Self { start, end: start.saturating_add(length), file_offset, is_data, mode, ..Self::default() };
        if raw.kind == kind::MMAP2 {
            let (identity, _protection) = (fields.bytes(24)?, fields.u64()?);
            if raw.misc & misc::MMAP_BUILD_ID == 0 {
                map.inode = Fields(&identity[8..]).u64()?;
            } else {
                map.build_id = identity[4..].get(..identity[0].into())?.to_vec();
            }
        }
        Some(Self { path: fields.text(), ..map })
    }
}
