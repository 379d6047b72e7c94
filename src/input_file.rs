//! Opens a file or standard input, and makes it one that can be read twice.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use stallscope_perf_data::MAGIC;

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
