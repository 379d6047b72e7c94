//! Finds the place in the user's own code that a stack stands for.

use stallscope_evidence::{Frame, Module, Recording, SourceFrame, StackId, without_type_arguments};
use stallscope_runtimes::{RUNTIMES, Runtime, runtime_of};

use crate::Location;
use crate::charge::Site;
use crate::roles::mpi;

#[derive(Default)]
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
    let (mut called_by_mpi, mut latest) = (0, None);
    for (depth, Frame { module, .. }) in frames.clone().enumerate() {
        let known = latest.filter(|(same, _)| *same == module);
        let (_, is_mpi) =
            *latest.insert(known.unwrap_or_else(|| (module, mpi::is_library(recording.module(module).file_name()))));
        called_by_mpi = if is_mpi { depth } else { called_by_mpi };
    }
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
    runtime_of(path).is_some_and(Runtime::is_system)
}

pub fn is_system_source(source: &SourceFrame) -> bool {
    match (&source.file, &source.function) {
        (Some(file), _) => RUNTIMES.iter().flat_map(|it| it.source_folders).any(|folder| file.contains(folder)),
        (None, Some(function)) => {
            RUNTIMES.iter().flat_map(|it| it.namespaces).any(|namespace| bare(function).starts_with(namespace))
        }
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

/// A name without glibc's internal prefixes or the bracket of a Rust method.
pub(crate) fn bare(name: &str) -> &str {
    name.trim_start_matches("__GI_").trim_start_matches(['_', '<'])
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
