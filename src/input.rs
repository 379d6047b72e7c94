//! What `-i` reads: a recording, a report in JSON, or a log of `perf stat`.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use stallscope_catalog::CpuId;
use stallscope_evidence::CounterLog;
use stallscope_perf_data::MAGIC;

use crate::flags::catalog_of;
use crate::input_file::{open, seekable};
use crate::recorded::{Recorded, Symbols};

/// An hour of 20 events on 128 CPUs, every second.
const LARGEST_LOG: u64 = 1 << 30;

pub enum Input {
    Recorded(Recorded),
    Log(Box<CounterLog>),
    /// Its text.
    Report(String),
}

/// A byte order mark chooses another encoding than UTF-8.
fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// A file that a user typed.
pub fn read_text(path: &Path) -> Result<String> {
    const LARGEST: u64 = 4 << 20;
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST, "it is larger than the limit of 4 MiB");
    Ok(text_of(&bytes).into_owned())
}

pub fn read(path: &Path, cpu: Option<&CpuId>, symbols: &Symbols) -> Result<Input> {
    let (file, mut bytes) = open(path)?;
    if bytes == MAGIC {
        ensure!(cpu.is_none(), "a recording knows its CPU; --cpu-model is for logs of perf stat");
        return Recorded::read(seekable(file, &bytes)?, symbols, true).map(Input::Recorded);
    }
    ensure!(file.metadata()?.len() <= LARGEST_LOG && !bytes.starts_with(&[0; 8]), "it is not text of up to 1 GiB");
    file.take(LARGEST_LOG).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_LOG, "it is larger than the limit of 1 GiB");
    let text = text_of(&bytes);
    if text.trim_start().starts_with('{') && text.contains("\"schema\"") && text.contains("\"verdict\"") {
        return Ok(Input::Report(text.into_owned()));
    }
    Ok(Input::Log(stallscope_stat_log::read(&text, cpu.cloned().map(catalog_of).as_ref())?.into()))
}
