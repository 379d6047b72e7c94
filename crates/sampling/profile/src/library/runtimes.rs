//! What the modules of language runtimes add to a stack: an interpreter's evaluators, Go's frames, and the frames of scripts.

use std::ops::Range;

use object::ReadCache;
use stallscope_evidence::{Frame, Module, ModuleId, SourceFrame};
use stallscope_runtimes::{is_among, runtime_of};

use super::{Kind, Library};
use crate::binary::Elf;
use crate::scripts::Part;
use crate::symbols::GoTable;

/// Code that is made up as a program runs has no end of new lines. Further ones share a frame without a name.
const MOST_SCRIPT_FRAMES: usize = 200_000;

impl Library {
    pub(crate) fn part_of(&self, frame: Frame) -> Part {
        let entry = &self.entries[frame.module.index()];
        match entry.evaluators.get_or_init(|| self.find_evaluators(frame.module)) {
            Some(evaluators) if evaluators.iter().any(|it| it.contains(&frame.address)) => Part::Evaluator,
            Some(_) => Part::Plumbing,
            None if entry.module.generated => Part::Plumbing,
            None => Part::Outside,
        }
    }

    fn find_evaluators(&self, id: ModuleId) -> Option<Vec<Range<u64>>> {
        let runtime = runtime_of(&self.entries[id.index()].module.path).filter(|it| !it.evaluators.is_empty())?;
        let symbols = self.namer_from(id, None).symbols;
        Some(symbols.functions().filter(|it| is_among(it.name, runtime.evaluators)).map(|it| it.addresses).collect())
    }

    pub(crate) fn go_table(&self, id: ModuleId) -> Option<&GoTable> {
        let read =
            || GoTable::of(&Elf::parse(&ReadCache::new(&*self.binary(id).filter(|it| it.is_go)?.file.open()?)).ok()?);
        self.entries[id.index()].go.get_or_init(read).as_ref()
    }

    pub(crate) fn script_frame(&mut self, source: &SourceFrame) -> Frame {
        let module = self.scripts.unwrap_or_else(|| {
            self.push(Module { path: Module::SCRIPT.into(), ..Module::default() }, Kind::Unknown, 0, 0)
        });
        self.scripts = Some(module);
        let count = self.script_frames.len();
        let address = self.script_frames.get(source).copied().unwrap_or(count as u64);
        if address == count as u64 && count < MOST_SCRIPT_FRAMES {
            self.script_frames.insert(source.clone(), address);
            self.entries[module.index()].module.source.insert(address, vec![source.clone()]);
        }
        Frame { module, address }
    }
}
