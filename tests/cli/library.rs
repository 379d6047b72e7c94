//! The library from Rust, C and Fortran, and its regions under `stat` and `diagnose`.

use std::path::Path;

use serde_json::Value as Json;
use stallscope_counters::{Counters, Value};
use stallscope_testkit::{in_project, is_installed};

use crate::support::{STALLSCOPE, Scratch, sampling_sources};

/// Installs the C library into a scratch folder, and builds a program against it as `program`.
fn linked(compiler: &str, source: &str, is_static: bool) -> Scratch {
    let (scratch, built) = (Scratch::with(&[]), Path::new(STALLSCOPE).with_file_name("deps"));
    let flags = match (is_installed("pkg-config"), is_static) {
        (true, false) => "$(pkg-config --cflags --libs stallscope)",
        (true, true) => "$(pkg-config --cflags --libs --static stallscope)",
        (false, _) => "-Iusr/include -Lusr/lib -lstallscope -lpthread -ldl -lm",
    };
    let line = format!(
        "'{}' usr '{}' && {} export PKG_CONFIG_PATH=usr/lib/pkgconfig && {compiler} -O1 -g -Wall -Werror '{}' {flags} -Wl,-rpath,$PWD/usr/lib -o program",
        in_project("crates/capi/install").display(),
        built.display(),
        if is_static { "rm usr/lib/*.so* &&" } else { "" },
        in_project(source).display()
    );
    scratch.run(&line).expect(0, "");
    scratch
}

/// From `stat -j`.
fn figure(log: &str, region: &str, event: &str) -> f64 {
    let mut rows = log.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
    let row = rows.find(|row| row["region"] == region && row["event"].as_str().unwrap().starts_with(event));
    row.unwrap_or_else(|| panic!("no {event} of {region} in {log}"))["counter-value"].as_str().unwrap().parse().unwrap()
}

#[test]
fn a_measurement_has_this_threads_counts_or_a_reason() {
    let counters = Counters::open("task-clock, context-switches,ipc,instructions").unwrap();
    let (before, outer) = (counters.read(0).unwrap(), counters.start());
    let ((), counts) = counters.measure(|| {
        let busy = std::thread::spawn(|| (0..200_000_000u64).for_each(|step| _ = std::hint::black_box(step)));
        (0..5).for_each(|_| std::thread::sleep(std::time::Duration::from_millis(5)));
        busy.join().unwrap()
    });
    let number = |name| counts.get(name).unwrap().number().unwrap();
    assert!(
        number("context-switches") >= 3.0 && number("task-clock") < 0.5 * counts.elapsed().as_nanos() as f64,
        "{counts}"
    );
    assert!(outer.stop().get("task-clock").unwrap().number() >= Some(number("task-clock")));
    assert!((counters.read(0).unwrap() - before) as f64 >= number("task-clock") && counters.read(3).is_none());
    assert_eq!(
        Vec::from_iter(counts.iter().map(|(name, _)| name).take(3)),
        ["task-clock", "context-switches", "instructions"]
    );
    match counts.get("instructions").unwrap() {
        Value::Missing(reason) => assert!(reason.len() > 20 && counters.read(2).is_none(), "{reason}"),
        value => assert!(value.number() > Some(100.0)),
    }
}

#[test]
fn a_wrong_name_is_an_error_with_a_suggestion() {
    assert!(Counters::open("instructionz").unwrap_err().to_string().contains("instructions"));
    assert!(Counters::open(" ,").unwrap_err().to_string().contains("name an event"));
}

#[test]
fn the_library_needs_no_command_line_database_debug_info_or_perf_data() {
    let mut tree = std::process::Command::new(env!("CARGO"));
    tree.args(["tree", "--frozen", "-p", "stallscope-counters", "-e", "normal", "--prefix", "none"]);
    let listed = String::from_utf8(tree.current_dir(in_project("")).output().unwrap().stdout).unwrap();
    let has = |name: &str| listed.lines().any(|line| line.starts_with(name));
    assert!(
        has("stallscope-perf-sys")
            && !["clap", "rusqlite", "gimli", "addr2line", "object", "opentel", "zstd", "stallscope-perf-data"]
                .into_iter()
                .any(has),
        "{listed}"
    );
}

