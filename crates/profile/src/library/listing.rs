//! A function's instructions, with their source.

use std::collections::HashMap;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use stallscope_evidence::profile::{Listed, Listing, SourceFile};
use stallscope_evidence::{Frame, ModuleId};
use stallscope_machine::Arch;

use super::Library;
use crate::modules::LONGEST_FUNCTION;
use crate::symbols::{Namer, Texts, lists};

const LARGEST_SOURCE: u64 = 16 << 20;

impl Library {
    /// One for each function whose code can be had. `arch` is for code that a recording holds.
    pub fn listings(&self, functions: &[(ModuleId, Range<u64>)], arch: Option<Arch>) -> Vec<Option<Listing>> {
        let (mut namers, mut texts) = (HashMap::new(), Texts::default());
        let listed = functions.iter().map(|(id, addresses)| {
            let start = Frame { module: *id, address: addresses.start };
            let (arch, code) = self.code(*id, addresses.clone(), arch)?;
            Some(self.listing(start, arch, code, namers.entry(*id).or_insert_with(|| self.namer(*id)), &mut texts))
        });
        listed.collect()
    }

    pub(crate) fn code(&self, id: ModuleId, addresses: Range<u64>, arch: Option<Arch>) -> Option<(Arch, Vec<u8>)> {
        let held = self.entries.get(id.index())?.module.code.get(&addresses.start).map(|code| code.0.clone());
        arch.zip(held).or_else(|| {
            let binary = self.binary(id).filter(|binary| binary.first_page_of_absent_code().is_none())?;
            binary.arch.zip((addresses.end - addresses.start <= LONGEST_FUNCTION).then(|| binary.code(addresses))?)
        })
    }

    fn listing(&self, start: Frame, arch: Arch, code: Vec<u8>, namer: &Namer, texts: &mut Texts) -> Listing {
        let module = &self.entries[start.module.index()].module;
        let listed = stallscope_code::disassemble(arch, start.address, &code).into_iter().map(|written| {
            let outside = written.target.filter(|target| target.wrapping_sub(start.address) >= code.len() as u64);
            let text = match outside.and_then(|target| namer.symbol_at(target)) {
                Some((callee, _)) => format!("{} <{callee}>", written.text),
                None => written.text,
            };
            let source = Some(namer.source_frames(written.address, true, texts)).filter(|source| !source.is_empty());
            let source = source.unwrap_or_else(|| module.source_at(written.address).to_vec());
            Listed { address: written.address, text, source }
        });
        let instructions: Vec<Listed> = listed.collect();
        let paths = instructions.iter().flat_map(|listed| &listed.source).filter_map(|source| source.file.clone());
        let paths = std::collections::HashSet::<_>::from_iter(paths).into_iter();
        let files = paths.filter_map(|path| Some((path.clone(), self.source_file(start.module, &path)?))).collect();
        Listing { start, arch, code, instructions, files }
    }

    fn source_file(&self, id: ModuleId, path: &str) -> Option<SourceFile> {
        let (entry, name) = (&self.entries[id.index()], Path::new(path).file_name()?);
        let in_roots = self.roots(entry).into_iter().map(|root| root.join(path.trim_start_matches('/')));
        let relative = Some(Path::new(path).to_owned()).filter(|path| path.is_relative());
        let in_folder = self.search.symfs.as_ref().map(|folder| folder.join(name));
        let here = in_roots.chain(relative).chain(in_folder).find_map(|path| lists::open(&path));
        let edited = here.as_ref().and_then(|file| file.metadata().ok()?.modified().ok());
        let is_newer_than_binary =
            edited.zip(self.binary(id)).is_some_and(|(edited, binary)| edited > binary.modified());
        let (file, mut bytes) = (here.or_else(|| self.servers.source(&entry.module.build_id, path))?, Vec::new());
        file.take(LARGEST_SOURCE).read_to_end(&mut bytes).ok()?;
        let lines = encoding_rs::UTF_8.decode(&bytes).0.lines().map(String::from).collect();
        Some(SourceFile { lines, is_newer_than_binary })
    }
}
