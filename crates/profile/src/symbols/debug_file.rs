//! Finds a stripped binary's separate debug file.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use object::{Object, ReadCache};

use super::lists::open;
use crate::binary::{Binary, Elf};

/// Where distributions install the debug file of a build, from a root folder.
pub(crate) fn path_by_id(build_id: &[u8]) -> Option<String> {
    let (folder, name) = build_id.split_first()?;
    Some(format!("usr/lib/debug/.build-id/{folder:02x}/{}.debug", hex::encode(name)))
}

/// Looks by build ID and by debug link, under each root. A file is used only if its build ID is the
/// binary's or, for a binary that has none, if its checksum is the link's.
pub(crate) fn find(binary: &Binary, path: &str, roots: &[PathBuf]) -> Option<File> {
    let mut candidates = Vec::from_iter(path_by_id(&binary.build_id));
    let cache = ReadCache::new(&binary.file);
    let link = Elf::parse(&cache).ok()?.gnu_debuglink().ok().flatten();
    if let Some(((link, _), home)) = link.zip(Path::new(path).parent().and_then(|home| home.strip_prefix("/").ok())) {
        let (link, home) = (String::from_utf8_lossy(link), home.display());
        candidates.extend([
            format!("./{home}/{link}"),
            format!("./{home}/.debug/{link}"),
            format!("usr/lib/debug/{home}/{link}"),
        ]);
    }
    let paths = roots.iter().flat_map(|root| candidates.iter().map(move |candidate| root.join(candidate)));
    paths.filter_map(|path| open(&path)).find(|file| match binary.build_id.is_empty() {
        true => checksum(file) == link.map(|(_, checksum)| checksum),
        false => Elf::parse(&ReadCache::new(file)).is_ok_and(|elf| elf.build_id() == Ok(Some(&binary.build_id))),
    })
}

fn checksum(file: &File) -> Option<u32> {
    let (mut reader, mut hasher) = (BufReader::new(file), crc32fast::Hasher::new());
    while let block @ [_, ..] = reader.fill_buf().ok()? {
        hasher.update(block);
        let length = block.len();
        reader.consume(length);
    }
    Some(hasher.finalize())
}
