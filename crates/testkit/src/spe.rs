//! Arm's SPE packets, built from the specification, and the records in which perf keeps them.

use stallscope_perf_data::encode::{self, halves, record, words};
use stallscope_perf_data::sample_bit::*;
use stallscope_perf_data::{Attr, feature, flag, kind};

use crate::MadeUp;

const PMU: u32 = 11;
/// A tick of the system's counter, in nanoseconds.
pub const SPE_TICK_NS: u64 = 40;

#[derive(Clone, Copy, Debug, Default)]
pub struct SpeLoad {
    pub ip: u64,
    pub address: u64,
    /// In the maker's numbers.
    pub source: u8,
    pub issue_cycles: u16,
    pub total_cycles: u16,
    pub context: Option<u32>,
    pub ticks: Option<u64>,
}

impl SpeLoad {
    /// Its record, padded as the hardware does.
    pub fn packets(&self) -> Vec<u8> {
        const NOT_SECURE: u64 = 1 << 63;
        const TAG: u64 = 0x0b << 56;
        let packet = |header: u8, payload: &[u8]| [&[header], payload].concat();
        let parts = [
            packet(0xb0, &(self.ip | NOT_SECURE).to_le_bytes()),
            self.context.map(|tid| packet(0x65, &tid.to_le_bytes())).unwrap_or_default(),
            packet(0x49, &[0]),
            // It retired, and went to L1 and the TLB.
            packet(0x52, &[0x16, 0]),
            packet(0x99, &self.issue_cycles.to_le_bytes()),
            packet(0x98, &self.total_cycles.to_le_bytes()),
            packet(0xb2, &(self.address | TAG).to_le_bytes()),
            vec![0; 3],
            packet(0x43, &[self.source]),
            self.ticks.map_or(vec![0x01], |ticks| packet(0x71, &ticks.to_le_bytes())),
        ];
        parts.concat()
    }
}

impl MadeUp {
    /// Adds the event as perf describes it on a Neoverse V2, and the records with which perf starts such a file.
    pub fn with_spe(mut self, period: u64) -> Self {
        let attr = Attr {
            kind: PMU,
            period,
            sample_type: IDENTIFIER | IP | TID | TIME | CPU,
            flags: flag::SAMPLE_ID_ALL,
            ..Attr::default()
        };
        self.events.push(("arm_spe_0/ts_enable=1/".into(), attr));
        self.features.push((feature::CPU_ID, encode::string("0x00000000410fd4f0")));
        self.records.extend(record(kind::TIME_CONVERSION, 0, &words(&[10, SPE_TICK_NS << 10, 0, 0, 0, 1])));
        self.records.extend(record(kind::TRACE_INFO, 0, &words(&[4, PMU.into(), 1])));
        self
    }

    /// The kernel's record of that event, written when `tid` of `pid` was on CPU 0.
    pub fn spe_record(&mut self, kind: u32, body: &[u64], [pid, tid]: [u32; 2], time_ns: u64) {
        let id = self.events.iter().position(|(_, attr)| attr.kind == PMU).map_or(0, |index| index as u64 + 1);
        self.records.extend(record(kind, 0, &[words(body), halves(&[pid, tid]), words(&[time_ns, 0, id])].concat()));
    }

    /// What perf copied from CPU 0's buffer, from `offset` on.
    pub fn spe_packets(&mut self, offset: u64, mut packets: Vec<u8>) {
        packets.resize(packets.len().next_multiple_of(8), 0);
        let header = [words(&[packets.len() as u64, offset, 0]), halves(&[0, u32::MAX, 0, 0])].concat();
        self.records.extend([record(kind::TRACE, 0, &header), packets].concat());
    }
}
