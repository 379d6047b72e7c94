//! Writes a recording as perf.data.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufWriter, Write};

use stallscope_evidence::{Mapping, Recording, Sample};
use stallscope_machine::Arch;
use stallscope_perf_data::encode::{self, record, string, words};
use stallscope_perf_data::{Attr, HEADER_BYTES, MAGIC, Map, context, feature, flag, kind, misc, sample_bit};

use super::{EVIDENCE_MAGIC, EVIDENCE_VERSION};
use crate::registers;

const REGISTER_ABI_64: u64 = 2;
/// perf weighs samples by this; they are all alike.
const NOMINAL_PERIOD_NS: u64 = 1_000_000;

pub fn write(recording: &Recording, out: impl Write) -> io::Result<()> {
    let machine = &recording.run.machine;
    let features = [
        (feature::KERNEL, string(&machine.kernel)),
        (feature::ARCH, string(machine.cpu.arch.name())),
        (feature::EVIDENCE, section(recording, zstd::DEFAULT_COMPRESSION_LEVEL)?),
    ];
    // The records are made twice, since holding them would double our memory.
    let (attr, mut data_size) = (attr(machine.cpu.arch), 0);
    each_record(recording, |record| {
        data_size += record.len() as u64;
        Ok(())
    })?;

    let mut bitmap = [0u64; 4];
    let mut table = Vec::new();
    let data_offset = HEADER_BYTES + attr.len() as u64;
    let mut offset = data_offset + data_size + 16 * features.len() as u64;
    for (feature, section) in &features {
        bitmap[usize::from(feature / 64)] |= 1 << (feature % 64);
        table.extend(words(&[offset, section.len() as u64]));
        offset += section.len() as u64;
    }
    let attr_size = attr.len() as u64;
    let header = words(&[HEADER_BYTES, attr_size, HEADER_BYTES, attr_size, data_offset, data_size, 0, 0]);
    let mut out = BufWriter::new(out);
    out.write_all(&[&MAGIC[..], &header, &words(&bitmap), &attr].concat())?;
    each_record(recording, |record| out.write_all(record))?;
    out.write_all(&table)?;
    features.iter().try_for_each(|(_, section)| out.write_all(section))?;
    out.flush()
}

/// Returns the section that holds the evidence. `level` is zstd's.
pub fn section(recording: &Recording, level: i32) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::Encoder::new([&EVIDENCE_MAGIC[..], &EVIDENCE_VERSION.to_le_bytes()].concat(), level)?;
    compressor.include_checksum(true)?;
    let mut buffered = BufWriter::new(compressor);
    serde_json::to_writer(&mut buffered, recording)?;
    buffered.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
}

/// A `perf_event_attr` for cpu-clock, and an empty list of its IDs.
fn attr(arch: Arch) -> Vec<u8> {
    use sample_bit::*;
    let attr = Attr {
        kind: Attr::SOFTWARE,
        period: NOMINAL_PERIOD_NS,
        sample_type: IP | TID | TIME | PERIOD | CALLCHAIN | REGS_USER,
        flags: flag::MMAP | flag::COMM | flag::MMAP2,
        user_registers: registers::mask(arch),
        ..Attr::default()
    };
    [attr.encode(), words(&[0, 0])].concat()
}

/// Each process and thread is announced just before its first sample, so the order is the file's.
fn each_record(recording: &Recording, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let (mut images, mut threads) = (HashSet::new(), HashSet::new());
    // perf refuses a file with no records at all.
    take(&encode::name(0, 0, "swapper", &[]))?;
    for sample in &recording.samples {
        let (image, thread) = (&recording.images[sample.image.index()], &recording.threads[sample.thread.index()]);
        let ids = words(&[u64::from(image.pid) | u64::from(thread.tid) << 32]);
        if threads.insert(sample.thread) {
            take(&encode::name(image.pid, thread.tid, &thread.name, &[]))?;
        }
        if images.insert(sample.image) {
            image.mappings.iter().try_for_each(|mapping| take(&mapping_record(recording, image.pid, mapping)))?;
        }
        take(&record(kind::SAMPLE, misc::USER, &[words(&[sample.ip]), ids, sample_tail(recording, sample)].concat()))?;
    }
    Ok(())
}

fn mapping_record(recording: &Recording, pid: u32, mapping: &Mapping) -> Vec<u8> {
    let (Mapping { start, end, file_offset, .. }, module) = (*mapping, recording.module(mapping.module));
    let path = if module.generated { "//anon".into() } else { module.path.clone() };
    let map = Map { start, end, file_offset, build_id: module.build_id.clone(), path, ..Map::default() };
    encode::mapping(pid, &map, &[])
}

/// A sample from its time on: period, call chain and registers.
fn sample_tail(recording: &Recording, sample: &Sample) -> Vec<u8> {
    let mappings = &recording.images[sample.image.index()].mappings;
    let callers =
        recording.frames_of(sample.stack).skip(1).filter(|it| !recording.module(it.module).is_script()).map_while(
            |frame| {
                let mut candidates = mappings.iter().rev().filter(|mapping| mapping.module == frame.module);
                candidates.find_map(|m| {
                    Some(frame.address.wrapping_add(m.bias).wrapping_add(1))
                        .filter(|address| (m.start..=m.end).contains(address))
                })
            },
        );
    let chain: Vec<u64> = [context::USER, sample.ip].into_iter().chain(callers).collect();
    let values = sample.registers.iter().copied().chain([sample.ip]);
    let by_number = BTreeMap::from_iter(registers::numbers(recording.run.machine.cpu.arch).zip(values));
    let registers = Vec::from_iter(by_number.into_values());
    words(
        &[&[sample.time_ns, NOMINAL_PERIOD_NS, chain.len() as u64], &chain[..], &[REGISTER_ABI_64], &registers]
            .concat(),
    )
}
