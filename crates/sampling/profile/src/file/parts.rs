//! The files of one recording. `perf record --threads` and `--kcore` make a folder, with the header in its `data`.

use std::fs::{self, File};
use std::path::PathBuf;

use stallscope_perf_data::{Damage, Error, Header, Stream};

use crate::held_file::open;
use crate::target::real_path;

pub(super) struct Parts {
    pub first: File,
    /// These have records alone, and there may be more of them than we have descriptors.
    others: Vec<PathBuf>,
    pub kallsyms: Option<PathBuf>,
}

/// The records of all parts, one part after another.
pub(super) struct Records<'a> {
    stream: Stream<File>,
    unread: &'a [PathBuf],
    pub damage: Option<Damage>,
    pub trace_bytes: u64,
}

impl Parts {
    pub fn around(first: File, header: &Header) -> Self {
        let folder = real_path(&first).filter(|path| path.ends_with("data")).map(|path| path.with_file_name(""));
        let entries =
            folder.iter().filter(|_| header.features.threads_apart).flat_map(fs::read_dir).flatten().flatten();
        let mut others = Vec::from_iter(
            entries.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"data.")).map(|it| it.path()),
        );
        others.sort();
        Self { first, others, kallsyms: folder.map(|it| it.join("kcore_dir/kallsyms")).filter(|it| it.is_file()) }
    }

    pub fn has_others(&self) -> bool {
        !self.others.is_empty()
    }

    pub fn records(&self, header: &Header) -> Result<Records<'_>, Error> {
        let mut stream = Stream::new(self.first.try_clone()?, header.data.clone());
        stream.spe.clone_from(&header.spe);
        Ok(Records { stream, unread: &self.others, damage: None, trace_bytes: 0 })
    }
}

impl Records<'_> {
    /// Replaces `chunk` with the next whole records. False when there are no more.
    pub fn next_chunk(&mut self, chunk: &mut Vec<u8>) -> Result<bool, Error> {
        while !self.stream.next_chunk(chunk)? {
            self.damage = self.damage.or(self.stream.damage);
            self.trace_bytes = self.trace_bytes.saturating_add(std::mem::take(&mut self.stream.trace_bytes));
            let Some(path) = self.unread.split_off_first() else { return Ok(false) };
            let file = open(path).ok_or(Error::Damaged("a file of its folder cannot be read"))?;
            let length = file.metadata()?.len();
            self.stream = Stream::new(file, 0..length);
        }
        Ok(true)
    }
}
