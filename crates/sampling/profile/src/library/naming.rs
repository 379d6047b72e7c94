//! Names the addresses of all modules, and says why some stay unnamed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use stallscope_evidence::profile::Spot;
use stallscope_evidence::{Distrust, Frame, Gap, ModuleId};
use stallscope_runtimes::runtime_of;

use super::debuginfod::Servers;
use super::{Kind, Library, Missing, Provenance, privacy};
use crate::binary::Binary;
use crate::parallel;
use crate::symbols::debug_file::DebugFiles;
use crate::symbols::perf_map::{LiveMap, Writer, boot_time, open_unless_link};
use crate::symbols::{Namer, Texts, lists};
use crate::target::Roots;

/// Code with a smaller share of the samples goes unnamed without remark.
const WORTH_A_NOTE: f64 = 0.01;
const MOST_NAMES_IN_A_NOTE: usize = 4;

impl Library {
    pub(crate) fn namer(&self, id: ModuleId) -> Namer {
        self.namer_from(id, Some(&self.servers))
    }

    /// Without `servers`, only the debug files at hand are used.
    pub(super) fn namer_from(&self, id: ModuleId, servers: Option<&Servers>) -> Namer {
        let entry = &self.entries[id.index()];
        let namer = match entry.kind {
            Kind::File => self.binary(id).filter(|_| !self.was_overwritten(id)).map(|binary| {
                let debug_files = DebugFiles::find(binary, &entry.module.path, &self.roots(entry), servers);
                let is_stripped = debug_files.separate.is_none() && !binary.has_dwarf;
                let mut namer = Namer::of_binary(binary, debug_files).with_stubs(binary);
                namer.insides =
                    is_stripped.then(|| self.insides_of_allocator(id, &namer)).flatten().unwrap_or_default();
                namer
            }),
            Kind::Kernel => self.kernel_symbols(id).map(|table| Namer::of_list(table, false)),
            Kind::Generated => {
                let saved = self.provenance.perf_maps.get(&entry.pid).map(|text| lists::read_perf_map(text.as_bytes()));
                let on_disk = || {
                    let opened = match entry.live.as_ref().and_then(|live| live.perf_map.as_ref()) {
                        Some(map) => map.open(),
                        None => {
                            self.perf_map_on_disk(entry.pid).map_err(|why| Gap::DistrustedMap { pid: entry.pid, why })
                        }
                    };
                    opened.map_err(|gap| entry.refused_map.set(gap)).ok()?
                };
                let table = saved.or_else(|| on_disk().map(lists::read_perf_map));
                entry.has_map.get_or_init(|| table.as_ref().is_some_and(|it| it.functions().next().is_some()));
                table.map(|table| Namer::of_list(table.into(), true))
            }
            Kind::Unknown => None,
        };
        namer.unwrap_or_default()
    }

    /// Returns the file that has a module's DWARF. The variables of a runtime or a system library are not the user's.
    pub(crate) fn users_debug_file(&self, id: ModuleId) -> Option<Arc<File>> {
        let entry = &self.entries[id.index()];
        let binary =
            self.binary(id).filter(|_| runtime_of(&entry.module.path).is_none() && !self.was_overwritten(id))?;
        let separate = || DebugFiles::find(binary, &entry.module.path, &self.roots(entry), None).separate.map(Arc::new);
        if binary.has_dwarf { binary.file.open() } else { separate() }
    }

    /// Only a binary that was opened during the run is known to have been the one that ran.
    pub(super) fn was_overwritten(&self, id: ModuleId) -> bool {
        self.entries[id.index()].live.is_some() && self.binary(id).is_some_and(Binary::has_changed)
    }

