//! A recording of either kind: the evidence of `diagnose`, or any file of samples.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::Args;
use stallscope_evidence::profile::{Listing, Profile};
use stallscope_evidence::{Filter, ModuleId, Recording};
use stallscope_profile::perf_data::{self, ReadError};
use stallscope_profile::{Audience, Debuginfod, Detail, Library, SampleFile, Search};

use crate::input_file;
use crate::streams::tell;

#[derive(Args, Default)]
#[command(next_help_heading = "Symbols")]
pub struct Symbols {
    /// Also look for binaries, debug files and sources in DIR, as the recorded machine's root or as a plain folder
    #[arg(long, value_name = "DIR", value_parser = existing)]
    symfs: Option<PathBuf>,
    /// A copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE", value_parser = existing)]
    kallsyms: Option<PathBuf>,
}

pub fn existing(path: &str) -> std::io::Result<PathBuf> {
    std::fs::metadata(path).map(|_| path.into())
}

impl Symbols {
    pub fn search(&self) -> Search {
        Search { symfs: self.symfs.clone(), kallsyms: self.kallsyms.clone(), debuginfod: debuginfod() }
    }
}

pub fn debuginfod() -> Debuginfod {
    fn announce(server: &str) {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            tell(&[format!("Waiting for debug information from {server}; an empty DEBUGINFOD_URLS skips that.")])
        });
    }
    Debuginfod::from(|name| std::env::var(name).ok(), announce)
}

pub enum Recorded {
    Evidence(Box<(Recording, Library)>),
    Samples(Box<SampleFile>),
}

/// The file of `-i`, with a message that suits its absence.
pub fn open_file(path: &Path) -> Result<File> {
    let is_missing = path != Path::new("-") && !path.exists();
    ensure!(!is_missing, "there is no such file; make it with `stallscope record`, or name another with -i");
    input_file::open(path).and_then(|(file, front)| input_file::seekable(file, &front))
}

impl Recorded {
    pub fn open(path: &Path, symbols: &Symbols) -> Result<Self> {
        let read = open_file(path).and_then(|file| Self::read(file, symbols, false));
        read.with_context(|| format!("cannot read {}", path.display()))
    }

    /// The samples of a saved diagnosis outlast a cut through its evidence, but are too thin for a verdict.
    pub fn read(file: File, symbols: &Symbols, is_for_verdict: bool) -> Result<Self> {
        match perf_data::read(&file) {
            Ok(recording) => return Ok(Self::of_evidence(recording, file.metadata()?.modified().ok(), symbols)),
            Err(ReadError::NoEvidence) => {}
            Err(ReadError::Truncated) if !is_for_verdict => {}
            Err(error) => return Err(error.into()),
        }
        Ok(Self::Samples(SampleFile::open(file, symbols.search())?.into()))
    }

    pub fn of_evidence(recording: Recording, written: Option<SystemTime>, symbols: &Symbols) -> Self {
        let library = Library::of_modules(&recording.modules, written, symbols.search());
        Self::Evidence((recording, library).into())
    }

    pub fn profile(&self, filter: &Filter, detail: Detail) -> Result<Profile> {
        const NO_WAITS: &str = "it has no samples of blocked time; use `stallscope record --off-cpu`";
        match self {
            Self::Samples(file) => {
                let mut profile = file.profile(filter, detail)?;
                let has_waits = profile.choose_off_cpu(filter.off_cpu);
                ensure!(has_waits || !filter.off_cpu, NO_WAITS);
                let hint = "It also has time off the CPU; `report --off-cpu` shows that.";
                profile.notes.extend((has_waits && !filter.off_cpu).then(|| hint.into()));
                Ok(profile)
            }
            Self::Evidence(it) => {
                ensure!(filter.cpus.is_empty() && !detail.cpus, "`diagnose` keeps no CPUs; use `stallscope record`");
                ensure!(!filter.off_cpu, "`stallscope diagnose -i` shows the waits of this recording");
                Ok(Profile::of(&it.0, filter))
            }
        }
    }

    /// A filter leaves the timeline whole, so filtered evidence is not for a verdict.
    pub fn evidence(&self, filter: &Filter) -> Result<Cow<'_, Recording>> {
        let mut recording = match self {
            Self::Samples(file) => return Ok(Cow::Owned(file.evidence(filter)?)),
            Self::Evidence(it) if *filter == Filter::default() => return Ok(Cow::Borrowed(&it.0)),
            Self::Evidence(it) => it.0.clone(),
        };
        let (span_ns, threads) = (0..recording.elapsed_ns(), &recording.threads);
        let keeps =
            |time_ns, thread: usize| filter.keeps_time(&span_ns, time_ns) && filter.keeps_thread(&threads[thread]);
        recording.samples.retain(|sample| keeps(sample.time_ns, sample.thread.index()));
        recording.hardware.accesses.retain(|access| keeps(access.time_ns, access.thread.index()));
        // These were added up as they came.
        (recording.hardware.edges, recording.hardware.blocks) = Default::default();
        Ok(Cow::Owned(recording))
    }

    /// Those whose code can be had, each with the number that it came with.
    pub fn listings(&self, code: &[(usize, ModuleId, Range<u64>)], audience: Audience) -> Vec<(usize, Listing)> {
        let ranges = Vec::from_iter(code.iter().map(|(_, module, addresses)| (*module, addresses.clone())));
        let listings = match self {
            Self::Samples(file) => file.library().listings(&ranges, None, audience),
            Self::Evidence(it) => it.1.listings(&ranges, Some(it.0.run.machine.cpu.arch), audience),
        };
        code.iter().zip(listings).filter_map(|((function, ..), listing)| Some((*function, listing?))).collect()
    }
}

/// With what the kernel dropped.
pub fn notes_of(profile: &Profile) -> Vec<String> {
    [stallscope_views::profile::losses(profile.lost, profile.throttled), profile.notes.clone()].concat()
}
