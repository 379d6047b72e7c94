//! Allocators, Java, Go, Node and a GPU's driver, on live programs.

use serde_json::Value;
use stallscope_testkit::{build, in_project, is_installed, is_met};

use crate::support::{Scratch, finding, sampling_sources};

/// Returns a folder with the named scripts of `workloads/real`, ready to run.
fn prepared(tool: &str, scripts: &[&str]) -> Option<Scratch> {
    let scratch = is_installed(tool).then(|| Scratch::with(&[]))?;
    for script in scripts {
        build(&format!("workloads/real/{script}.sh"), "", &scratch.path(""));
        scratch.run(&format!("HOME=$PWD ./{script} prepare")).expect(0, "");
    }
    Some(scratch)
}

/// Checks that the cause has a good part of the time, in a function whose name has these letters.
#[track_caller]
fn placed<'a>(diagnosis: &'a Value, cause: &str, function: &str) -> &'a Value {
    let found = finding(diagnosis, cause);
    let is_there = found["location"]["function"].as_str().is_some_and(|it| it.contains(function));
    assert!(is_there && found["share"].as_f64() > Some(0.05), "{cause} in {function}: {diagnosis:#}");
    found
}

#[track_caller]
fn assert_has(finding: &Value, words: &str) {
    assert!(finding.to_string().contains(words), "{words}: {finding:#}");
}

#[test]
fn time_in_any_allocator_is_put_on_the_code_that_allocates() {
    if !is_installed("c++") {
        return;
    }
    let scratch = Scratch::with(&[]);
    build("workloads/allocating.cpp", "-O2 -g", &scratch.path(""));
    let is_there = |name: &&str| is_met(scratch.run(&format!("LD_PRELOAD={name} env")).stderr.is_empty(), name);
    let others = ["libjemalloc.so.2", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"].into_iter().filter(is_there);
    for library in others.chain([""]) {
        for source in sampling_sources() {
            let diagnosis = scratch.diagnose(source, &format!("env LD_PRELOAD={library} ./allocating slow"));
            assert_has(&placed(&diagnosis, "allocator", "")["location"], "allocating.cpp");
        }
    }
}

#[test]
fn a_stripped_static_programs_allocator_is_found_by_its_constants() {
    let scratch = Scratch::with(&[]);
    let program = "#include <stdlib.h>\nvoid *volatile kept[64];\nint main(int words, char **unused) {
        while (words > 1) kept[0] = (void *)((long)kept[0] * 31 + 7);
        for (int n = 0; n < 900000000; n++) free(kept[n % 64]), kept[n % 64] = malloc(48); }";
    std::fs::write(scratch.path("churn.c"), program).unwrap();
    for compiler in ["cc", "musl-gcc"].into_iter().filter(|it| is_installed(it)) {
        scratch.run(&format!("{compiler} -O2 -static -s churn.c -o churn")).expect(0, "");
        for source in sampling_sources() {
            let share = |mode: &str| {
                let diagnosis = scratch.diagnose(source, &format!("timeout 1 ./churn {mode}"));
                let of_allocator =
                    diagnosis["findings"].as_array().unwrap().iter().find(|it| it["cause"] == "allocator");
                of_allocator.map_or(0.0, |it| it["share"].as_f64().unwrap())
            };
            assert!(share("") > 0.05 && share("computes") == 0.0, "{compiler} {source}");
        }
    }
}

#[test]
fn a_jvms_methods_collector_and_monitor_are_named_without_flags() {
    let Some(scratch) = prepared("javac", &["heap", "java"]) else { return };
    for source in sampling_sources() {
        let watch = |command: &str| scratch.diagnose(source, &format!("timeout 3 {command}"));
        assert_has(placed(&watch("./heap slow cache"), "gc", "Cache.refresh"), "-Xmx");
        assert_eq!(placed(&watch("./heap slow throw"), "compute", "Cache.parse")["detail"], "exceptions");
        // The JVM makes up classes for `+`, and copies in a stub.
        placed(&watch("./heap slow join"), "memory", "Cache.join");
        assert_has(placed(&watch("./java slow monitor"), "locks", "Maps"), "Hashtable");
    }
}

#[test]
fn a_go_programs_collector_and_mutex_are_told_from_its_schedulers_sleeps() {
    let Some(scratch) = prepared("go", &["go_runtime", "go"]) else { return };
    for source in sampling_sources() {
        let watch = |command: &str| scratch.diagnose(source, &format!("timeout 2 {command}"));
        // The first of these is stripped.
        let of_one_goroutine = watch("./go_runtime slow garbage");
        assert_has(placed(&of_one_goroutine, "gc", "main.grow"), "GOGC");
        assert_ne!(of_one_goroutine["verdict"]["cause"], "imbalance");
        placed(&watch("./go slow mutex"), "locks", "main.main");
        // On a crowded machine, many looks come too late to find the goroutine that sleeps.
        let sleeping = watch("./go slow channel");
        assert_eq!(finding(&sleeping, "waiting")["detail"], "sleep");
        assert_has(finding(&sleeping, "waiting"), "in main.main");
    }
}

#[test]
fn nodes_functions_come_from_its_map_and_without_one_the_command_for_it_is_given() {
    if !is_installed("node") {
        return;
    }
    let scratch = Scratch::with(&[]);
    let script = "function stir(x) { for (let n = 0; n < 1e7; n++) x = (x * 31 + n) | 0; return x }
        for (const end = Date.now() + 1500; Date.now() < end;) globalThis.kept = stir.call(null, Date.now() & 7)
        process.on('exit', () => fs.writeFileSync('pid', `${process.pid}`)); const fs = require('fs')";
    std::fs::write(scratch.path("stir.js"), script).unwrap();
    for source in sampling_sources() {
        let notes = scratch.diagnose(source, "node stir.js")["notes"].to_string();
        let command = notes.split_once("node --").unwrap().1.split_once(" stir.js").unwrap().0;
        let diagnosis = scratch.diagnose(source, &format!("node --{command} stir.js"));
        std::fs::remove_file(format!("/tmp/perf-{}.map", scratch.read("pid"))).unwrap();
        assert_has(&placed(&diagnosis, "compute", "")["location"], "stir.js");
        assert!(!diagnosis["notes"].to_string().contains("Run it"), "{diagnosis:#}");
    }
}

#[test]
fn a_gpu_drivers_spinning_is_a_wait_and_its_other_work_a_doubt() {
    let (scratch, program) = (Scratch::with(&[]), in_project("tests/programs/linked/device.c").display().to_string());
    let built = format!(
        "cc -O1 -DDRIVER -shared -fPIC -s {program} -o libcuda.so.1 && cc -O1 -g {program} ./libcuda.so.1 -o device"
    );
    scratch.run(&built).expect(0, "");
    for source in sampling_sources() {
        for mode in ["spin", "sleep"] {
            let diagnosis = scratch.diagnose(source, &format!("./device {mode}"));
            assert_eq!(placed(&diagnosis, "waiting", "train")["detail"], "device", "{source} {mode}");
        }
        assert_has(&scratch.diagnose(source, "./device launch")["verdict"]["doubts"], "GPU");
    }
}
