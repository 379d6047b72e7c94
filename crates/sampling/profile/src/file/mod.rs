//! Reads the samples of any perf.data, in two passes.
//!
//! A file's records are not in order of time. The first pass gathers those about processes and
//! mappings, so that the second can take the samples in any order, on all cores.

mod chain;
mod circumstances;
mod deferred;
mod events;
mod evidence;
mod history;
mod leaves;
mod parts;
mod singles;
mod survey;
mod tallies;

use std::fs::File;
use std::os::unix::fs::MetadataExt;

pub use circumstances::Circumstances;
use stallscope_evidence::{Filter, OffCpu};
use stallscope_machine::Arch;
use stallscope_perf_data::{Body, Error, Header, Sample, sample_bit};
pub use tallies::Detail;

use crate::library::{Library, Provenance, Search};
use history::{History, Whereabouts};
use parts::{Parts, Records};
use survey::Survey;

pub struct SampleFile {
    parts: Parts,
    header: Header,
    circumstances: Circumstances,
    survey: Survey,
    history: History,
    library: Library,
    /// There is one for each frame of the saved scripts.
    script_addresses: Vec<u64>,
}

impl SampleFile {
    /// The file must allow seeking.
    pub fn open(file: File, mut search: Search) -> Result<Self, Error> {
        let mut header = Header::read(&mut &file)?;
        let mut circumstances = Circumstances::read(&file, &header);
        let (status, parts) = (file.metadata()?, Parts::around(file, &header));
        search.kallsyms = search.kallsyms.or_else(|| parts.kallsyms.clone());
        let (survey, sideband) = Survey::take(&parts, &mut header)?;
        let mut starts_ns = std::collections::HashMap::new();
        for fork in sideband
            .iter()
            .filter(|it| it.pid == it.tid && matches!(it.body, Body::Fork { .. } | Body::Name { exec: true, .. }))
        {
            starts_ns
                .entry(fork.pid)
                .and_modify(|first: &mut u64| *first = fork.time_ns.min(*first))
                .or_insert(fork.time_ns);
        }
        let features = &header.features;
        let provenance = Provenance {
            is_other_host: features.host.as_deref().is_some_and(|theirs| theirs != stallscope_machine::host_name()),
            kernel_release: features.kernel.clone(),
            written: status.modified().ok(),
            owner: Some(status.uid()),
            end_ns: survey.span_ns.end,
            starts_ns,
            build_ids: features.build_ids.iter().map(|entry| (entry.path.clone(), entry.id.clone())).collect(),
            perf_maps: std::mem::take(&mut circumstances.perf_maps),
        };
        let mut library = Library::new(search, provenance);
        let history = History::replay(sideband, &survey.threads, &mut library)?;
        let script_addresses = circumstances.scripts.frames.iter().map(|it| library.script_frame(it).address).collect();
        library.set_script_digests(|_| circumstances.scripts.digests.clone());
        Ok(Self { parts, header, circumstances, survey, history, library, script_addresses })
    }

    pub fn library(&self) -> &Library {
        &self.library
    }

    pub fn events(&self) -> &[stallscope_perf_data::Event] {
        &self.header.events.all
    }

    pub fn features(&self) -> &stallscope_perf_data::Features {
        &self.header.features
    }

    pub fn off_cpu(&self) -> Option<&OffCpu> {
        self.circumstances.off_cpu.as_ref()
    }

    /// Samples that were lost, and times that the kernel throttled.
    pub fn losses(&self) -> (u64, u64) {
        (self.survey.lost, self.survey.throttled)
    }

    fn records(&self) -> Result<Records<'_>, Error> {
        self.parts.records(&self.header)
    }

    /// None where we cannot decode its code. A file that does not say is taken to be this machine's kind.
    fn arch(&self) -> Option<Arch> {
        match self.header.features.arch.as_deref() {
            Some("x86_64") => Some(Arch::X86_64),
            Some("aarch64" | "arm64") => Some(Arch::Arm64),
            Some(_) => None,
            None => Some(Arch::HOST),
        }
    }

    fn command(&self) -> Vec<String> {
        let tools = &self.header.features.command;
        match tools.iter().position(|word| word == "--") {
            _ if !self.circumstances.command.is_empty() => self.circumstances.command.clone(),
            Some(dashes) => tools[dashes + 1..].to_vec(),
            None => tools.clone(),
        }
    }

    /// Refuses a filter by something that was not recorded, which would silently keep all or nothing.
    fn check(&self, filter: &Filter, needs_cpu: bool) -> Result<(), Error> {
        let lacks = |bit: u64| !self.events().iter().any(|event| event.attr.samples(bit));
        match () {
            () if (needs_cpu || !filter.cpus.is_empty()) && lacks(sample_bit::CPU) => {
                Err(Error::Lacks("CPU; `perf record` adds it with --sample-cpu"))
            }
            () if !filter.stretches.is_empty() && lacks(sample_bit::TIME) => Err(Error::Lacks("time")),
            () => Ok(()),
        }
    }

    #[inline]
    fn keeps(&self, filter: &Filter, sample: &Sample, at: &Whereabouts) -> bool {
        filter.keeps_time(&self.survey.span_ns, sample.time_ns)
            && filter.keeps_cpu(sample.cpu)
            && filter.keeps_thread(&self.history.tasks[at.task.index()].thread)
    }
}
