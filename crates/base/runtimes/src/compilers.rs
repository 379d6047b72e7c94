//! What a compiler recorded of a build, and the flags that would make a better one.

#[derive(Debug, PartialEq)]
pub struct Compiler {
    /// Its record of a build has this, or else its source files end in one of these.
    marks: (&'static str, &'static [&'static str]),
    /// These words follow "build it".
    pub optimize: &'static str,
    /// It is None if it makes no vector loops.
    pub vectors: Option<VectorFlags>,
    /// Whether its record can have the flags.
    has_flags: bool,
}

#[derive(Debug, PartialEq)]
pub struct VectorFlags {
    pub vectorize: &'static str,
    pub use_this_cpu: &'static str,
    /// These words say what to do where the flags are not enough.
    pub persuade: &'static str,
}

const C_VECTORS: VectorFlags = VectorFlags {
    vectorize: "-O3 -march=native",
    use_this_cpu: "-march=native",
    persuade: "see what is in the way (-fopt-info-vec-missed, or Clang's -Rpass-analysis=loop-vectorize). Pointers that never overlap can be marked `restrict`",
};

const LIKE_GCC: Compiler = Compiler {
    marks: ("", &[]),
    optimize: "with -O2 (for CMake, -DCMAKE_BUILD_TYPE=RelWithDebInfo)",
    vectors: Some(C_VECTORS),
    has_flags: true,
};

const OTHERS: &[Compiler] = &[
    Compiler {
        marks: ("Fortran", &[".f90", ".F90", ".f", ".F"]),
        vectors: Some(VectorFlags {
            persuade: "see what is in the way (-fopt-info-vec-missed). Arrays without gaps can be declared `contiguous`",
            ..C_VECTORS
        }),
        ..LIKE_GCC
    },
    Compiler {
        marks: ("rustc", &[".rs"]),
        optimize: "with `cargo build --release` (for rustc, -O)",
        vectors: Some(VectorFlags {
            vectorize: "`-C opt-level=3 -C target-cpu=native`",
            use_this_cpu: "`-C target-cpu=native`",
            persuade: "go through the slices with `zip` or `chunks_exact`",
        }),
        has_flags: false,
    },
    Compiler { marks: ("Go cmd/", &[".go"]), optimize: "without `-gcflags='-N -l'`", vectors: None, has_flags: false },
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Build {
    pub compiler: &'static Compiler,
    /// These are None where the flags were not recorded, which only GCC does unasked.
    pub level: Option<u8>,
    pub is_for_one_cpu: Option<bool>,
}

impl Build {
    /// `producer` is as DWARF has it, such as `GNU C17 12.2.0 -mtune=generic -march=x86-64 -g -O2`.
    pub fn of(producer: Option<&str>, file: Option<&str>) -> Self {
        let producer = producer.unwrap_or_default();
        let is_it = |it: &&Compiler| {
            producer.contains(it.marks.0) || file.is_some_and(|file| it.marks.1.iter().any(|end| file.ends_with(end)))
        };
        let flags = || producer.split(' ').filter(|word| word.starts_with('-') && word.len() > 1);
        let compiler = OTHERS.iter().find(is_it).unwrap_or(&LIKE_GCC);
        let has_flags = compiler.has_flags && flags().any(|flag| flag.starts_with("-g"));
        let level = flags().filter_map(|flag| flag.strip_prefix("-O")).next_back().map_or(0, |level| match level {
            "" | "g" => 1,
            "s" | "z" => 2,
            number => number.parse().unwrap_or(3),
        });
        let targets = || flags().filter_map(|flag| flag.strip_prefix("-march=").or(flag.strip_prefix("-mcpu=")));
        let is_for_one_cpu =
            targets().any(|target| !["x86-64", "x86-64-v2", "nocona", "core2", "armv8-a"].contains(&target));
        Self { compiler, level: has_flags.then_some(level), is_for_one_cpu: has_flags.then_some(is_for_one_cpu) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_level_counts_and_none_is_guessed_without_flags() {
        let read = |producer| Build::of(Some(producer), None);
        let of = |producer| (read(producer).level, read(producer).is_for_one_cpu);
        assert_eq!(of("GNU C17 12.2.0 -mtune=generic -march=x86-64 -g -fopenmp"), (Some(0), Some(false)));
        assert_eq!(of("GNU C++17 12.2.0 -march=znver3 -ggdb -O3 -O0"), (Some(0), Some(true)));
        assert_eq!(of("GNU Fortran2008 12.2.0 -g -O1 -Ofast"), (Some(3), Some(false)));
        assert_eq!(
            [of("Debian clang version 14.0.6"), of("GNU AS 2.40"), of("Go cmd/compile go1.19; -shared regabi")],
            [(None, None); 3]
        );
        assert!(read("clang LLVM (rustc version 1.94.0)").compiler.optimize.contains("--release"));
    }
}
