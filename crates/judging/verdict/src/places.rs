//! Finds the place in the user's own code that a stack or a data address stands for.

use std::fmt;

use stallscope_evidence::{Frame, Module, Recording, SourceFrame, StackId};

use crate::Location;
use crate::runtime::{bare, mpi};

const RUNTIME_LIBRARIES: &[&str] = &[
    "libc.",
    "libc-",
    "ld-",
    "libm.",
    "libm-",
    "libmvec",
    "libpthread",
    "librt.",
    "libdl.",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libatomic",
    "libgomp",
    "libomp",
    "libiomp",
    "libgfortran",
    "libstd-",
    "[vdso]",
];
const SYSTEM_SOURCES: &[&str] =
    &["/usr/include/", "/rustc/", "/rust/deps/", "/include/c++/", "/lib/gcc/", "/lib/clang/", "/lib/rustlib/"];
const SYSTEM_NAMESPACES: &[&str] = &["std::", "core::", "alloc::", "gnu_cxx::"];

/// A stack, and whether the time belongs to the instruction before its innermost address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Site {
    pub stack: StackId,
    pub just_before: bool,
}

pub(crate) struct Found {
    pub location: Location,
    /// The function or module, for adding up the sites of one place.
    pub group: (Option<String>, Option<String>, u64),
    /// The library function that was called from there.
    pub through: Option<String>,
}

pub(crate) fn locate(recording: &Recording, site: Site) -> Option<Found> {
    let frames = recording.frames_of(site.stack).enumerate().map(|(depth, &frame)| Frame {
        address: frame.address.saturating_sub(u64::from(depth == 0 && site.just_before)),
        ..frame
    });
    // What an MPI library calls in turn is no more the user's than it is.
    let is_mpi = |frame: Frame| mpi::is_library(recording.module(frame.module).file_name());
    let called_by_mpi =
        frames.clone().enumerate().filter(|&(_, frame)| is_mpi(frame)).last().map_or(0, |(depth, _)| depth);
    let mut steps = frames.skip(called_by_mpi).flat_map(|frame| {
        let source = recording.module(frame.module).source_at(frame.address);
        source.iter().map(Some).chain(source.is_empty().then_some(None)).map(move |source| (frame, source))
    });
    let innermost = steps.clone().next()?;
    let mut through = None;
    let own = steps.find(|&(frame, source)| {
        let is_system = is_system(recording.module(frame.module), source);
        through = source.and_then(|source| source.function.as_deref()).filter(|_| is_system).or(through);
        !is_system
    });
    // Entry code is all that a deep stack's copy may have missed the user's frames for.
    let own = own.filter(|(_, source)| source.and_then(|source| source.function.as_deref()) != Some("_start"));
    let (frame, source) = own.unwrap_or(innermost);
    let module = recording.module(frame.module);
    let location = Location::of(module, frame.address, source);
    let start = match location.function {
        Some(_) => 0,
        None if module.generated => 0,
        None => module.code_at(frame.address).map_or(frame.address, |(start, _)| start),
    };
    let group = (location.function.clone(), location.module.clone(), start);
    Some(Found { location, group, through: through.filter(|_| own.is_some()).map(familiar) })
}

/// The parallel region that a stack is in, or else the user's code that called its innermost function.
pub(crate) fn context(recording: &Recording, stack: StackId) -> Option<(Location, bool)> {
    let steps = recording.frames_of(stack).flat_map(|frame| {
        let module = recording.module(frame.module);
        module.source_at(frame.address).iter().map(move |source| (module, frame.address, source))
    });
    let own = steps
        .filter(|(module, _, source)| !is_system(module, Some(source)) && source.function.as_deref() != Some("_start"));
    let (module, address, source) = own.clone().find(|(.., source)| source.outlined).or_else(|| own.clone().nth(1))?;
    Some((Location::of(module, address, Some(source)), source.outlined))
}

pub(crate) fn is_system(module: &Module, source: Option<&SourceFrame>) -> bool {
    is_runtime_library(&module.path) || source.is_some_and(is_system_source)
}

pub(crate) fn is_runtime_library(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    RUNTIME_LIBRARIES.iter().any(|library| name.starts_with(library)) || mpi::is_library(name)
}

pub fn is_system_source(source: &SourceFrame) -> bool {
    match (&source.file, &source.function) {
        (Some(file), _) => SYSTEM_SOURCES.iter().any(|folder| file.contains(folder)),
        (None, Some(function)) => SYSTEM_NAMESPACES.iter().any(|namespace| bare(function).starts_with(namespace)),
        (None, None) => false,
    }
}

/// `__memmove_avx_unaligned_erms` is `memmove` to the programmer.
fn familiar(name: &str) -> String {
    let name = bare(name).trim_start_matches("libc_");
    let variant = ["_avx", "_sse", "_ssse", "_evex", "_erms", "_fma", "_generic", "_simd", "_sve"]
        .iter()
        .filter_map(|mark| name.find(mark))
        .min();
    mpi::standard_name(name).unwrap_or_else(|| without_type_arguments(&name[..variant.unwrap_or(name.len())]))
}

pub(crate) fn without_type_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let kept = name.char_indices().filter(|&(position, character)| {
        let opens = character == '<' && position > 0 && !name[..position].trim_end_matches('<').ends_with("operator");
        let was_inside = depth > 0;
        depth = if opens { depth + 1 } else { depth.saturating_sub(usize::from(character == '>')) };
        !opens && !was_inside
    });
    kept.map(|(_, character)| character).collect::<String>().trim_end_matches("::").to_owned()
}

impl Location {
    pub(crate) fn of(module: &Module, address: u64, source: Option<&SourceFrame>) -> Self {
        let text = |text: &Option<std::sync::Arc<str>>| text.as_deref().map(str::to_owned);
        Self {
            function: source.and_then(|source| text(&source.function)),
            file: source.and_then(|source| text(&source.file)),
            line: source.and_then(|source| source.line),
            module: Some(module.path.clone()),
            offset: Some(address),
        }
    }

    pub(crate) fn at(recording: &Recording, frame: Frame) -> Self {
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
            (None, None) => write!(out, "unknown code"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_only_their_decoration() {
        assert_eq!(familiar("__memmove_avx_unaligned_erms"), "memmove");
        assert_eq!(familiar("__GI___libc_read"), "read");
        assert_eq!(without_type_arguments("grid<std::pair<int, int>>::operator<<"), "grid::operator<<");
        assert_eq!(without_type_arguments("<Grid as Relax>::run::<f64>"), "<Grid as Relax>::run");
    }
}
