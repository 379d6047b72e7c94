//! Whole files: what is written is read back, and damage loses only what follows it.

use std::io::Cursor;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stallscope_perf_data::encode::{record, words};
use stallscope_perf_data::sample_bit::*;
use stallscope_perf_data::{Damage, Error, Header, MAGIC, Stream, kind, records};
use stallscope_testkit::{MadeUp, MadeUpSample};

/// Time, period, stack, branch targets and weight.
type Seen = (u64, u64, Vec<u64>, Vec<u64>, Option<u64>);

fn read(bytes: &[u8]) -> Result<(Vec<Seen>, bool), Error> {
    let mut file = Cursor::new(bytes);
    let mut header = Header::read(&mut file)?;
    let (mut stream, mut chunk, mut seen) = (Stream::new(file, header.data.clone()), Vec::new(), Vec::new());
    while stream.next_chunk(&mut chunk)? {
        for raw in records(&chunk) {
            header.features.add_record(raw, &mut header.events)?;
            header.events.record(raw);
            seen.extend(header.events.sample(raw).map(|(_, it)| {
                let targets = it.branches().map(|branch| branch.to).collect();
                (it.time_ns, it.period, it.chain.iter().skip(1).collect(), targets, it.weight)
            }));
        }
    }
    Ok((seen, header.is_cut_short || stream.damage.is_some()))
}

fn bytes_of(file: &MadeUp) -> Vec<u8> {
    let path = tempfile::NamedTempFile::new().unwrap();
    file.write(path.path());
    std::fs::read(path).unwrap()
}

fn as_pipe(file: &MadeUp) -> Vec<u8> {
    let attrs = (1..)
        .zip(&file.events)
        .flat_map(|(id, (_, attr))| record(kind::ATTR, 0, &[attr.encode(), words(&[id])].concat()));
    [MAGIC.to_vec(), words(&[16]), attrs.collect(), file.records.clone()].concat()
}

prop_compose! {
    fn any_file()(
        samples in vec((0..2usize, any::<u64>(), vec(1..1u64 << 47, 1..300), vec(any::<[u64; 3]>(), 0..33)), 1..40),
        compression in prop::option::of(1..4),
        is_pipe: bool,
    ) -> (Vec<u8>, Vec<Seen>) {
        let mut file = MadeUp { compression, ..MadeUp::clock(CALLCHAIN).event("loads", (4, 0x1cd), BRANCH_STACK | WEIGHT | ADDR) };
        let expected = Vec::from_iter((1..).zip(samples).map(|(time_ns, (event, period, stack, branches))| {
            let sample = MadeUpSample { event, time_ns, period, weight: period / 3, stack, branches, ..Default::default() };
            file.sample(&sample);
            match event {
                0 => (time_ns, period, sample.stack, Vec::new(), None),
                _ => (time_ns, period, Vec::new(), sample.branches.iter().filter(|it| it[2] >> 24 & 3 != 1).map(|it| it[1]).collect(), Some(period / 3)),
            }
        }));
        (if is_pipe { as_pipe(&file) } else { bytes_of(&file) }, expected)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..Default::default() })]

    #[test]
    fn every_container_gives_back_its_samples((bytes, expected) in any_file()) {
        prop_assert_eq!(read(&bytes).unwrap(), (expected, false));
    }

    #[test]
    fn a_cut_file_gives_its_first_samples((bytes, expected) in any_file(), cut: prop::sample::Index) {
        let is_pipe = bytes[8] == 16;
        match read(&bytes[..cut.index(bytes.len())]) {
            // A pipe that ends between two records is whole.
            Ok((seen, is_damaged)) => prop_assert!(expected.starts_with(&seen) && (is_damaged || is_pipe)),
            Err(error) => prop_assert!(matches!(error, Error::Truncated | Error::Empty), "{error}"),
        }
    }

    #[test]
    fn lying_sizes_invent_no_more_than_the_file_could_hold((mut bytes, _) in any_file(), lies in vec((0..200usize, any::<u64>(), 0..64u32), 1..6)) {
        for (word, value, shift) in lies {
            bytes.iter_mut().skip(8 * word).zip((value >> shift).to_le_bytes()).for_each(|(old, new)| *old = new);
        }
        let words: usize = read(&bytes).iter().flat_map(|(seen, _)| seen).map(|it| it.2.len() + it.3.len()).sum();
        prop_assert!(words <= bytes.len());
    }
}

#[test]
fn a_bomb_is_refused() {
    let mut file = MadeUp { compression: Some(3), ..MadeUp::clock(0) };
    file.records = record(kind::FINISHED_ROUND, 0, &[]).repeat(4 << 20);
    assert!(matches!(read(&bytes_of(&file)), Err(Error::Bomb)));
}

#[test]
fn trace_data_is_skipped_and_a_record_of_no_size_ends_the_file() {
    let (mut file, sample) = (MadeUp::clock(0), MadeUpSample { stack: vec![1], ..Default::default() });
    file.records = [record(kind::TRACE, 0, &words(&[4000, 0, 0, 0, 0])), vec![9; 4000]].concat();
    file.sample(&sample);
    file.records.extend([0; 8]);
    file.sample(&sample);
    let bytes = as_pipe(&file);
    let mut stream = Stream::new(Cursor::new(&bytes), 16..bytes.len() as u64);
    while stream.next_chunk(&mut Vec::new()).unwrap() {}
    assert!(stream.trace_bytes == 4000 && matches!(stream.damage, Some(Damage::BadRecord(_))));
    assert_eq!(read(&bytes).unwrap().0.len(), 1);
}
