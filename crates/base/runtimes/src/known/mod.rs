//! The runtimes that are known. To add one, write its record and list it here.

mod go;
mod hotspot;
mod javascript;
mod native;
mod others;
mod parallel;
mod python;

pub use go::{GO, task_register};
pub use hotspot::HOTSPOT;
pub use native::C;
pub use python::CPYTHON;

use crate::Runtime;

/// Where a program uses several, the advice of the earlier one wins.
pub const RUNTIMES: &[Runtime] = &[
    native::C,
    native::CPP,
    native::UNWINDER,
    native::FORTRAN,
    native::RUST,
    parallel::BLAS,
    GO,
    CPYTHON,
    HOTSPOT,
    parallel::OPENMP,
    parallel::MPI,
    parallel::GPU,
    javascript::NODE,
    javascript::DENO,
    others::RUBY,
    others::PHP,
    others::PERL,
    others::LUA,
    others::R,
    others::JULIA,
    others::DOTNET,
    others::MONO,
    others::BEAM,
    others::WASMTIME,
    native::JEMALLOC,
    native::MIMALLOC,
    native::TCMALLOC,
    native::MALLOC,
];

/// Returns the runtime whose language a source file is in.
pub fn language_of(file: &str) -> Option<&'static Runtime> {
    RUNTIMES.iter().find(|runtime| runtime.extensions.iter().any(|extension| file.ends_with(extension)))
}

/// Returns the runtime that a module is part of, by the module's path or file name.
pub fn runtime_of(path: &str) -> Option<&'static Runtime> {
    let file_name = path.rsplit('/').next().unwrap_or_default();
    RUNTIMES.iter().find(|runtime| runtime.owns(file_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_may_follow_a_name_but_more_letters_may_not() {
        let name = |path| runtime_of(path).map(|runtime| runtime.name);
        assert_eq!(
            ["/usr/bin/python3.11", "ld-linux-x86-64.so.2", "mca_btl_vader.so"].map(name),
            ["CPython", "C", "MPI"].map(Some)
        );
        assert_eq!(["nodes", "node_exporter", "/opt/node/program", "libcrypto.so.3"].map(name), [None; 4]);
    }
}
