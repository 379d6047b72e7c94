//! Writes perf.data files as a machine with other hardware, or other programs, would have.

use std::fs::File;
use std::path::Path;

use stallscope_perf_data::encode::{self, halves, record, words};
use stallscope_perf_data::sample_bit::*;
use stallscope_perf_data::{Attr, Described, Map, Writer, context, feature, flag, kind, misc};

/// Records are in the order of the calls. An event's ID is its place plus one.
#[derive(Default)]
pub struct MadeUp {
    pub events: Vec<(String, Attr)>,
    pub features: Vec<(u8, Vec<u8>)>,
    pub records: Vec<u8>,
    pub compression: Option<i32>,
}

/// Each field is written if its event has it.
#[derive(Clone, Debug, Default)]
pub struct MadeUpSample {
    pub event: usize,
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub period: u64,
    /// Innermost first, and not empty.
    pub stack: Vec<u64>,
    pub address: u64,
    /// From, to and flags, the latest first.
    pub branches: Vec<[u64; 3]>,
    pub weight: u64,
    pub data_source: u64,
}

impl MadeUp {
    /// `generic` is the kernel's type and number for it.
    pub fn event(mut self, name: &str, generic: (u32, u64), more: u64) -> Self {
        let (sample_type, flags) =
            (IDENTIFIER | IP | TID | TIME | PERIOD | more, flag::SAMPLE_ID_ALL | flag::FREQUENCY);
        let attr = Attr { kind: generic.0, config: generic.1, period: 4000, sample_type, flags, ..Attr::default() };
        self.events.push((name.into(), attr));
        self
    }

    pub fn clock(more: u64) -> Self {
        Self::default().event("cpu-clock", (Attr::SOFTWARE, 0), more)
    }

    pub fn from_host(mut self, name: &str) -> Self {
        self.features.push((feature::HOST, encode::string(name)));
        self
    }

    fn trailer(pid: u32, time_ns: u64) -> Vec<u8> {
        [halves(&[pid, pid]), words(&[time_ns, 1])].concat()
    }

    pub fn name(&mut self, time_ns: u64, pid: u32, tid: u32, name: &str) {
        self.records.extend(encode::name(pid, tid, name, &Self::trailer(pid, time_ns)));
    }

    pub fn fork(&mut self, time_ns: u64, parent: u32, child: u32) {
        let body = [halves(&[child, parent, child, parent]), words(&[time_ns]), Self::trailer(child, time_ns)];
        self.records.extend(record(kind::FORK, 0, &body.concat()));
    }

    pub fn map(&mut self, time_ns: u64, pid: u32, map: &Map) {
        self.records.extend(encode::mapping(pid, map, &Self::trailer(pid, time_ns)));
    }

    pub fn sample(&mut self, it: &MadeUpSample) {
        let attr = self.events[it.event].1;
        let fields = [
            (IDENTIFIER | IP, vec![it.event as u64 + 1, it.stack[0]]),
            (TID | TIME, vec![u64::from(it.pid) | u64::from(it.tid) << 32, it.time_ns]),
            (ADDR, vec![it.address]),
            (PERIOD, vec![it.period]),
            (CALLCHAIN, [&[it.stack.len() as u64 + 1, context::USER], &it.stack[..]].concat()),
            (BRANCH_STACK, [&[it.branches.len() as u64], it.branches.as_flattened()].concat()),
            (WEIGHT, vec![it.weight]),
            (DATA_SRC, vec![it.data_source]),
        ];
        let present = fields.into_iter().filter(|(bit, _)| attr.samples(*bit)).flat_map(|(_, values)| values);
        self.records.extend(record(kind::SAMPLE, misc::USER, &words(&Vec::from_iter(present))));
    }

    pub fn write(&self, path: &Path) {
        let described = |(id, (name, attr)): (u64, &(String, Attr))| Described {
            attr: attr.encode(),
            name: name.clone(),
            ids: vec![id],
        };
        let (file, events) =
            (File::create(path).expect("a new file"), Vec::from_iter((1..).zip(&self.events).map(described)));
        let writer = Writer::create(file, &events, self.features.clone(), self.compression);
        writer.and_then(|mut writer| writer.append_round(&mut self.records.clone())).expect("room for the file");
    }
}
