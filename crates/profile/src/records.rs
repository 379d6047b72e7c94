//! Parses the records that the kernel writes for our timers.

use stallscope_machine::Arch;

use crate::MapEntry;

pub(crate) mod sample_bit {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const PERIOD: u64 = 1 << 8;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
}

pub(crate) mod kind {
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const SWITCH: u32 = 14;
}

pub(crate) mod misc {
    pub const MODE: u16 = 7;
    pub const USER: u16 = 2;
    pub const COMM_EXEC: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const PREEMPTED: u16 = 1 << 14;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
}

pub(crate) const REGISTER_ABI_64: u64 = 2;

/// The layout of the samples that `parse` reads.
pub const SAMPLE_TYPE: u64 = sample_bit::TID | sample_bit::TIME | sample_bit::REGS_USER | sample_bit::STACK_USER;

/// The general registers and the instruction pointer, in perf's numbering.
pub const fn register_mask(arch: Arch) -> u64 {
    match arch {
        Arch::X86_64 => 0xff_01ff,
        Arch::Arm64 => (1 << 33) - 1,
    }
}

/// For each value that perf reports, its place among our registers; one past them is the instruction pointer.
pub(crate) fn register_order(arch: Arch) -> Vec<usize> {
    match arch {
        Arch::X86_64 => [0, 3, 1, 2, 6, 7, 5, 4, 16].into_iter().chain(8..16).collect(),
        Arch::Arm64 => (0..=32).collect(),
    }
}

#[derive(Debug, PartialEq)]
pub struct Record {
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub body: Body,
}

#[derive(Debug, PartialEq)]
pub enum Body {
    Sample { in_kernel: bool, ip: u64, registers: Box<[u64]>, stack: Vec<u8> },
    Map(MapEntry),
    Name { name: String, exec: bool },
    Fork { parent_pid: u32, parent_tid: u32 },
    Exit,
    SwitchIn,
    SwitchOut { preempted: bool },
    Lost(u64),
}

/// None for a record that is cut short or of no use: other kinds, and samples of 32-bit code.
pub fn parse(bytes: &[u8], arch: Arch) -> Option<Record> {
    let mut fields = Fields(bytes);
    let (kind, misc) = (fields.u32()?, u16::from_le_bytes(fields.array()?));
    fields.array::<2>()?;
    if kind == kind::SAMPLE {
        let (pid, tid, time_ns) = (fields.u32()?, fields.u32()?, fields.u64()?);
        return Some(Record { time_ns, pid, tid, body: parse_sample(fields, misc, arch)? });
    }

    let (body, trailer) = fields.0.split_last_chunk::<16>()?;
    let (mut fields, mut trailer) = (Fields(body), Fields(trailer));
    let (mut pid, mut tid, time_ns) = (trailer.u32()?, trailer.u32()?, trailer.u64()?);
    let body = match kind {
        kind::SWITCH if misc & misc::SWITCH_OUT == 0 => Body::SwitchIn,
        kind::SWITCH => Body::SwitchOut { preempted: misc & misc::PREEMPTED != 0 },
        kind::LOST => Body::Lost(fields.u64().and_then(|_id| fields.u64())?),
        kind::FORK | kind::EXIT => {
            let (parent_pid, parent_tid);
            (pid, parent_pid, tid, parent_tid) = (fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?);
            if kind == kind::FORK { Body::Fork { parent_pid, parent_tid } } else { Body::Exit }
        }
        kind::COMM => {
            (pid, tid) = (fields.u32()?, fields.u32()?);
            Body::Name { name: fields.text(), exec: misc & misc::COMM_EXEC != 0 }
        }
        kind::MMAP2 => {
            (pid, tid) = (fields.u32()?, fields.u32()?);
            let (start, length, file_offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
            let (_device, inode, _generation, _protection) =
                (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
            Body::Map(MapEntry { start, end: start.checked_add(length)?, file_offset, inode, path: fields.text() })
        }
        _ => return None,
    };
    Some(Record { time_ns, pid, tid, body })
}

fn parse_sample(mut fields: Fields, misc: u16, arch: Arch) -> Option<Body> {
    fields.u64().filter(|&abi| abi == REGISTER_ABI_64)?;
    let mut registers = vec![0; arch.register_count() + 1];
    for place in register_order(arch) {
        registers[place] = fields.u64()?;
    }
    let ip = registers.pop()?;
    // The kernel reserves the size asked for, then says how much of it the stack filled.
    let reserved = usize::try_from(fields.u64()?).ok()?;
    let (copy, rest) = fields.0.split_at_checked(reserved)?;
    let filled = if reserved == 0 { 0 } else { usize::try_from(Fields(rest).u64()?).ok()? };
    let stack = copy.get(..filled)?.to_vec();
    Some(Body::Sample { in_kernel: misc & misc::MODE != misc::USER, ip, registers: registers.into(), stack })
}

/// Little-endian fields, read from the front.
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(self.0.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn record(kind: u32, misc: u16, words: &[u64]) -> Vec<u8> {
        let header = u64::from(kind) | u64::from(misc) << 32 | (8 + 8 * words.len() as u64) << 48;
        [header].iter().chain(words).flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn a_fork_belongs_to_the_child() {
        let parsed = parse(&record(kind::FORK, 0, &[5 << 32 | 9, 6 << 32 | 9, 77, 6 << 32 | 5, 77]), Arch::X86_64);
        assert_eq!(
            parsed,
            Some(Record { time_ns: 77, pid: 9, tid: 9, body: Body::Fork { parent_pid: 5, parent_tid: 6 } })
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_sample_reads_back_and_no_part_of_one_does(values: [u64; 17], filled in 0..=16u64, cut in 0..192usize) {
            let words = [&[2 << 32 | 1, 3, REGISTER_ABI_64], &values[..], &[16, 7, 8, filled]].concat();
            let bytes = record(kind::SAMPLE, misc::USER, &words);
            let Body::Sample { ip, registers, stack, in_kernel } = parse(&bytes, Arch::X86_64).unwrap().body else { panic!() };
            let (rbx, rsp, r15) = (values[1], values[7], values[16]);
            prop_assert_eq!((ip, registers[3], registers[4], registers[15]), (values[8], rbx, rsp, r15));
            prop_assert_eq!((stack.len() as u64, in_kernel), (filled, false));
            prop_assert_eq!(parse(&bytes[..cut], Arch::X86_64), None);
        }

        #[test]
        fn noise_gives_no_backward_mapping(kind in 0..16u32, misc: u16, words: Vec<u64>) {
            if let Some(Record { body: Body::Map(entry), .. }) = parse(&record(kind, misc, &words), Arch::Arm64) {
                prop_assert!(entry.start <= entry.end);
            }
        }
    }
}
