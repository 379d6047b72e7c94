//! What naming the data costs for a binary with 200 MB of DWARF, beside what gdb takes to show a function's variables.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use object::{Object, ObjectSection};
use stallscope_machine::Arch;
use stallscope_testkit::{in_project, looks, seconds_of, undisturbed};
use stallscope_variables::{Inspector, Program};

const DWARF_BYTES: u64 = 200 << 20;
/// The sampler takes about so many in a run of a few seconds.
const LOOKS: usize = 300;
const BALLAST: &str = "#include <regex>\n[[gnu::used]] static bool ballast(const char *it) { return std::regex_match(it, std::regex(it)); }";

fn run(folder: &Path, line: &str) -> bool {
    Command::new("sh").args(["-c", line]).current_dir(folder).status().unwrap().success()
}

fn dwarf_bytes(file: &Path) -> u64 {
    let bytes = fs::read(file).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let is_repeated = |name: &str| name.starts_with(".debug_") && !name.ends_with("_str");
    elf.sections().filter(|it| it.name().is_ok_and(is_repeated)).map(|it| it.size()).sum()
}

fn resident_megabytes() -> f64 {
    procfs::process::Process::myself().unwrap().status().unwrap().vmrss.unwrap() as f64 / 1024.0
}

fn measure(compiler: &str, folder: &Path) -> Option<String> {
    let (source, program) = (in_project("tests/programs/data/containers.cpp"), folder.join("program"));
    fs::write(folder.join("ballast.cpp"), BALLAST).unwrap();
    run(folder, &format!("{compiler} -O1 -g -c ballast.cpp")).then_some(())?;
    let copies = "ballast.o ".repeat(DWARF_BYTES.div_ceil(dwarf_bytes(&folder.join("ballast.o"))) as usize);
    assert!(run(folder, &format!("{compiler} -O2 -g {copies} '{}' -o program", source.display())));

    let mut running = Command::new(&program).arg("endless").stdout(Stdio::null()).spawn().unwrap();
    let watch = format!(
        "'{}' diagnose -p {} --delay 1s --duration 1s --save run.data >/dev/null",
        env!("CARGO_BIN_EXE_stallscope"),
        running.id()
    );
    assert!(run(folder, &watch));
    let recording = stallscope_profile::perf_data::read(File::open(folder.join("run.data")).unwrap()).unwrap();
    let all = looks(&recording, File::open(&program).unwrap());
    let ((seconds, megabytes, named), steal) = undisturbed(|| {
        let (before, started, mut inspector) = (resident_megabytes(), Instant::now(), Inspector::new(Arch::HOST));
        let named = all.iter().take(LOOKS).filter(|look| !inspector.look(look, running.id()).is_empty()).count();
        let again = Program::open(&all[0].modules[0].binary).unwrap();
        assert!(again.producer_at(all[0].code.0.address).is_some());
        (started.elapsed().as_secs_f64(), resident_megabytes() - before, named)
    });
    let _ = (running.kill(), running.wait());
    let mut gdb = Command::new("sh");
    let peer = run(folder, "command -v gdb >/dev/null").then(|| {
        seconds_of(gdb.args(["-c", "gdb -batch -ex 'info scope World::momentum' program"]).current_dir(folder))
    });
    let (peer, size) = (peer.map_or("not installed".into(), |it| format!("{it:.2} s")), dwarf_bytes(&program) >> 20);
    Some(format!(
        "{size} MB of DWARF: {seconds:.3} s and {megabytes:.0} MB for {named} of {LOOKS} looks; gdb {peer}; steal {:.0}%",
        100.0 * steal
    ))
}

fn main() {
    for compiler in ["g++", "clang++-14"] {
        let scratch = tempfile::tempdir().unwrap();
        println!("{compiler}: {}", measure(compiler, scratch.path()).unwrap_or("it is not installed".into()));
    }
}