    fn perf_map_on_disk(&self, pid: u32) -> Result<Option<File>, Distrust> {
        let name = format!("perf-{pid}.map");
        for path in self.search.symfs.iter().flat_map(|folder| [folder.join("tmp").join(&name), folder.join(&name)]) {
            if let Some(given) =
                open_unless_link(&path)?.filter(|file| privacy::is_within(file, self.search.symfs.as_deref()))
            {
                return Ok(Some(given));
            }
        }
        let Provenance { is_other_host, written, owner, end_ns, .. } = self.provenance;
        let Some(written) = written.filter(|_| !is_other_host) else { return Ok(None) };
        // The recording's clock counts from a boot, and copying the file moves its time, so the earlier reckoning counts.
        let (start_ns, boot) = (self.provenance.starts_ns.get(&pid).copied().unwrap_or(0), boot_time());
        let by_file = written.checked_sub(Duration::from_nanos(end_ns.saturating_sub(start_ns)));
        let by_boot = boot.and_then(|boot| boot.checked_add(Duration::from_nanos(start_ns)));
        // Whatever has the PID now is the recorded process only if it is the older of the two.
        let live = LiveMap::of(pid, &mut Roots::default(), SystemTime::now());
        let successor = live.writer.started.filter(|&started| started > written);
        let writer = Writer {
            users: owner.into_iter().chain(live.writer.users.iter().copied().filter(|_| successor.is_none())).collect(),
            started: by_file.min(by_boot),
            ended_before: boot.filter(|&boot| boot > written).or(successor),
        };
        writer.open(&if successor.is_none() { live.path() } else { Path::new("/tmp").join(name) })
    }

    /// One for each frame, in their order.
    pub(crate) fn spots(&self, frames: &[Frame], with_lines: bool) -> Vec<Spot> {
        let mut by_module = BTreeMap::<ModuleId, Vec<usize>>::new();
        frames.iter().enumerate().for_each(|(index, frame)| by_module.entry(frame.module).or_default().push(index));
        let of_modules = parallel::map(by_module, |(id, indexes)| {
            let (namer, mut texts) = (self.namer(id), Texts::default());
            Vec::from_iter(indexes.into_iter().map(|index| {
                let frame = frames[index];
                let source = match &self.entries[id.index()].module {
                    script if script.is_script() => script.source_at(frame.address).into(),
                    _ => namer.frames_under_symbol(frame.address, with_lines, &mut texts).into(),
                };
                (index, Spot { frame, function: self.function_at(frame, &namer), source })
            }))
        });
        let mut spots = Vec::with_capacity(frames.len());
        of_modules.into_iter().for_each(|own| spots.extend(own));
        spots.sort_unstable_by_key(|(index, _)| *index);
        spots.into_iter().map(|(_, spot)| spot).collect()
    }

    pub(crate) fn function_at(&self, frame: Frame, namer: &Namer) -> Option<std::ops::Range<u64>> {
        let in_script = || self.entries[frame.module.index()].module.script_function_at(frame.address);
        let by_symbol = namer.function_at(frame.address).map(|symbol| symbol.addresses).or_else(in_script);
        by_symbol.or_else(|| self.unwind_tables(frame.module)?.function_at(frame.address))
    }

