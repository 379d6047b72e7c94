//! What `record` adds to a file for our own reports, in a section that perf skips.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};
use stallscope_evidence::profile::Metric;
use stallscope_evidence::{Ending, Gap, OffCpu};
use stallscope_machine::Machine;
use stallscope_perf_data::{Header, feature};

use crate::SavedScripts;

const LARGEST: u64 = 128 << 20;

/// Compressed JSON. Every field has a default, so that fields can be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Circumstances {
    pub command: Vec<String>,
    pub machine: Option<Machine>,
    /// That the program may run on.
    pub cpus: Option<u32>,
    pub is_of_cpus: bool,
    /// None until the recording is closed.
    pub ending: Option<Ending>,
    pub metrics: Vec<Metric>,
    /// For each of the file's events, the share of the time for which it had a counter.
    pub coverage: Vec<Option<f64>>,
    /// The names that JIT compilers listed, by process.
    pub perf_maps: BTreeMap<u32, String>,
    #[serde(skip_serializing_if = "SavedScripts::is_empty")]
    pub scripts: SavedScripts,
    pub notes: Vec<Gap>,
    /// By thread and waker. The stacks are in the samples.
    pub off_cpu: Option<OffCpu>,
}

impl Circumstances {
    pub fn section(&self) -> std::io::Result<(u8, Vec<u8>)> {
        Ok((feature::CIRCUMSTANCES, zstd::bulk::compress(&serde_json::to_vec(self)?, 1)?))
    }

    pub(super) fn read(mut file: &File, header: &Header) -> Self {
        let Some(section) = header.section(feature::CIRCUMSTANCES) else { return Self::default() };
        let read = section.ok().and_then(|section| {
            file.seek(SeekFrom::Start(section.start)).ok()?;
            let json = zstd::Decoder::new(file.take(section.end - section.start)).ok()?.take(LARGEST);
            serde_json::from_reader(BufReader::new(json)).ok()
        });
        let lost = "What `record` noted of the run is damaged, so its metrics and JIT names are missing.";
        let mut read: Self = read.unwrap_or_else(|| Self { notes: vec![Gap::Worded(lost.into())], ..Self::default() });
        read.off_cpu.iter_mut().flat_map(|it| &mut it.rows).for_each(|row| row.stack = None);
        read.metrics.retain(|metric| metric.events.iter().all(|&event| event < header.events.all.len()));
        read.scripts.put_in_order();
        read
    }
}
