//! Writes a recording as perf.data.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};

use stallscope_evidence::{Mapping, Recording, Sample};
use stallscope_machine::Arch;

use super::{EVIDENCE_FEATURE, EVIDENCE_MAGIC, EVIDENCE_VERSION, HEADER_BYTES, MAGIC};
use crate::records::{REGISTER_ABI_64, kind, misc, register_mask, register_order, sample_bit};

const ATTR_BYTES: u64 = 96;
const OS_RELEASE_FEATURE: usize = 4;
const ARCH_FEATURE: usize = 6;
const CONTEXT_USER: u64 = -512i64 as u64;
/// perf weighs samples by this; they are all alike.
const NOMINAL_PERIOD_NS: u64 = 1_000_000;

pub fn write(recording: &Recording, out: impl Write) -> io::Result<()> {
    let machine = &recording.run.machine;
    let arch_name = if machine.cpu.arch == Arch::Arm64 { "aarch64" } else { "x86_64" };
    let features = [
        (OS_RELEASE_FEATURE, string(&machine.kernel)),
        (ARCH_FEATURE, string(arch_name)),
        (EVIDENCE_FEATURE, evidence(recording)?),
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
        bitmap[feature / 64] |= 1 << (feature % 64);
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

fn evidence(recording: &Recording) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::Encoder::new([&EVIDENCE_MAGIC[..], &EVIDENCE_VERSION.to_le_bytes()].concat(), 3)?;
    compressor.include_checksum(true)?;
    let mut buffered = BufWriter::new(compressor);
    serde_json::to_writer(&mut buffered, recording)?;
    buffered.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
}

/// A `perf_event_attr` for cpu-clock, and an empty list of its IDs.
fn attr(arch: Arch) -> Vec<u8> {
    use sample_bit::*;
    const SOFTWARE: u64 = 1;
    const REPORTS_MMAP_COMM_MMAP2: u64 = 1 << 8 | 1 << 9 | 1 << 23;
    let sample_type = IP | TID | TIME | PERIOD | CALLCHAIN | REGS_USER;
    let front = [SOFTWARE | ATTR_BYTES << 32, 0, NOMINAL_PERIOD_NS, sample_type, 0, REPORTS_MMAP_COMM_MMAP2];
    [words(&front), words(&[0, 0, 0, 0, register_mask(arch), 0, 0, 0])].concat()
}

/// Each process and thread is announced just before its first sample, so the order is the file's.
fn each_record(recording: &Recording, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let (mut images, mut threads) = (HashSet::new(), HashSet::new());
    // perf refuses a file with no records at all.
    take(&record(kind::COMM, 0, &[words(&[0]), padded("swapper")].concat()))?;
    for sample in &recording.samples {
        let (image, thread) = (&recording.images[sample.image.index()], &recording.threads[sample.thread.index()]);
        let ids = words(&[u64::from(image.pid) | u64::from(thread.tid) << 32]);
        if threads.insert(sample.thread) {
            take(&record(kind::COMM, 0, &[ids.clone(), padded(&thread.name)].concat()))?;
        }
        if images.insert(sample.image) {
            image.mappings.iter().try_for_each(|mapping| take(&mapping_record(recording, &ids, mapping)))?;
        }
        take(&record(kind::SAMPLE, misc::USER, &[words(&[sample.ip]), ids, sample_tail(recording, sample)].concat()))?;
    }
    Ok(())
}

fn mapping_record(recording: &Recording, ids: &[u8], mapping: &Mapping) -> Vec<u8> {
    const READ_EXECUTE_PRIVATE: u64 = 5 | 2 << 32;
    let module = recording.module(mapping.module);
    let mut identity = [0u8; 24];
    let has_build_id = (1..=20).contains(&module.build_id.len());
    if has_build_id {
        identity[0] = module.build_id.len() as u8;
        identity[4..][..module.build_id.len()].copy_from_slice(&module.build_id);
    }
    let extent = words(&[mapping.start, mapping.end.wrapping_sub(mapping.start), mapping.file_offset]);
    let path = padded(if module.generated { "//anon" } else { &module.path });
    let body = [ids, &extent, &identity, &words(&[READ_EXECUTE_PRIVATE]), &path].concat();
    record(kind::MMAP2, misc::USER | if has_build_id { misc::MMAP_BUILD_ID } else { 0 }, &body)
}

/// A sample from its time on: period, call chain and registers.
fn sample_tail(recording: &Recording, sample: &Sample) -> Vec<u8> {
    let mappings = &recording.images[sample.image.index()].mappings;
    let callers = recording.frames_of(sample.stack).skip(1).map_while(|frame| {
        let mut candidates = mappings.iter().rev().filter(|mapping| mapping.module == frame.module);
        candidates.find_map(|m| {
            Some(frame.address.wrapping_add(m.bias).wrapping_add(1))
                .filter(|address| (m.start..=m.end).contains(address))
        })
    });
    let chain: Vec<u64> = [CONTEXT_USER, sample.ip].into_iter().chain(callers).collect();
    let order = register_order(recording.run.machine.cpu.arch);
    let registers: Vec<u64> =
        order.into_iter().map(|place| sample.registers.get(place).copied().unwrap_or(sample.ip)).collect();
    words(
        &[&[sample.time_ns, NOMINAL_PERIOD_NS, chain.len() as u64], &chain[..], &[REGISTER_ABI_64], &registers]
            .concat(),
    )
}

/// Empty if it is too long for the format.
fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let Ok(size) = u16::try_from(8 + body.len()) else { return Vec::new() };
    [&words(&[u64::from(kind) | u64::from(misc) << 32 | u64::from(size) << 48]), body].concat()
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
    bytes
}

fn string(text: &str) -> Vec<u8> {
    let bytes = padded(text);
    [&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat()
}
