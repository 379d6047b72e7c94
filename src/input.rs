//! What `-i` reads: a recording, a report in JSON, or a log of `perf stat`.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use stallscope_catalog::CpuId;
use stallscope_evidence::CounterLog;
use stallscope_perfdata::MAGIC;

use crate::flags::catalog_of;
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

/// The file and its first bytes, which have been read. `-` is standard input.
pub fn open(path: &Path) -> Result<(File, Vec<u8>)> {
    let file = if path == Path::new("-") {
        File::from(std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?)
    } else if path.is_dir() {
        // `perf record --threads` and `--kcore` make such a folder.
        File::open(path.join("data")).ok().context("it is a folder, and not one that perf recorded into")?
    } else {
        File::open(path)?
    };
    let mut front = Vec::new();
    (&file).take(MAGIC.len() as u64).read_to_end(&mut front)?;
    Ok((file, front))
}

/// A recording is read twice, so one from a pipe goes into a temporary file.
pub fn seekable(mut file: File, front: &[u8]) -> Result<File> {
    if file.rewind().is_ok() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR")?;
    let rest = if front == MAGIC { u64::MAX } else { 0 };
    let copied = copy.write_all(front).and_then(|()| io::copy(&mut file.take(rest), &mut copy));
    copied.map(|_| copy).context("cannot keep the pipe in a temporary file; set TMPDIR")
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
    Ok(Input::Log(stallscope_statlog::read(&text, cpu.cloned().map(catalog_of).as_ref())?.into()))
}
