//! Turns linker names into the names that programmers wrote.

use cpp_demangle::DemangleOptions;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Name {
    /// None for an outlined region whose name does not mention its parent.
    pub function: Option<String>,
    pub outlined: bool,
}

pub(super) fn demangle(symbol: &str, fortran: bool) -> Name {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return Name { function: Some(format!("{rust:#}")), outlined: false };
    }
    let classic_parent = intel_classic_parent(symbol);
    let mut marks = stallscope_runtimes::RUNTIMES.iter().flat_map(|runtime| runtime.outline_marks);
    let outlined = classic_parent.is_some() || marks.any(|mark| symbol.contains(mark));
    // Clones (.isra.0, .cold), outlining and versions (@GLIBC_2.34) are suffixes. Go's dots are part of the name.
    let symbol = classic_parent.unwrap_or(symbol);
    let is_suffix = |rest: &str| {
        let clones = ["isra", "constprop", "part", "cold", "lto_priv", "llvm", "localalias", "specialized", "__uniq"];
        outlined
            || rest.starts_with(|c: char| c.is_ascii_digit())
            || clones.contains(&rest.split('.').next().unwrap_or_default())
    };
    let end = symbol.match_indices(['.', '@']).find(|(at, mark)| *mark == "@" || is_suffix(&symbol[at + 1..]));
    let base = &symbol[..end.map_or(symbol.len(), |(at, _)| at)];
    let function = cpp(base).or_else(|| fortran_name(base, fortran)).unwrap_or_else(|| base.to_owned());
    Name { function: Some(function).filter(|function| !function.is_empty()), outlined }
}

/// `L_solve__12__par_region0_2_0` is a region at line 12 of `solve_`.
fn intel_classic_parent(symbol: &str) -> Option<&str> {
    let (with_line, _) = symbol.strip_prefix("L_")?.split_once("__par_")?;
    with_line.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('_')
}

fn cpp(symbol: &str) -> Option<String> {
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok())??;
    parsed.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()
}

fn fortran_name(symbol: &str, fortran: bool) -> Option<String> {
    if symbol == "MAIN__" || symbol == "_QQmain" {
        return Some("main program".into());
    }
    if let Some((module, name)) = symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")) {
        return Some(format!("{module}::{name}"));
    }
    // Flang writes a capital before each scope's lower-case name: _QMgridPrelax.
    if let Some(scoped) = symbol.strip_prefix("_Q").filter(|scoped| scoped.starts_with(['M', 'P', 'F'])) {
        let scopes: Vec<&str> =
            scoped.split(|c: char| c.is_ascii_uppercase()).filter(|scope| !scope.is_empty()).collect();
        return Some(scopes.join("::"));
    }
    let bare = symbol.strip_suffix('_').filter(|bare| !bare.is_empty() && !bare.ends_with('_'))?;
    let intel = bare.replace("_mp_", "::").replace("_IP_", "::").replace("MP", "::");
    (fortran || bare.contains("_mp_")).then_some(intel)
}

/// Splits a name of a perf map, such as `JS:*run /app/a.js:3:14`, into the function, its file and the line on which it begins.
pub(super) fn of_script(name: &str) -> Option<(&str, &str, Option<u32>)> {
    let mut tags = stallscope_runtimes::RUNTIMES.iter().flat_map(|runtime| runtime.script_tags);
    // A mark says which of the compilers made the code.
    let rest = tags.find_map(|tag| name.strip_prefix(tag))?.trim_start_matches(['*', '~', '^', '+', '\'']);
    let gap = [" /", " file:", " node:"].iter().filter_map(|start| rest.find(start)).min().or(rest.rfind(' '))?;
    let (function, mut file, mut line) = (&rest[..gap], &rest[gap + 1..], None);
    for _ in 0..2 {
        if let Some((front, number)) = file.rsplit_once(':').and_then(|(front, it)| Some((front, it.parse().ok()?))) {
            (file, line) = (front, Some(number));
        }
    }
    Some((if function.is_empty() { "<anonymous>" } else { function }, file.trim_start_matches("file://"), line))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_scripts_function_has_its_file_and_line() {
        assert_eq!(of_script("JS:*get size /my app/a.js:3:14"), Some(("get size", "/my app/a.js", Some(3))));
        assert_eq!(of_script("LazyCompile:~ file:///a.mjs:7"), Some(("<anonymous>", "/a.mjs", Some(7))));
        assert_eq!(of_script("Builtin:ArrayPush"), None);
    }

    #[test]
    fn every_compilers_spelling_gives_the_written_name() {
        let cases = [
            ("triad.constprop.0", "triad", false),
            ("memcpy@@GLIBC_2.14", "memcpy", false),
            ("runtime.mallocgc", "runtime.mallocgc", false),
            ("_ZN4grid5relaxEPdi.cold", "grid::relax", false),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write", false),
            ("_RNvCs1234_5crate4work", "crate::work", false),
            ("main._omp_fn.0", "main", true),
            ("_ZN4grid5relaxEPdi._omp_fn.2", "grid::relax", true),
            ("relax.0._omp_fn.0", "relax", true),
            ("solve.omp_outlined_debug__", "solve", true),
            ("__grid_MOD_relax._omp_fn.1", "grid::relax", true),
            ("dgemm_", "dgemm", false),
            ("MAIN__", "main program", false),
            ("_QMgridPrelax..omp_par", "grid::relax", true),
            ("_QFPrelax", "relax", false),
            ("grid_mp_relax_.DIR.OMP.PARALLEL.LOOP.2.split12", "grid::relax", true),
            ("jacobi_IP_relax_", "jacobi::relax", false),
            ("L_solve__12__par_region0_2_0", "solve", true),
        ];
        for (symbol, function, outlined) in cases {
            assert_eq!(demangle(symbol, true), Name { function: Some(function.into()), outlined }, "{symbol}");
        }
        assert_eq!(demangle(".omp_outlined..3", false), Name { function: None, outlined: true });
        assert_eq!(demangle("private_", false).function.as_deref(), Some("private_"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_symbol_gets_an_empty_name(symbol in prop::collection::vec(prop::sample::select(vec!["_Z", "_Q", "L_", "__par_", ".", "@", "_", "N", "é", "3", "P"]), 0..9)) {
            prop_assert_ne!(demangle(&symbol.concat(), true).function, Some(String::new()));
        }
    }
}