    /// `shares` has, for each module, its share of the samples and the share that has no name.
    pub(crate) fn gaps(&self, shares: &[(f64, f64)], shows_callers: bool, command: &[String]) -> Vec<Gap> {
        let entries = || self.entries.iter().zip(shares.iter().copied());
        let unnamed = |kind: Kind| entries().filter(|(entry, _)| entry.kind == kind).map(|(_, s)| s.1).sum::<f64>();
        let files = |why: Option<Missing>, least: f64, note: fn(&str) -> String| {
            let mut files = Vec::from_iter(entries().filter(|(entry, (_, unnamed))| {
                entry.live.is_none()
                    && *unnamed > least
                    && entry.binary.get().is_some_and(|found| found.as_ref().err().copied() == why)
            }));
            files.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
            let mut names = Vec::from_iter(files.iter().take(MOST_NAMES_IN_A_NOTE).map(|(e, _)| e.module.path.clone()));
            names.extend((files.len() > names.len()).then(|| format!("{} more", files.len() - names.len())));
            (!names.is_empty()).then(|| note(&names.join(", ")))
        };
        let kernel = self.kernel.get().and_then(|symbols| symbols.as_ref().err());
        let of_files = [
            files(Some(Missing::OtherBuild), 0.0, |names| {
                format!(
                    "Not used, because the build ID is not the recorded one: {names}. Give --symfs a folder with the files that ran."
                )
            }),
            files(Some(Missing::Unproven), WORTH_A_NOTE, |names| {
                format!(
                    "Not used, because no build ID was recorded and the file here may be another: {names}. `--symfs /` uses it."
                )
            }),
            files(Some(Missing::Absent), WORTH_A_NOTE, |names| {
                format!("Not found: {names}. Give --symfs a folder with the files that ran, or set DEBUGINFOD_URLS.")
            }),
            files(None, 5.0 * WORTH_A_NOTE, |names| {
                format!("Stripped of symbols: {names}. Install the debug package, or set DEBUGINFOD_URLS.")
            }),
            kernel
                .filter(|_| unnamed(Kind::Kernel) > WORTH_A_NOTE)
                .map(|why| format!("Kernel code has no names: {why}.")),
        ];
        let modules = entries().map(|(entry, shares)| (&entry.module, shares));
        let maps = self.entries.iter().filter_map(|entry| entry.refused_map.get().cloned()).take(MOST_NAMES_IN_A_NOTE);
        let unread = entries().filter(|(entry, (share, _))| {
            entry.live.is_some()
                && *share > 5.0 * WORTH_A_NOTE
                && matches!(entry.binary.get(), Some(Err(_)))
                && entry.kind == Kind::File
        });
        let unread = unread.map(|(entry, _)| Gap::Unreadable { path: entry.module.path.clone() });
        let notes = of_files.into_iter().flatten().map(Gap::Worded).chain(unread).chain(maps).chain(hints_for(
            modules,
            shows_callers,
            self.entries.iter().any(|entry| entry.has_map.get() == Some(&true)),
            command,
        ));
        notes.chain(self.servers.failures()).collect()
    }
}

/// How to have the runtimes among the modules name their code, where they have not. An
/// interpreter's names appear only among the callers.
fn hints_for<'a>(
    modules: impl Iterator<Item = (&'a stallscope_evidence::Module, (f64, f64))> + Clone,
    shows_callers: bool,
    has_map: bool,
    command: &[String],
) -> Vec<Gap> {
    let generated = modules.clone().filter(|(module, _)| module.generated);
    let (all, unnamed) = generated.fold((0.0, 0.0), |sums, (_, shares)| (sums.0 + shares.0, sums.1 + shares.1));
    let has_scripts = modules.clone().any(|(module, _)| module.is_script());
    let lacks_names = unnamed > WORTH_A_NOTE && unnamed > 0.5 * all && !has_scripts;
    let has_names = has_scripts || modules.clone().any(|(module, _)| module.generated);
    let runtimes = modules
        .filter_map(|(module, (share, _))| Some((runtime_of(&module.path).filter(|it| it.naming.is_some())?, share)));
    let wanted = runtimes.filter(|(runtime, share)| match runtime.evaluators.is_empty() {
        false => shows_callers && *share > 10.0 * WORTH_A_NOTE && !has_names,
        // A script may spend all its time in the engine, and have none in its own code.
        true => lacks_names || !runtime.script_tags.is_empty() && *share > 10.0 * WORTH_A_NOTE && !has_map,
    });
    let names = BTreeSet::from_iter(wanted.map(|(runtime, _)| Some(runtime.name)));
    let unknown = (names.is_empty() && lacks_names).then_some(None);
    names
        .into_iter()
        .chain(unknown)
        .map(|name| Gap::UnnamedCode { runtime: name.map(String::from), command: command.into() })
        .collect()
}
