//! SPE's packets, and the samples that a file of them gives.

use std::fs::File;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stallscope_perf_data::spe::{Kind, operations};
use stallscope_perf_data::{Header, Mode, Stream, kind, records};
use stallscope_testkit::{MadeUp, SPE_TICK_NS, SpeLoad};

const LOAD: SpeLoad = SpeLoad {
    ip: 0xaaaa_0000_1000,
    address: 0xffff_8000_0040,
    source: 14,
    issue_cycles: 9,
    total_cycles: 309,
    context: None,
    ticks: None,
};

/// The process, the thread and the time of each sample.
fn samples_of(file: &MadeUp) -> Vec<(u32, u32, u64)> {
    let scratch = tempfile::NamedTempFile::new().unwrap();
    file.write(scratch.path());
    let mut opened = File::open(scratch.path()).unwrap();
    let (mut header, mut chunk, mut all) = (Header::read(&mut opened).unwrap(), Vec::new(), Vec::new());
    records(&file.records).take(2).for_each(|raw| header.features.add_record(raw, &mut header.events).unwrap());
    header.look_for_spe();
    let mut stream = Stream::new(opened, header.data.clone());
    stream.spe = header.spe.clone();
    while stream.next_chunk(&mut chunk).unwrap() {
        for (_, sample) in records(&chunk).filter_map(|raw| header.events.sample(raw)) {
            assert_eq!((sample.ip, sample.address, sample.weight), (LOAD.ip, Some(LOAD.address), Some(300)));
            all.push((sample.pid, sample.tid, sample.time_ns));
        }
    }
    assert_eq!((stream.damage, stream.trace_bytes), (None, 0));
    all
}

#[test]
fn kernel_addresses_stores_and_later_packets_are_understood() {
    let at_el2 = [&[0xb0][..], &(0xff_8000_1234_5678u64 | 0xc0 << 56).to_le_bytes()].concat();
    // An extended address packet with index 10 is none that we know, though its low bits are those of a data address.
    let later = [&[0x21, 0xb2][..], &[0x71; 8]].concat();
    let bytes = [at_el2, later, vec![0x49, 1, 0x01]].concat();
    let [(store, end)] = Vec::from_iter(operations(&bytes))[..] else { panic!() };
    assert_eq!(
        (store.ip, store.mode, store.kind, store.address, end),
        (0xffff_8000_1234_5678, Mode::Kernel, Kind::Store, None, bytes.len())
    );
}

#[test]
fn each_stretch_of_the_buffer_belongs_to_the_thread_that_ended_it() {
    let (mut file, size) = (MadeUp::clock(0).with_spe(1024), LOAD.packets().len() as u64);
    file.spe_record(kind::TRACE_STRETCH, &[640, 2 * size, 0], [7, 8], 100);
    file.spe_record(kind::TRACE_STRETCH, &[640 + 2 * size, size, 0], [7, 9], 200);
    file.spe_packets(640, LOAD.packets().repeat(3));
    assert_eq!(samples_of(&file), [(7, 8, 100), (7, 8, 100), (7, 9, 200)]);
}

#[test]
fn for_whole_cpus_the_thread_comes_from_switches_or_from_the_packets() {
    let mut file = MadeUp::clock(0).with_spe(1024);
    for (thread, ticks) in [([7, 8], 10), ([20, 21], 30)] {
        file.spe_record(kind::SWITCH_CPU_WIDE, &[0], thread, ticks * SPE_TICK_NS);
    }
    let loads = [(15, None), (29, Some(0)), (31, Some(40_021)), (32, Some(8))];
    file.spe_packets(
        0,
        loads.map(|(ticks, context)| SpeLoad { ticks: Some(ticks), context, ..LOAD }.packets()).concat(),
    );
    assert_eq!(samples_of(&file), [(7, 8, 600), (7, 8, 1160), (20, 21, 1240), (7, 8, 1280)]);
}

#[test]
fn a_large_buffer_loses_no_record_between_its_pieces() {
    let mut file = MadeUp::default().with_spe(1024);
    (0..2).for_each(|_| file.spe_packets(0, LOAD.packets().repeat(30_000)));
    assert_eq!(samples_of(&file).len(), 60_000);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_record_reads_back_unless_it_is_cut(ip in 1..1u64 << 48, address in 0..1u64 << 48, ticks: Option<u64>, context: Option<u32>, cut in 1..30usize) {
        let bytes = SpeLoad { ip, address, ticks, context, ..LOAD }.packets();
        let read = Vec::from_iter(operations(&bytes).map(|(it, _)| (it.ip, it.address, it.timestamp, it.context, it.source, it.kind)));
        prop_assert_eq!(read, [(ip, Some(address), ticks, context, Some(14), Kind::Load)]);
        prop_assert_eq!(operations(&bytes[..bytes.len() - cut]).count(), 0);
    }

    #[test]
    fn any_bytes_give_records_that_lie_within_them(bytes in prop::collection::vec(prop::sample::select(vec![0, 1, 0x21, 0x49, 0x52, 0x71, 0x98, 0xb0, 0xff]), 0..80)) {
        prop_assert!(operations(&bytes).all(|(operation, end)| operation.ip != 0 && end <= bytes.len()));
    }
}
