//! The names of data, in each language and by each source of samples.

use std::fs::{self, File};

use object::{Object, ObjectSection};
use serde_json::Value;
use stallscope_machine::Arch;
use stallscope_testkit::{Ability, in_project, is_installed, looks, may_use};
use stallscope_variables::Inspector;

use crate::support::{Scratch, await_that, finding, sampling_sources};

/// Each has a mode, the name and field of its data, and its size in megabytes.
type Expected = (&'static str, &'static str, Option<u64>);

fn built(compiler: &str, source: &str) -> Option<Scratch> {
    let scratch = is_installed(compiler.split(' ').next().unwrap()).then(|| Scratch::with(&[]))?;
    let source = in_project("tests/programs/data").join(source);
    scratch.run(&format!("HOME=$PWD {compiler} -o program '{}'", source.display())).expect(0, "");
    Some(scratch)
}

fn largest(diagnosis: &Value) -> &Value {
    &finding(diagnosis, "memory")["data"][0]
}

fn names(compiler: &str, source: &str, all: &[Expected]) {
    let Some(scratch) = built(compiler, source) else { return };
    for (&(mode, expected, megabytes), source) in all.iter().zip(sampling_sources().into_iter().cycle()) {
        let diagnosis = scratch.diagnose(source, &format!("./program {mode}"));
        let (data, name) = (largest(&diagnosis), |key: &str| largest(&diagnosis)[key].as_str().unwrap_or_default());
        let found = (format!("{} {}", name("name"), name("field")), data["bytes"].as_u64().map(|bytes| bytes >> 20));
        let is_it = expected.split('|').any(|expected| found.0.trim() == expected);
        assert!(
            is_it && megabytes.is_none_or(|size| found.1 == Some(size)),
            "{compiler} {mode} by {source}: {diagnosis:#}"
        );
    }
}

#[test]
fn c_pointers_members_globals_and_rows_are_named() {
    let all = [
        ("member", "mesh.cells salt", Some(64)),
        ("global", "tally", Some(32)),
        ("parallel", "samples", Some(32)),
        ("pool", "samples", None),
        ("rows", "table", None),
        ("links", "node weight|node next|node", None),
    ];
    names("gcc -O2 -g -fopenmp", "plain.c", &all);
    names("clang-14 -O2 -g", "plain.c", &all[..3]);
}

#[test]
fn cpp_containers_are_named() {
    let all = [
        ("member", "bodies speed", Some(64)),
        ("nested", "shelves", None),
        ("hashed", "index", None),
        ("tree", "index", None),
    ];
    names("g++ -O2 -g", "containers.cpp", &all);
    names("clang++-14 -O2 -g", "containers.cpp", &[("owned", "levels", Some(32)), all[0], all[2]]);
}

#[test]
fn slices_of_rust_and_go_are_named() {
    names("go build", "slices.go", &[("global", "depot level", Some(64)), ("slice", "values", Some(32))]);
    names(
        "rustc -O -g",
        "slices.rs",
        &[("member", "bank.accounts limit|self.accounts limit", Some(64)), ("slice", "values", Some(32))],
    );
}

#[test]
fn fortrans_arrays_are_named() {
    let all = [("module", "rain", Some(32)), ("derived", "ocean%speed", Some(32)), ("assumed", "height", Some(32))];
    names("gfortran -O2 -g -fopenmp", "arrays.f90", &all);
}

#[test]
fn every_view_has_the_name_and_the_allocation_is_found() {
    let (Some(scratch), Some(source)) = (built("gcc -O2 -g", "plain.c"), sampling_sources().pop()) else { return };
    let diagnosis = scratch.diagnose(source, "--save run.data ./program parallel");
    let text = fs::read_to_string(in_project("tests/programs/data/plain.c")).unwrap();
    let line = 1 + text.lines().position(|line| line.contains("*readings = malloc")).unwrap();
    let data = largest(&diagnosis);
    assert!(
        data["alias"] == "readings" && data["type"] == "double" && data["allocated_at"]["line"] == line,
        "{diagnosis:#}"
    );
    for view in ["diagnose", "annotate", "report --mem", "diagnose --format html"] {
        assert!(scratch.run(&format!("stallscope {view} -i run.data")).stdout.contains("`samples`"), "{view}");
    }
}

#[test]
fn without_debug_information_only_globals_have_names_and_a_note_says_why() {
    let (Some(scratch), Some(source)) = (built("gcc -O2", "plain.c"), sampling_sources().pop()) else { return };
    assert_eq!(largest(&scratch.diagnose(source, "./program global"))["name"], "tally");
    let diagnosis = scratch.diagnose(source, "./program parallel");
    assert!(largest(&diagnosis).is_null() && diagnosis["notes"].to_string().contains("with -g"), "{diagnosis:#}");
}

#[test]
fn an_unoptimized_build_is_known_with_and_without_its_flags() {
    for (compiler, file, advice) in
        [("g++ -g", "containers.cpp", "-O2"), ("g++", "containers.cpp", "-O2"), ("rustc -g", "slices.rs", "--release")]
    {
        let (Some(scratch), Some(source)) = (built(compiler, file), sampling_sources().pop()) else { continue };
        let diagnosis = scratch.diagnose(source, "timeout 1.5 ./program member");
        let compute = finding(&diagnosis, "compute");
        assert!(
            compute["detail"] == "unoptimized" && compute["advice"].as_str().unwrap().contains(advice),
            "{compiler}: {diagnosis:#}"
        );
    }
}

#[test]
fn damaged_debug_information_gives_fewer_names_and_nothing_worse() {
    let Some(scratch) = built("g++ -O2 -g", "containers.cpp").filter(|_| may_use(Ability::Perf)) else { return };
    let program = scratch.start("./program endless >/dev/null");
    await_that(|| fs::read_link(format!("/proc/{}/exe", program.pid())).is_ok_and(|it| it.ends_with("program")));
    scratch
        .run(&format!("stallscope diagnose -p {} --delay 1s --duration 1s --save run.data", program.pid()))
        .expect(0, "");
    let recording = stallscope_profile::perf_data::read(File::open(scratch.path("run.data")).unwrap()).unwrap();
    let bytes = fs::read(scratch.path("program")).unwrap();
    let sightings = |bytes: &[u8]| {
        fs::write(scratch.path("copy"), bytes).unwrap();
        let (mut inspector, all) =
            (Inspector::new(Arch::HOST), looks(&recording, File::open(scratch.path("copy")).unwrap()));
        all.iter().rev().take(3).flat_map(|look| inspector.look(look, program.pid())).count()
    };
    assert!(sightings(&bytes) > 0);

    let (elf, mut random) = (object::File::parse(&*bytes).unwrap(), fastrand::Rng::with_seed(1));
    let is_read = |name: &str| name.starts_with(".debug_") || name.starts_with(".eh_frame");
    let sections =
        Vec::from_iter(elf.sections().filter(|it| it.name().is_ok_and(is_read)).filter_map(|it| it.file_range()));
    let damaged = (0..200).map(|_| {
        let (mut copy, (start, length)) = (bytes.clone(), sections[random.usize(..sections.len())]);
        (0..1 + length / random.u64(20..4000))
            .for_each(|_| copy[(start + random.u64(..length)) as usize] = random.u8(..));
        sightings(&copy)
    });
    assert!(damaged.filter(|&found| found == 0).count() > 10, "the damage is too light to show anything");
}
