//! What compilers really make of the workloads, for each architecture that has one installed.

use std::process::Command;

use object::{Object, ObjectSection, ObjectSymbol};
use stallscope_disasm::{Cycle, Function, Motion, Spin};
use stallscope_machine::Arch;
use stallscope_testkit::{in_project, is_installed};

/// The function from every compiler and level of optimization, with its loops.
fn builds(source: &str, name: &str) -> Vec<(Function, Vec<Cycle>)> {
    let compilers = [(Arch::X86_64, "x86_64-linux-gnu-gcc"), (Arch::Arm64, "aarch64-linux-gnu-gcc")];
    let compilers = compilers.into_iter().filter(|(_, compiler)| is_installed(compiler));
    let build = |arch, compiler, level| {
        let program = tempfile::tempdir().unwrap();
        let mut command = Command::new(compiler);
        command.args([level, "-pthread", "-o", "out"]).arg(in_project(&format!("workloads/{source}")));
        assert!(command.current_dir(&program).status().unwrap().success());
        let bytes = std::fs::read(program.path().join("out")).unwrap();
        let file = object::File::parse(&bytes[..]).unwrap();
        let symbol = file.symbols().find(|symbol| symbol.name().unwrap().split('.').next() == Some(name)).unwrap();
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        let code = section.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
        let function = Function::decode(arch, symbol.address(), code);
        let loops = (0..function.instructions.len()).filter_map(|index| function.cycle_through(index)).collect();
        (function, loops)
    };
    compilers.flat_map(|(arch, compiler)| ["-O1", "-O3"].map(|level| build(arch, compiler, level))).collect()
}

#[test]
fn a_walk_moves_by_the_width_of_its_accesses() {
    for (function, loops) in builds("decoy_tiles.c", "smooth") {
        assert!(!loops.is_empty());
        for &(site, motion) in loops.iter().flat_map(|cycle| &cycle.accesses) {
            assert_eq!(motion, Motion::Stride(function.instructions[site].access.unwrap().size.into()));
        }
    }
}

#[test]
fn hashed_indices_are_irregular() {
    for (function, loops) in builds("scatter.c", "main") {
        assert!(loops[0].accesses.iter().any(|&(site, motion)| motion == Motion::Irregular && function.updates(site)));
        assert!(loops.iter().all(|cycle| function.spin(cycle).is_none()));
    }
}

#[test]
fn a_wait_for_a_flag_is_a_spin() {
    for (function, loops) in builds("flag.c", "work") {
        assert!(loops.iter().any(|cycle| function.spin(cycle) == Some(Spin::Flag)));
    }
}