#[test]
fn the_c_example_counts_with_the_static_library_even_where_perf_events_are_refused() {
    let scratch = linked("cc", "crates/capi/examples/count.c", true);
    stallscope_testkit::build("tests/programs/refuse.c", "-O1", &scratch.path(""));
    for line in ["./program", "./refuse perf ./program"] {
        let printed = scratch.run(line).expect(0, "").stdout.clone();
        let faults: f64 = printed.strip_prefix("page-faults: ").unwrap().split(',').next().unwrap().parse().unwrap();
        assert!(faults > 1.0 && faults < 1100.0 && printed.contains("\nipc"), "{printed}");
    }
}

#[test]
fn an_openmp_programs_regions_are_reported_by_name() {
    let scratch = linked("cc -fopenmp", "crates/capi/examples/sweep.c", false);
    scratch.run("OMP_NUM_THREADS=2 stallscope stat -j -o log -e task-clock,page-faults ./program").expect(0, "");
    let log = scratch.read("log");
    assert_eq!(
        [("fill", "calls"), ("step/divide", "calls"), ("step", "threads")].map(|(region, it)| figure(&log, region, it)),
        [2.0, 40.0, 2.0]
    );
    assert!(figure(&log, "fill", "page-faults") > 30.0 && figure(&log, "step/divide", "page-faults") < 10.0);
    let [whole, scale, divide] = ["step", "step/scale", "step/divide"].map(|region| figure(&log, region, "task-clock"));
    assert!(whole >= scale + divide && whole < 1.2 * (scale + divide));

    for source in sampling_sources() {
        let line = format!("OMP_NUM_THREADS=1 stallscope diagnose --source {source} --save run.data ./program");
        scratch.run(&line).expect(0, "step/divide");
        let regions = scratch.answer("stallscope diagnose -i run.data --format json")["regions"].clone();
        assert_eq!(
            Vec::from_iter(regions.as_array().unwrap().iter().map(|it| &it["name"])),
            ["fill", "step", "step/scale", "step/divide"]
        );
        assert!(
            regions[3]["calls"] == 20
                && (regions[3]["cause"] == "compute" || regions[3]["cause"].is_null() && source == "ptrace"),
            "{regions}"
        );
    }
}

#[test]
fn the_fortran_example_has_a_region_and_counts() {
    if is_installed("gfortran") {
        let scratch = linked("gfortran usr/include/stallscope.f90", "crates/capi/examples/relax.f90", false);
        assert!(
            scratch
                .run("stallscope stat -r 2 ./program")
                .expect(0, "Region relax: 100 calls")
                .stdout
                .contains("CPU time: ")
        );
    }
}

#[test]
fn misuse_harms_nothing_and_is_reported() {
    let scratch = linked("cc -pthread", "tests/programs/linked/misuse.c", false);
    scratch.run("./program && echo >file && STALLSCOPE_REGIONS=file ./program && STALLSCOPE_REGIONS=/proc/self/fd/0 ./program").expect(0, "");
    scratch.run("ulimit -f 1; stallscope stat -x, -e task-clock ./program").expect(0, "task-clock");
    let ran = scratch.run("stallscope stat -e task-clock ./program");
    ran.expect(0, "Region forks: 2 calls").expect(0, "Region forks/child: 1 call").expect(0, "were ignored: 1.");
    ran.expect(0, "thread ended: abandoned, outer/=inner,").expect(0, "left out: last.");
    scratch.run("stallscope stat -x, -e task-clock ./program").expect(0, "\"outer/=inner,\u{fffd}\u{fffd}\",1,,calls");
}
