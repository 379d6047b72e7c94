//! A Python script's own lines, on live interpreters. `STALLSCOPE_PYTHONS` lists more of those, with spaces between.

use std::fs;

use serde_json::Value;
use stallscope_testkit::{Ability, in_project, is_installed, is_met, may_use};

use crate::support::{Scratch, all_sources, await_that, finding, sampling_sources};

const SCRIPT: &str = "tests/programs/scripts.py";

fn with_script() -> Option<Scratch> {
    let scratch = is_installed("python3").then(|| Scratch::with(&[]))?;
    fs::copy(in_project(SCRIPT), scratch.path("scripts.py")).unwrap();
    Some(scratch)
}

fn pythons() -> Vec<String> {
    let more = std::env::var("STALLSCOPE_PYTHONS").unwrap_or_default();
    ["python3"].into_iter().chain(more.split_whitespace()).map(Into::into).collect()
}

fn line_of(mode: &str) -> usize {
    let is_its = |line: &str| line.split_once("# The line of ").is_some_and(|(_, modes)| modes.contains(mode));
    1 + fs::read_to_string(in_project(SCRIPT)).unwrap().lines().position(is_its).unwrap()
}

/// Returns the finding that is on the mode's line, and has the larger part of the time.
#[track_caller]
fn on_its_line<'a>(diagnosis: &'a Value, mode: &str) -> &'a Value {
    let is_there = |it: &&Value| {
        it["location"]["line"] == line_of(mode) && it["location"]["file"].as_str().unwrap().ends_with("scripts.py")
    };
    let there = Vec::from_iter(diagnosis["findings"].as_array().unwrap().iter().filter(is_there));
    // Other tests take CPUs from it, and keep the disk busy while it starts.
    let is_others = |it: &&Value| it["cause"] == "cpu-starved" || it["detail"] == "disk";
    let lost: f64 = diagnosis["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_others)
        .map(|it| it["share"].as_f64().unwrap())
        .sum();
    assert!(
        there.iter().map(|it| it["share"].as_f64().unwrap()).sum::<f64>() > 0.3 * (1.0 - lost),
        "{mode}: {diagnosis:#}"
    );
    there.into_iter().find(|it| it["cause"] != "cpu-starved").unwrap()
}

fn has_note(diagnosis: &Value, words: &str) -> bool {
    diagnosis["notes"].to_string().contains(words)
}

#[test]
fn work_lands_on_the_scripts_line_in_every_process() {
    let Some(scratch) = with_script() else { return };
    for (python, source) in
        pythons().iter().flat_map(|it| sampling_sources().into_iter().map(move |source| (it, source)))
    {
        for mode in ["native", "pool", "renewed"] {
            let diagnosis = scratch.diagnose(source, &format!("{python} scripts.py {mode}"));
            assert_eq!(on_its_line(&diagnosis, mode)["location"]["function"], "größe", "{python} {source}");
        }
        let diagnosis = scratch.diagnose(source, &format!("{python} scripts.py loop"));
        let advice = on_its_line(&diagnosis, "loop")["advice"].as_str().unwrap();
        assert!(!advice.contains("-O3") && !advice.contains("installed"), "{python} {source}: {advice}");
    }
}

#[test]
fn a_wait_lands_on_the_line_that_sleeps_or_awaits() {
    let Some(scratch) = with_script() else { return };
    for (python, source) in pythons().iter().flat_map(|it| all_sources().into_iter().map(move |source| (it, source))) {
        for mode in ["sleep", "awaits"] {
            let diagnosis = scratch.diagnose(source, &format!("{python} scripts.py {mode}"));
            assert_eq!(on_its_line(&diagnosis, mode)["cause"], "waiting", "{python} {source}: {diagnosis:#}");
        }
    }
}

#[test]
fn threads_that_take_turns_wait_for_the_interpreters_lock() {
    let Some(scratch) = with_script() else { return };
    for source in sampling_sources() {
        let diagnosis = scratch.diagnose(source, "python3 scripts.py threads");
        let found = finding(&diagnosis, "locks");
        assert_eq!(found["detail"], "interpreter", "{source}: {diagnosis:#}");
        assert!(found["advice"].as_str().unwrap().contains("processes"), "{found:#}");
    }
}

#[test]
fn a_package_in_a_virtual_environment_is_the_callee_and_not_the_place() {
    let Some(scratch) = with_script() else { return };
    let install = "python3 -m venv --without-pip env && cd env/lib/python3*/site-packages &&
        printf 'def total(limit):\\n    return sum(n * n for n in range(limit))\\n' >crunch.py";
    scratch.run(install).expect(0, "");
    for source in sampling_sources() {
        let ran = scratch
            .run(&format!("stallscope diagnose --source {source} -o out.json env/bin/python scripts.py package"));
        ran.expect(0, "");
        assert!(on_its_line(&scratch.json("out.json"), "package")["evidence"].to_string().contains("crunch.total"));
    }
}

