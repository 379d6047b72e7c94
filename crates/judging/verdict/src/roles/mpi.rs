//! Recognises MPI libraries, and the place from which a program called one.

use stallscope_evidence::{Frame, Module, Recording, StackId};
use stallscope_runtimes::{RUNTIMES, Runtime};

use crate::Location;

pub(crate) fn libraries() -> impl Iterator<Item = &'static Runtime> {
    RUNTIMES.iter().filter(|runtime| runtime.kind == stallscope_runtimes::Kind::Mpi)
}

pub(crate) fn is_library(file_name: &str) -> bool {
    libraries().any(|library| library.owns(file_name))
}

/// The standard reserves these names, which also show a library that was linked statically.
pub(super) fn is_inside(module: &Module, address: u64) -> bool {
    is_library(module.file_name())
        || names(module, address)
            .any(|name| libraries().flat_map(|it| it.entry_points).any(|prefix| name.starts_with(prefix)))
}

fn names(module: &Module, address: u64) -> impl DoubleEndedIterator<Item = &str> {
    module.source_at(address).iter().filter_map(|source| source.function.as_deref())
}

/// The MPI function as C spells it, and its caller.
pub(crate) fn call_site(recording: &Recording, stack: StackId) -> (Option<String>, Location) {
    let frames = Vec::from_iter(
        recording.frames_of(stack).map(|&Frame { module, address }| (recording.module(module), address)),
    );
    let inside = frames.iter().rposition(|&(module, address)| is_inside(module, address)).map_or(0, |last| last + 1);
    let mut called = frames[..inside].iter().rev().flat_map(|&(module, address)| names(module, address).rev());
    let caller =
        frames.get(inside).map(|&(module, address)| Location::of(module, address, module.source_at(address).first()));
    (called.find_map(standard_name), caller.unwrap_or_default())
}

/// Fortran's bindings have other cases and endings, and Open MPI jumps on to functions of its own.
pub(crate) fn standard_name(symbol: &str) -> Option<String> {
    let symbol = symbol.to_ascii_lowercase();
    let name =
        ["pmpi_", "mpi_", "ompi_mpi_"].iter().find_map(|prefix| symbol.strip_prefix(prefix))?.trim_end_matches('_');
    let (first, rest) = name.trim_end_matches("_f08").trim_end_matches("_f").split_at_checked(1)?;
    Some(format!("MPI_{}{rest}", first.to_ascii_uppercase()))
}
