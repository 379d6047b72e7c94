//! What `diagnose -i` reads: a recording, or a log of `perf stat`.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use anyhow::{Result, ensure};
use stallscope_analysis::{Diagnosis, diagnose, diagnose_log};
use stallscope_catalog::CpuId;
use stallscope_profile::perf_data;

use crate::cpu::catalog_of;

/// An hour of 20 events on 128 CPUs, every second.
const LARGEST: u64 = 1 << 30;

/// A byte order mark chooses another encoding than UTF-8.
pub fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// `-` is standard input.
pub fn diagnose_file(path: &Path, cpu: Option<&CpuId>) -> Result<Diagnosis> {
    let mut file = if path == Path::new("-") {
        File::from(std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?)
    } else {
        File::open(path)?
    };
    let mut bytes = Vec::new();
    (&file).take(stallscope_perfdata::MAGIC.len() as u64).read_to_end(&mut bytes)?;
    let is_recording = bytes == stallscope_perfdata::MAGIC;
    ensure!(!is_recording || cpu.is_none(), "a recording knows its CPU; --cpu-model is for logs of perf stat");
    if is_recording && file.rewind().is_ok() {
        return Ok(diagnose(&perf_data::read(file)?));
    }
    ensure!(file.metadata()?.len() <= LARGEST && !bytes.starts_with(&[0; 8]), "it is not text of up to 1 GiB");
    file.take(LARGEST).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST, "it is larger than the limit of 1 GiB");
    if is_recording {
        return Ok(diagnose(&perf_data::read(Cursor::new(bytes))?));
    }
    Ok(diagnose_log(&stallscope_statlog::read(&text_of(&bytes), cpu.cloned().map(catalog_of).as_ref())?))
}
