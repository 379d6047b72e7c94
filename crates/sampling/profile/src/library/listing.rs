//! A function's instructions, with their source.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use stallscope_evidence::profile::{Listed, Listing, SourceFile};
use stallscope_evidence::{Frame, Module, ModuleId};
use stallscope_machine::Arch;

use super::{Audience, Library, privacy};
use crate::binary::LONGEST_FUNCTION;
use crate::scripts::digest_of;
use crate::symbols::{Namer, Texts};
use crate::target::{path_from_text, real_path};

const LARGEST_SOURCE: u64 = 16 << 20;

impl Library {
    /// One for each function whose code can be had. `arch` is for code that a recording holds.
    pub fn listings(
        &self,
        functions: &[(ModuleId, Range<u64>)],
        arch: Option<Arch>,
        audience: Audience,
    ) -> Vec<Option<Listing>> {
        let (mut namers, mut texts) = (HashMap::new(), Texts::default());
        let listed = functions.iter().map(|(id, addresses)| {
            let start = Frame { module: *id, address: addresses.start };
            if self.entries.get(id.index())?.module.is_script() {
                return self.listing_of_script(start, audience);
            }
            let (arch, code) = self.code(*id, addresses.clone(), arch)?;
            Some(self.listing(
                start,
                arch,
                code,
                namers.entry(*id).or_insert_with(|| self.namer(*id)),
                &mut texts,
                audience,
            ))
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

    fn listing(
        &self,
        start: Frame,
        arch: Arch,
        code: Vec<u8>,
        namer: &Namer,
        texts: &mut Texts,
        audience: Audience,
    ) -> Listing {
        let module = &self.entries[start.module.index()].module;
        // The other paths are the recording's word alone.
        let mut named_by_binary = HashSet::new();
        let listed = stallscope_disasm::disassemble(arch, start.address, &code).into_iter().map(|written| {
            let outside = written.target.filter(|target| target.wrapping_sub(start.address) >= code.len() as u64);
            let text = match outside.and_then(|target| namer.symbol_at(target)) {
                Some((callee, _)) => format!("{} <{callee}>", written.text),
                None => written.text,
            };
            let source = Some(namer.source_frames(written.address, true, texts)).filter(|source| !source.is_empty());
            named_by_binary.extend(source.iter().flatten().filter_map(|source| source.file.clone()));
            let source = source.unwrap_or_else(|| module.source_at(written.address).to_vec());
            Listed { address: written.address, text, source }
        });
        let instructions: Vec<Listed> = listed.collect();
        let paths = instructions.iter().flat_map(|listed| &listed.source).filter_map(|source| source.file.clone());
        let (mut files, mut withheld, builder) = (HashMap::new(), HashSet::new(), self.own_builder(start.module));
        for path in HashSet::<_>::from_iter(paths) {
            let builder = builder.filter(|_| named_by_binary.contains(&path));
            let (shown, private): (Vec<File>, Vec<File>) = self.sources_here(start.module, &path).partition(|file| {
                privacy::is_within(file, self.search.symfs.as_deref())
                    || privacy::may_show_source(file, builder, audience)
            });
            match self.source_file(start.module, &path, shown.into_iter().next()) {
                Some(file) => _ = files.insert(path, file),
                None => withheld.extend((!private.is_empty()).then_some(path)),
            }
        }
        Listing { start, arch, code, instructions, files, withheld }
    }

    fn listing_of_script(&self, start: Frame, audience: Audience) -> Option<Listing> {
        let module = &self.entries[start.module.index()].module;
        let lines = module
            .source
            .range(start.address..start.address.saturating_add(Module::SCRIPT_FUNCTION_SPAN))
            .skip_while(|(at, _)| **at == start.address);
        let instructions = Vec::from_iter(lines.map(|(&address, source)| Listed {
            address,
            text: String::new(),
            source: source.clone(),
        }));
        let path = instructions.first()?.source.first()?.file.clone()?;
        // Whoever could work out a file's digest has read it already.
        let is_as_it_ran = |file: &File| module.digests.get(&path).map(|&it| digest_of(file) == Some(it));
        let (shown, private): (Vec<File>, Vec<File>) = self.sources_here(start.module, &path).partition(|file| {
            is_as_it_ran(file) == Some(true)
                || privacy::is_within(file, self.search.symfs.as_deref())
                || privacy::may_show_source(file, None, audience)
        });
        let here = shown.into_iter().next();
        let has_changed = here.as_ref().and_then(is_as_it_ran) == Some(false);
        let file = here.and_then(|here| self.source_file(start.module, &path, Some(here)));
        let withheld = HashSet::from_iter((file.is_none() && !private.is_empty()).then(|| path.clone()));
        let files =
            HashMap::from_iter(file.map(|file| (path, SourceFile { is_newer_than_binary: has_changed, ..file })));
        Some(Listing { start, arch: Arch::HOST, code: Vec::new(), instructions, files, withheld })
    }

    /// The owner of the module's binary, if this machine ran it and it is still in that place.
    fn own_builder(&self, id: ModuleId) -> Option<u32> {
        let file = self.binary(id).filter(|_| !self.provenance.is_other_host)?.file.open()?;
        let is_in_place = real_path(&file)? == path_from_text(&self.entries[id.index()].module.path);
        file.metadata().ok().filter(|_| is_in_place).map(|status| status.uid())
    }

    fn sources_here(&self, id: ModuleId, path: &str) -> impl Iterator<Item = File> {
        let in_roots =
            self.roots(&self.entries[id.index()]).into_iter().map(|root| root.join(path.trim_start_matches('/')));
        let relative = Some(Path::new(path).to_owned()).filter(|path| path.is_relative());
        let in_folder =
            self.search.symfs.as_ref().zip(Path::new(path).file_name()).map(|(folder, name)| folder.join(name));
        in_roots.chain(relative).chain(in_folder).filter_map(|path| crate::held_file::open(&path))
    }

    fn source_file(&self, id: ModuleId, path: &str, here: Option<File>) -> Option<SourceFile> {
        let entry = &self.entries[id.index()];
        let edited = here.as_ref().and_then(|file| file.metadata().ok()?.modified().ok());
        let is_newer_than_binary =
            edited.zip(self.binary(id)).is_some_and(|(edited, binary)| edited > binary.modified());
        let (file, mut bytes) = (here.or_else(|| self.servers.source(&entry.module.build_id, path))?, Vec::new());
        file.take(LARGEST_SOURCE).read_to_end(&mut bytes).ok()?;
        let lines = encoding_rs::UTF_8.decode(&bytes).0.lines().map(String::from).collect();
        Some(SourceFile { lines, is_newer_than_binary })
    }
}
