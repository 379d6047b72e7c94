//! The packets, as the Arm Architecture Reference Manual's chapter on the sample record defines them.

use crate::Mode;

const ADDRESS_BITS: u32 = 56;

/// What SPE saw of one operation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Operation {
    pub ip: u64,
    pub mode: Mode,
    pub kind: Kind,
    /// Of its data, without the tag.
    pub address: Option<u64>,
    /// The bits of the events packet.
    pub events: u64,
    /// Each maker has its own numbers for where data came from.
    pub source: Option<u64>,
    /// From dispatch to completion, and from dispatch to issue.
    pub total_cycles: Option<u64>,
    pub issue_cycles: Option<u64>,
    /// The thread, where the kernel keeps that in CONTEXTIDR.
    pub context: Option<u32>,
    /// In ticks of the system's counter.
    pub timestamp: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Other,
    Load,
    Store,
    Branch,
}

struct Packet {
    /// The second byte, if it has two.
    header: u8,
    /// It says which address, counter or class this is.
    index: u8,
    payload: u64,
}

/// The whole records in `bytes`, each with the offset of its end. A record that names no instruction is left out.
pub fn operations(bytes: &[u8]) -> impl Iterator<Item = (Operation, usize)> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        let mut operation = Operation::default();
        loop {
            if operation.take(Packet::split_off(&mut rest)?) {
                match operation.ip {
                    0 => operation = Operation::default(),
                    _ => return Some((operation, bytes.len() - rest.len())),
                }
            }
        }
    })
}

impl Packet {
    /// Every header gives its payload's size, so that a packet of a later version can be skipped.
    fn split_off(bytes: &mut &[u8]) -> Option<Self> {
        let first = *bytes.split_off_first()?;
        let is_extended = first & 0xe0 == 0x20;
        let header = if is_extended { *bytes.split_off_first()? } else { first };
        let size = if header < 0x40 { 0 } else { 1 << (header >> 4 & 3) };
        let payload = bytes.split_off(..size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        Some(Self { header, index: if is_extended { (first & 3) << 3 } else { 0 } | header & 7, payload })
    }
}

impl Operation {
    /// Returns whether the packet ends the record.
    fn take(&mut self, Packet { header, index, payload }: Packet) -> bool {
        match (header, index) {
            (0x01, _) => return true,
            (0x71, _) => {
                self.timestamp = Some(payload);
                return true;
            }
            (0xb0..=0xb7, 0) => {
                let exception_level = payload >> 61 & 3;
                (self.ip, self.mode) = (address(payload), if exception_level == 0 { Mode::User } else { Mode::Kernel });
            }
            (0xb0..=0xb7, 2) => self.address = Some(address(payload)),
            (0x98..=0x9f, 0) => self.total_cycles = Some(payload),
            (0x98..=0x9f, 1) => self.issue_cycles = Some(payload),
            (0x64..=0x67, _) => self.context = Some(payload as u32),
            (0x49, _) => self.kind = if payload & 1 == 0 { Kind::Load } else { Kind::Store },
            (0x4a, _) => self.kind = Kind::Branch,
            _ if header & 0xcf == 0x42 => self.events = payload,
            _ if header & 0xcf == 0x43 => self.source = Some(payload),
            _ => {}
        }
        false
    }
}

/// The top byte has flags or a tag. The kernel's addresses have ones there, as in the bit below.
fn address(payload: u64) -> u64 {
    ((payload << (64 - ADDRESS_BITS)) as i64 >> (64 - ADDRESS_BITS)) as u64
}
