//! Names the OpenMP regions that a compiler left without a name.

use std::collections::BTreeMap;
use std::sync::Arc;

use stallscope_evidence::{Frame, Module, Recording, SourceFrame};

/// Before version 17, clang leaves the parent out of an outlined region's name. The thread that
/// started the region has it on its stack, as the next frame in the same module past the runtime.
pub(crate) fn name_anonymous_regions(recording: &mut Recording) {
    let is_anonymous = |source: &SourceFrame| source.outlined && source.function.is_none();
    let function_of = |modules: &[Module], frame: Frame| {
        modules[frame.module.index()].code_at(frame.address).map_or(frame, |(address, _)| Frame { address, ..frame })
    };
    let mut parents = BTreeMap::new();
    for stack in &recording.stacks {
        let frames: Vec<Frame> = stack.iter().map(|id| recording.frames[id.index()]).collect();
        let source = |frame: &Frame| recording.module(frame.module).source_at(frame.address);
        for (depth, region) in frames.iter().enumerate().filter(|(_, frame)| source(frame).iter().any(is_anonymous)) {
            let callers = frames[depth..].iter().filter(|caller| caller.module == region.module);
            if let Some(parent) =
                callers.flat_map(source).skip_while(|s| !is_anonymous(s)).find_map(|s| s.function.clone())
            {
                parents.entry(function_of(&recording.modules, *region)).or_insert(parent);
            }
        }
    }
    for (Frame { module, address }, parent) in parents {
        let module = &mut recording.modules[module.index()];
        let length = module.code.get(&address).map_or(1, |code| code.0.len() as u64);
        for source in module
            .source
            .range_mut(address..address + length)
            .flat_map(|(_, frames)| frames)
            .filter(|s| is_anonymous(s))
        {
            source.function = Some(Arc::clone(&parent));
        }
    }
}
