//! Finds the files that hold a binary's debug information.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use object::{Object, ObjectSection, ReadCache};

use crate::binary::{Binary, Elf};
use crate::build_ids::has_build_id;
use crate::held_file::open;
use crate::library::Servers;
use crate::target::{path_from_text, path_of, real_path};

#[derive(Default)]
pub(crate) struct DebugFiles {
    /// What was stripped from the binary.
    pub separate: Option<File>,
    /// What `dwz` moved out, for several binaries to share.
    supplement: Option<File>,
    /// The package of a build with `-gsplit-dwarf`.
    package: Option<File>,
}

/// Where distributions install the debug file of a build, from a root folder.
pub(crate) fn path_by_id(build_id: &[u8]) -> Option<String> {
    let (folder, name) = build_id.split_first()?;
    Some(format!("usr/lib/debug/.build-id/{folder:02x}/{}.debug", hex::encode(name)))
}

impl DebugFiles {
    /// `path` is where the binary was when it ran, under one of the roots.
    pub fn find(binary: &Binary, path: &str, roots: &[PathBuf], servers: Option<&Servers>) -> Self {
        let (Some(own), path) = (binary.file.open(), path_from_text(path)) else { return Self::default() };
        let downloaded = || servers?.debug_file(&binary.build_id);
        let separate = (!binary.has_dwarf)
            .then(|| find_separate(&own, &binary.build_id, &path, roots).or_else(downloaded))
            .flatten();
        let dwarf = separate.as_ref().unwrap_or(&own);
        let ran_at = roots.iter().filter_map(|root| Some(root.join(path.strip_prefix("/").ok()?)));
        let mut homes = real_path(&own).into_iter().chain(real_path(dwarf)).chain(ran_at);
        // Each of its units has an ID, so a package of another build is simply not used.
        let package = homes.find_map(|home| open(&home.with_added_extension("dwp")));
        Self { supplement: find_supplement(dwarf, roots, servers), package, separate }
    }

    pub fn load(&self, dwarf: &File) -> Option<Loader> {
        // The loader looks for a package beside the name that it is given.
        let links = self.package.as_ref().and_then(|package| {
            let folder = tempfile::tempdir().ok()?;
            symlink(path_of(dwarf), folder.path().join("dwarf")).ok()?;
            symlink(path_of(package), folder.path().join("dwarf.dwp")).ok().map(|()| folder)
        });
        let name = links.as_ref().map_or_else(|| path_of(dwarf), |folder| folder.path().join("dwarf"));
        Loader::new_with_sup(name, self.supplement.as_ref().map(path_of)).ok()
    }
}

/// Looks by build ID and by debug link, under each root. A file is used only if its build ID is the
/// binary's or, for a binary that has none, if its checksum is the link's.
fn find_separate(binary: &File, build_id: &[u8], path: &Path, roots: &[PathBuf]) -> Option<File> {
    let mut candidates = Vec::from_iter(path_by_id(build_id).map(PathBuf::from));
    let cache = ReadCache::new(binary);
    let link = Elf::parse(&cache).ok()?.gnu_debuglink().ok().flatten();
    if let Some(((link, _), home)) = link.zip(path.parent().and_then(|home| home.strip_prefix("/").ok())) {
        let link = String::from_utf8_lossy(link);
        let homes = [home.to_owned(), home.join(".debug"), Path::new("usr/lib/debug").join(home)];
        candidates.extend(homes.map(|home| home.join(link.trim_start_matches('/'))));
    }
    let paths = roots.iter().flat_map(|root| candidates.iter().map(move |candidate| root.join(candidate)));
    paths.filter_map(|path| open(&path)).find(|file| match build_id.is_empty() {
        true => checksum(file) == link.map(|(_, checksum)| checksum),
        false => has_build_id(file, build_id),
    })
}

/// GNU's link gives a path and a build ID. DWARF 5's gives a path and a checksum, which the supplement repeats.
fn find_supplement(dwarf: &File, roots: &[PathBuf], servers: Option<&Servers>) -> Option<File> {
    let cache = ReadCache::new(dwarf);
    let gnu = Elf::parse(&cache).ok()?.gnu_debugaltlink().ok().flatten().map(|(name, id)| (name.to_vec(), id.to_vec()));
    let (name, id) = gnu.or_else(|| standard_link(dwarf))?;
    let name = PathBuf::from(String::from_utf8_lossy(&name).into_owned());
    let beside = real_path(dwarf).and_then(|path| Some(path.parent()?.join(&name)));
    let listed = [name.strip_prefix("/").ok().map(PathBuf::from), path_by_id(&id).map(PathBuf::from)];
    let in_roots = roots.iter().flat_map(|root| listed.iter().flatten().map(|path| root.join(path)));
    let is_it = |file: &File| has_build_id(file, &id) || standard_link(file).is_some_and(|(_, sum)| sum == id);
    let mut found = beside.into_iter().chain(in_roots).filter_map(|path| open(&path));
    found.find(is_it).or_else(|| servers?.debug_file(&id))
}

/// The section has a version, a flag, a name, and a short checksum after its length.
fn standard_link(file: &File) -> Option<(Vec<u8>, Vec<u8>)> {
    let cache = ReadCache::new(file);
    let elf = Elf::parse(&cache).ok()?;
    let rest = elf.section_by_name(".debug_sup")?.data().ok()?.get(3..)?;
    let (name, sum) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
    Some((name.to_vec(), sum.get(2..).filter(|sum| !sum.is_empty())?.to_vec()))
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
