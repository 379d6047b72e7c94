//! A place in the code, as a report names it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Frame, Module, Recording, SourceFrame};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: Option<String>,
    /// The address in the module, as `objdump` and `addr2line` take it.
    pub offset: Option<u64>,
    /// This is the command line of the process that runs it.
    #[serde(default)]
    pub command: Option<String>,
}

pub fn without_type_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let kept = name.char_indices().filter(|&(position, character)| {
        let opens = character == '<'
            && position > 0
            && !name[..position].ends_with('.')
            && !name[..position].trim_end_matches('<').ends_with("operator");
        let was_inside = depth > 0;
        depth = if opens { depth + 1 } else { depth.saturating_sub(usize::from(character == '>')) };
        !opens && !was_inside
    });
    kept.map(|(_, character)| character).collect::<String>().trim_end_matches("::").to_owned()
}

impl Location {
    pub fn of(module: &Module, address: u64, source: Option<&SourceFrame>) -> Self {
        let text = |text: &Option<std::sync::Arc<str>>| text.as_deref().map(str::to_owned);
        Self {
            function: source.and_then(|source| text(&source.function)),
            file: source.and_then(|source| text(&source.file)),
            line: source.and_then(|source| source.line),
            module: Some(module.path.clone()),
            offset: (!module.is_script()).then_some(address),
            command: None,
        }
    }

    pub fn at(recording: &Recording, frame: Frame) -> Self {
        const LONGEST_INSTRUCTION: u64 = 15;
        let module = recording.module(frame.module);
        // Of an instruction that stalled, only the last byte is sure to have been named.
        let named = module.source.range(frame.address..frame.address.saturating_add(LONGEST_INSTRUCTION)).next();
        Self::of(module, frame.address, named.and_then(|(_, source)| source.first()))
    }
}

/// Short enough for a line of text: `relax, jacobi.f90:24`, or `libz.so.1+0x4a10`.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let last_part =
            |path: &Option<String>| path.as_deref().and_then(|path| path.rsplit('/').next()).map(str::to_owned);
        if let Some(function) = &self.function {
            write!(out, "{}, ", without_type_arguments(function))?;
        }
        match (last_part(&self.file).zip(self.line), last_part(&self.module).zip(self.offset)) {
            (Some((file, line)), _) => write!(out, "{file}:{line}"),
            (None, Some((module, offset))) => write!(out, "{module}+{offset:#x}"),
            (None, None) => write!(out, "{}", last_part(&self.file).as_deref().unwrap_or("unknown code")),
        }
    }
}
