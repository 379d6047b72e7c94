//! Gives a recording its modules, with the names and the code that its samples need. Live runs and files of samples
//! both end here.

use std::collections::BTreeSet;
use std::ops::Range;

use stallscope_evidence::{Code, Frame, Gap, Module, ModuleId, Recording};
use stallscope_machine::Arch;
use stallscope_variables::Program;

use super::{Kind, Library};
use crate::parallel;
use crate::symbols::{Texts, Wanted, name_anonymous_regions};

/// The lines of a system library are worth inflating or downloading a debug file only with this share of the samples.
const HOT_SHARE: f64 = 0.1;
/// The flags of no more functions of one module are looked up.
const MOST_PRODUCERS: usize = 1000;
pub(crate) const MOST_CODE_BYTES: usize = 16 << 20;

impl Library {
    /// The recording's modules must be this library's, in the same order. `arch` is None if its code cannot be decoded.
    pub(crate) fn describe(&self, recording: &mut Recording, arch: Option<Arch>) {
        let (wanted, all) = (Wanted::of_each_module(recording), recording.samples.len().max(1) as f64);
        let used =
            recording.modules.iter_mut().zip(&wanted).enumerate().filter(|(_, (_, it))| !it.addresses.is_empty());
        let mut named = parallel::map(used, |(index, (module, wanted))| {
            let (id, share) = (ModuleId::new(index), wanted.samples as f64 / all);
            (index, share, (!self.was_overwritten(id)).then(|| self.name_module(id, module, wanted, share)))
        });
        named.sort_by_key(|(index, ..)| *index);
        let (mut shares, mut code_bytes) = (vec![(0.0, 0.0); wanted.len()], 0);
        for (index, share, functions) in named {
            let module = &mut recording.modules[index];
            let Some(functions) = functions else {
                recording.run.notes.push(Gap::Overwritten { path: module.path.clone() });
                continue;
            };
            for (address, function) in functions {
                let is_due = code_bytes < MOST_CODE_BYTES && module.code_at(address).is_none();
                let code = is_due.then(|| self.code(ModuleId::new(index), function.clone(), None)).flatten();
                if let Some((_, code)) = code.filter(|(own, _)| Some(*own) == arch) {
                    code_bytes += code.len();
                    module.code.insert(function.start, Code(code));
                }
            }
            shares[index] = (share, if module.source.is_empty() { share } else { 0.0 });
        }
        name_anonymous_regions(recording);
        recording.run.notes.extend(super::runtimes::note_of_embedded(&recording.modules));
        recording.run.notes.extend(self.gaps(&shares, false, &recording.run.command));
    }

    /// Returns the function around each sampled address. `share` is the module's share of the samples.
    fn name_module(&self, id: ModuleId, module: &mut Module, wanted: &Wanted, share: f64) -> Vec<(u64, Range<u64>)> {
        // The user of a live run is waiting for its verdict.
        let may_download = self.entries[id.index()].live.is_none() || share > HOT_SHARE;
        let namer = self.namer_from(id, may_download.then_some(&self.servers));
        let is_system = ["/usr/lib", "/lib"].iter().any(|folder| module.path.starts_with(folder));
        let with_lines = !is_system || share > HOT_SHARE || self.binary(id).is_some_and(|it| it.has_dwarf);
        wanted.name(module, &namer, with_lines, &mut Texts::default());
        let sampled = wanted.sampled.iter().filter(|_| self.entries[id.index()].kind != Kind::Unknown);
        let functions = Vec::from_iter(
            sampled.filter_map(|&address| Some((address, self.function_at(Frame { module: id, address }, &namer)?))),
        );
        if let Some(program) = with_lines.then(|| Program::open(&self.users_debug_file(id)?)).flatten() {
            let starts = BTreeSet::from_iter(functions.iter().map(|(_, function)| function.start));
            let producers =
                starts.into_iter().take(MOST_PRODUCERS).filter_map(|it| Some((it, program.producer_at(it)?.into())));
            module.producers = producers.collect();
        }
        functions
    }

    pub(crate) fn modules(&self) -> Vec<Module> {
        self.entries.iter().map(|entry| entry.module.clone()).collect()
    }
}