#[test]
fn a_running_script_is_read_after_attaching() {
    let Some(scratch) = with_script().filter(|_| may_use(Ability::Perf)) else { return };
    let looping =
        "import sys; sys.argv[1:] = [\"sleep\"]; import scripts; open(\"ready\", \"w\")\nwhile True: scripts.count()";
    // An ordinary user may read only a process that allows it, where Yama is on.
    let allowing = "import ctypes; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0)";
    let script = scratch.start(&format!("python3 -c '{allowing}; {looping}'"));
    await_that(|| scratch.path("ready").exists());
    let pid = script.pid();
    on_its_line(&scratch.answer(&format!("stallscope diagnose -p {pid} --duration 1s --format json")), "loop");
}

#[test]
fn a_very_deep_stack_keeps_its_innermost_line_with_a_note() {
    let Some(scratch) = with_script() else { return };
    for source in sampling_sources() {
        let diagnosis = scratch.diagnose(source, "python3 scripts.py deep");
        on_its_line(&diagnosis, "deep");
        assert!(has_note(&diagnosis, "frames deep"), "{source}: {diagnosis:#}");
    }
}

#[test]
fn a_function_never_gets_the_name_of_the_one_that_had_its_memory() {
    let Some(scratch) = with_script().filter(|_| may_use(Ability::Perf)) else { return };
    scratch.run("stallscope diagnose --save run.data python3 scripts.py churn").expect(0, "");
    let report = scratch.run("stallscope report -i run.data --sort line --format csv").expect(0, "").stdout.clone();
    let number_after = |row: &str, mark: &str| {
        row.split_once(mark).map(|(_, rest)| String::from_iter(rest.chars().take_while(char::is_ascii_digit)))
    };
    let pairs = Vec::from_iter(
        report.lines().filter_map(|it| number_after(it, "made_at_").zip(number_after(it, "made.py,made.py,"))),
    );
    assert!(pairs.len() > 5 && pairs.iter().all(|(name, line)| name == line), "{report}");
}

#[test]
fn record_report_annotate_and_the_page_have_the_scripts_lines() {
    let Some(scratch) = with_script().filter(|_| may_use(Ability::Perf)) else { return };
    let place = format!("scripts.py,{},größe", line_of("native"));
    for watch in ["record -o run.data", "record -g -o run.data", "diagnose --save run.data"] {
        scratch.run(&format!("rm -f run.data; stallscope {watch} -- python3 scripts.py native")).expect(0, "");
        let output = |line: &str| scratch.run(&format!("stallscope {line} -i run.data")).expect(0, "").stdout.clone();
        let lines = output("report --sort line --format csv");
        assert!(lines.lines().nth(1).unwrap().contains(&place), "{watch}: {lines}");
        assert!(!output("report --native").contains("größe"), "{watch}");
        assert!(output("annotate größe").contains("zlib.compress(DATA)"), "{watch}");
        assert!(output("report --format html").contains("größe"), "{watch}");
    }
}

#[test]
fn an_interpreter_that_cannot_be_read_leaves_native_frames_and_a_note() {
    let Some(scratch) = with_script().filter(|_| is_installed("cc")) else { return };
    let folder =
        scratch.run("/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_config_var(\"LIBPL\"))'").stdout;
    if !is_met(scratch.run(&format!("ls {}/libpython3*.a", folder.trim())).status == 0, "python3-dev is not installed")
    {
        return;
    }
    let (program, folder) = (in_project("tests/programs/linked/embedding.c"), folder.trim());
    let link = |output: &str, library: &str| {
        let line = format!("cc -no-pie -o {output} {} {folder}/{library} -lm -lz -lexpat", program.display());
        scratch.run(&line).expect(0, "");
    };
    link("shared", "libpython3*.so");
    link("inside", "libpython3.*[0-9].a");
    // A file's name gives the version of one that exports none.
    scratch
        .run("sed s/Py_Version/Py_Vxrsion/ $(realpath /usr/bin/python3) >python3.77; chmod +x python3.77")
        .expect(0, "");
    for source in sampling_sources() {
        on_its_line(&scratch.diagnose(source, "./shared scripts.py native"), "native");
        for (python, why) in [("./inside", "built into another program"), ("./python3.77", "version 3.77")] {
            let diagnosis = scratch.diagnose(source, &format!("{python} -c 'for n in range(9_000_000): n * n'"));
            assert!(has_note(&diagnosis, why), "{source} {python}: {diagnosis:#}");
            assert!(!diagnosis["findings"].to_string().contains("<module>"), "{diagnosis:#}");
        }
    }
}
