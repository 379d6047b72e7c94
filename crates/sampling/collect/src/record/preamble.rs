//! What a file must say besides the kernel's records: the machine, and what was running before.

use std::fs;
use std::io::Read;
use std::path::Path;

use stallscope_evidence::Module;
use stallscope_machine::{Arch, Machine, online_cpus};
use stallscope_perf_data::encode::{self, halves, list, string, words};
use stallscope_perf_data::{Map, Mode, feature, sample_bit};
use stallscope_pmu::{Host, Sampler};
use stallscope_profile::{Keeper, kernel};

use crate::os::maps;
use stallscope_process::numbered_entries;
use stallscope_stat::target::thread_name;

pub(super) fn features(host: &Host, machine: &Machine, samplers: &[Sampler]) -> Vec<(u8, Vec<u8>)> {
    let (cpu, online) = (&machine.cpu, online_cpus(Path::new("/")));
    let arguments = std::env::args_os().map(|word| string(&word.to_string_lossy()));
    let pmus = host.pmus.iter().filter_map(|pmu| Some([halves(&[pmu.number()?]), string(&pmu.name)].concat()));
    let mut features = vec![
        (feature::HOST, string(&stallscope_machine::host_name())),
        (feature::KERNEL, string(&machine.kernel)),
        (feature::TOOL_VERSION, string(concat!("stallscope ", env!("CARGO_PKG_VERSION")))),
        (feature::ARCH, string(Arch::HOST.name())),
        (feature::CPU_COUNT, halves(&[online.last().map_or(1, |last| last + 1), online.len() as u32])),
        (feature::CPU_NAME, string(cpu.name.as_deref().unwrap_or_default())),
        (feature::COMMAND, list(arguments)),
        (feature::PMUS, list(pmus)),
    ];
    let (mut first, mut groups) = (0, Vec::new());
    for group in samplers.chunk_by(|_, next| !next.leads) {
        let size = group.len() as u32;
        groups.extend((size > 1).then(|| [string("{anon_group}"), halves(&[first, size])].concat()));
        first += size;
    }
    features.extend((!groups.is_empty()).then(|| (feature::GROUPS, list(groups))));
    let has_branches = samplers.iter().any(|sampler| {
        sampler.layout.branch_filter & stallscope_perf_data::branch_bit::CALL_STACK == 0
            && sampler.layout.branch_filter != 0
    });
    features.extend(has_branches.then(|| (feature::BRANCH_STACK, Vec::new())));
    features.extend(tracepoint_formats(samplers).map(|section| (feature::TRACING_DATA, section)));
    features
}

/// perf refuses a file with tracepoints unless it holds their formats.
fn tracepoint_formats(samplers: &[Sampler]) -> Option<Vec<u8>> {
    let names =
        Vec::from_iter(samplers.iter().filter(|sampler| sampler.is_tracepoint()).map(|sampler| &sampler.event.name));
    let events = names.first().and(stallscope_perf_sys::find_tracefs().ok())?;
    let sized = |path: &str| {
        // The headers answer only one read, which must have room for all.
        let mut text = Vec::with_capacity(1 << 16);
        fs::File::open(events.join(path)).and_then(|mut file| file.read_to_end(&mut text)).ok()?;
        Some([words(&[text.len() as u64]), text].concat())
    };
    let header = |name: &str| Some([name.as_bytes(), &[0], &sized(name)?].concat());
    let formats = names.iter().filter_map(|name| {
        let mut parts = name.split([':', '/']);
        let (system, event) = (parts.next()?, parts.next()?);
        Some([system.as_bytes(), &[0], &list([sized(&format!("{system}/{event}/format"))?])].concat())
    });
    // The version, little-endian, 8-byte words and the page size; at the end, no symbols, strings or names.
    let front = [b"\x17\x08\x44tracing0.6\0\0\x08".as_slice(), &halves(&[4096])].concat();
    Some([front, header("header_page")?, header("header_event")?, list([]), list(formats), vec![0; 16]].concat())
}

/// What each record but a sample ends with. All zeros stand for the time before the recording.
pub(super) fn trailer(samplers: &[Sampler]) -> Vec<u8> {
    use sample_bit::*;
    vec![0; 8 * (samplers[0].layout.sample_type & (TID | TIME | CPU | IDENTIFIER)).count_ones() as usize]
}

pub(super) fn kernel_mappings(trailer: &[u8]) -> Vec<u8> {
    let Some(start) = kernel::anchor_address() else { return Vec::new() };
    let listed = fs::read_to_string("/proc/modules").unwrap_or_default();
    let modules = Vec::from_iter(listed.lines().filter_map(|line| {
        let [name, size, _, _, _, address, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let start = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok().filter(|&start| start != 0)?;
        Some(Map { start, end: start.checked_add(size.parse().ok()?)?, path: format!("[{name}]"), ..Map::default() })
    }));
    let end = modules.iter().map(|module| module.start).filter(|&other| other > start).min().unwrap_or(u64::MAX);
    let own =
        Map { start, end, file_offset: start, path: format!("{}{}", Module::KERNEL, kernel::ANCHOR), ..Map::default() };
    let all = [own].into_iter().chain(modules);
    all.flat_map(|map| encode::mapping(u32::MAX, &Map { mode: Mode::Kernel, ..map }, trailer)).collect()
}

/// The threads and mappings of a process that is already running.
pub(super) fn process(pid: u32, with_data: bool, keeper: &mut Keeper, trailer: &[u8]) -> Vec<u8> {
    let mut records = Vec::new();
    let tids = Vec::from_iter(numbered_entries(&format!("/proc/{pid}/task")));
    records.extend(tids.iter().flat_map(|&tid| encode::name(pid, tid, &thread_name(tid), trailer)));
    // The first thread may have ended, and then shows no mappings.
    let maps = tids.iter().take(2).map(|&tid| Vec::from_iter(maps::read(tid))).find(|maps| !maps.is_empty());
    for map in maps.into_iter().flatten().filter(|map| with_data || !map.is_data) {
        let build_id = keeper.note(pid, &map).unwrap_or_default();
        records.extend(encode::mapping(pid, &Map { build_id, ..map }, trailer));
    }
    records
}
