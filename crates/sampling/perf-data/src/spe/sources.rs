//! Says where an operation found its data, in the kernel's terms: a `perf_mem_data_src`.

use super::{Kind, Operation};

const LOAD: u64 = 1 << 1;
const STORE: u64 = 1 << 2;
const HIT: u64 = 1 << 6;
const MISS: u64 = 1 << 7;
const REMOTE: u64 = 1 << 37;
const FROM_PEER: u64 = 1 << 39;
// Each level has an older bit, and a number.
const L1: u64 = 1 << 8 | 1 << 33;
const L2: u64 = 1 << 10 | 2 << 33;
const L3: u64 = 1 << 11 | 3 << 33;
const MEMORY: u64 = 1 << 12 | 13 << 33;
const REMOTE_CACHE: u64 = 1 << 15 | 11 << 33 | REMOTE;

type Sources = &'static [(u64, u64)];

/// Each maker's numbers, by the first byte of its MIDR.
const BY_MAKER: [(&[u32], Sources); 2] = [
    // Arm's own cores, which Microsoft sells under its number too.
    (
        &[0x41, 0x6d],
        &[
            (0, L1),
            (8, L2),
            (9, L2 | FROM_PEER),
            (10, L3 | FROM_PEER),
            (11, L3),
            (12, L3 | FROM_PEER),
            (13, REMOTE_CACHE),
            (14, MEMORY),
        ],
    ),
    // AmpereOne.
    (&[0xc0], &[(0, L2 | FROM_PEER), (3, L3), (5, REMOTE_CACHE), (7, MEMORY), (8, L1), (9, L2)]),
];

/// 0 for an operation that is no load or store.
pub(super) fn data_source(operation: &Operation, midr: u32) -> u64 {
    let sources = BY_MAKER.iter().find(|(makers, _)| makers.contains(&(midr >> 24))).map_or(&[][..], |(_, all)| all);
    let named = sources.iter().find(|(number, _)| Some(*number) == operation.source).map(|(_, level)| level | HIT);
    match operation.kind {
        Kind::Load => LOAD | named.unwrap_or_else(|| level_by_events(operation)),
        Kind::Store => STORE | level_by_events(operation),
        Kind::Branch | Kind::Other => 0,
    }
}

/// The events mean the same on all cores, but cannot tell L2 from what lies beyond it.
fn level_by_events(operation: &Operation) -> u64 {
    let [l1_access, l1_refill, last_access, last_miss, remote] =
        [2, 3, 8, 9, 10].map(|bit| operation.events >> bit & 1 == 1);
    match () {
        () if last_miss => L3 | MISS | if remote { REMOTE } else { 0 },
        () if remote => REMOTE_CACHE | HIT,
        () if last_access => L3 | HIT,
        () if l1_refill => L1 | MISS,
        () if l1_access => L1 | HIT,
        () => 0,
    }
}
