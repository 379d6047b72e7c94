//! Names what the user's line called, as its author would.

use stallscope_evidence::{Module, SourceFrame, without_type_arguments};
use stallscope_runtimes::{CPYTHON, RUNTIMES, bare, is_among, runtime_of};

use super::origin::{is_generated_class, package_of};
use crate::roles::mpi;

pub(super) type Step<'a> = (&'a Module, Option<&'a SourceFrame>);

/// `inside` has the frames that the line called, innermost first.
pub(super) fn of_native(inside: &[Step]) -> Option<String> {
    inside.iter().rev().find_map(|step| function(step)).map(familiar)
}

/// What a script calls is another script's function, or else native code behind the runtime's plumbing, or else that plumbing.
pub(super) fn of_script(inside: &[Step]) -> Option<String> {
    let outermost = || inside.iter().rev();
    let in_package = |name: String, path: &str| match package_of(path) {
        Some(package) if !name.starts_with(package) => format!("{package}'s {name}"),
        _ => name,
    };
    let is_managed = |(module, _): &&Step| module.is_script() || module.generated;
    let scripted =
        outermost().filter(is_managed).filter(|step| !step.1.is_some_and(is_generated_class)).find_map(|step| {
            let (name, file) = (function(step)?, step.1?.file.as_deref()?);
            Some(library_of(file).map_or(name.into(), |library| format!("{library}.{name}")))
        });
    let native = || {
        let is_outside =
            |step: &&Step| !is_managed(step) && !runtime_of(&step.0.path).is_some_and(|it| it.runs_programs());
        let module = outermost().find(is_outside)?.0;
        let named = outermost().filter(|step| step.0.path == module.path).find_map(function).map(familiar);
        let library = package_of(&module.path).or(module.file_name().split('.').next()).unwrap_or_default();
        Some(named.map_or(library.into(), |name| in_package(name, &module.path)))
    };
    let only_calls = |step: &&Step| {
        runtime_of(&step.0.path)
            .zip(function(step))
            .is_some_and(|(it, name)| is_among(name, it.evaluators) || is_among(name, it.call_plumbing))
    };
    let plumbing =
        || outermost().filter(|step| !is_managed(step) && !only_calls(step)).find_map(function).map(familiar);
    // Every lock and condition of a runtime ends in one of these.
    let only_parks =
        |name: &String| RUNTIMES.iter().any(|it| is_among(name, it.conditions) || is_among(name, it.semaphores));
    scripted.or_else(native).or_else(plumbing).filter(|name| !only_parks(name))
}

/// Returns the package or the module of Python's standard library that a file is in.
fn library_of(file: &str) -> Option<&str> {
    let standard = || {
        let rest = CPYTHON.source_folders.iter().find_map(|folder| file.split_once(folder))?.1;
        // A folder goes on with the version, and a frozen module has no path.
        rest.split_once('/').map_or(rest, |(_, rest)| rest).split(['/', '.', '>']).next()
    };
    package_of(file).or_else(standard)
}

fn function<'a>(step: &Step<'a>) -> Option<&'a str> {
    step.1?.function.as_deref()
}

/// `__memmove_avx_unaligned_erms` is `memmove` to the programmer.
fn familiar(name: &str) -> String {
    let name = if name.starts_with('<') { name } else { bare(name) }.trim_start_matches("libc_");
    let variant = ["_avx", "_sse", "_ssse", "_evex", "_erms", "_fma", "_generic", "_simd", "_sve"]
        .iter()
        .filter_map(|mark| name.find(mark))
        .min();
    mpi::standard_name(name).unwrap_or_else(|| without_type_arguments(&name[..variant.unwrap_or(name.len())]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_only_their_decoration() {
        assert_eq!(familiar("__memmove_avx_unaligned_erms"), "memmove");
        assert_eq!(familiar("__GI___libc_read"), "read");
        assert_eq!(familiar("<AtomicU64>::fetch_add"), "<AtomicU64>::fetch_add");
        assert_eq!(without_type_arguments("grid<std::pair<int, int>>::operator<<"), "grid::operator<<");
        assert_eq!(without_type_arguments("<Grid as Relax>::run::<f64>"), "<Grid as Relax>::run");
    }
}
