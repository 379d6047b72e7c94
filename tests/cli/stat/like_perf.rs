//! Our CSV and JSON beside the installed perf's, field by field.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use stallscope_testkit::is_installed;

use crate::support::Scratch;

const EVENTS: &str = "-e task-clock,page-faults,cpu-clock:u,duration_time";
const PLAIN_MODES: &[&str] = &[
    "",
    "-r 3",
    "-I 100",
    "-I 100 --summary",
    "-I 100 --interval-count 2",
    "-D 20",
    "--timeout 100",
    "-i --no-scale --no-merge",
    "--no-big-num --pre true --post true",
    "--all-user",
    "-p $BUSY",
    "-t $BUSY",
    "-p $BUSY --per-thread",
    "-p $BUSY --per-thread -I 100",
];
const CPU_MODES: &[&str] = &[
    "-a",
    "-C 0",
    "-a -A",
    "-a -A -I 100",
    "-a -A -r 2",
    "-a --per-core",
    "-a --per-die",
    "-a --per-socket -I 100",
    "-a --per-node",
];

/// Digits differ from run to run, and so may the size of a rate. All else must be the same.
fn shape(field: &str) -> String {
    let (number, percent) = field.strip_suffix('%').map_or((field, ""), |number| (number, "%"));
    match number.trim_start().parse::<f64>() {
        Ok(_) => {
            let decimals = number.split_once('.').map_or(0, |(_, decimals)| decimals.len());
            format!("{} and {decimals} decimals{percent}", if number.starts_with(' ') { number.len() } else { 0 })
        }
        Err(_) if field.ends_with("/sec") => "/sec".into(),
        Err(_) => field.into(),
    }
}

fn fields(line: &str) -> Vec<String> {
    let Ok(object) = serde_json::from_str::<Map<String, Value>>(line) else {
        return line.split(';').map(shape).collect();
    };
    let mut fields = Vec::from_iter(object);
    fields.sort_by_key(|(name, _)| line.find(&format!("\"{name}\" :")));
    let value = |value: &Value| value.as_str().map_or("a number".into(), shape);
    fields.iter().map(|(name, content)| format!("{name}: {}", value(content))).collect()
}

/// Each distinct kind of line, in order. How many intervals a run has is up to the scheduler.
fn lines(text: &str) -> Vec<Vec<String>> {
    let mut seen = BTreeSet::new();
    let lines = text.lines().map(|line| if line.starts_with("# started on ") { "# started on" } else { line });
    lines.map(fields).filter(|line| seen.insert(line.clone())).collect()
}

/// Whether the program gets a CPU in the last, brief interval is up to the scheduler too.
fn without_idle_intervals(text: &str) -> String {
    let time = |line: &str| line.split([',', ';']).next().map(str::to_owned);
    let idle = BTreeSet::from_iter(text.lines().filter(|line| line.contains("<not counted>")).map(time));
    text.split_inclusive('\n').filter(|line| !idle.contains(&time(line))).collect()
}

fn compare(scratch: &Scratch, flags: &str) {
    let busy = scratch.start("./busy 60");
    for format in ["-x';'", "-j"] {
        let [ours, theirs] = ["stallscope", "perf"].map(|tool| {
            let flags = flags.replace("$BUSY", &busy.pid().to_string());
            // perf's numbers follow the locale, and ours must not.
            let locale = if tool == "perf" { "C" } else { "fr_FR.UTF-8" };
            scratch.run(&format!("LC_ALL={locale} {tool} stat -o {tool} {format} {flags} -- ./busy 0.25"));
            if flags.contains("-I ") { without_idle_intervals(&scratch.read(tool)) } else { scratch.read(tool) }
        });
        assert!(lines(&ours).len() > 2);
        assert!(lines(&ours) == lines(&theirs), "stat {format} {flags}\nours:\n{ours}\nperf's:\n{theirs}");
    }
}

/// Later versions print other defaults and other JSON types.
fn has_peer(scratch: &Scratch, flags: &str) -> bool {
    let is_known = is_installed("perf") && scratch.run("perf --version").stdout.contains(" 6.1.");
    if !is_known {
        eprintln!("skipped: the formats are those of perf 6.1");
    }
    is_known && scratch.can_count(flags)
}

#[test]
fn commands_and_processes() {
    let scratch = Scratch::with(&["busy"]);
    if has_peer(&scratch, "-e cs:k") {
        PLAIN_MODES.iter().for_each(|mode| compare(&scratch, &format!("{EVENTS} {mode}")));
    }
}

#[test]
fn whole_cpus() {
    let scratch = Scratch::with(&["busy"]);
    if has_peer(&scratch, "-a -e cs") {
        CPU_MODES.iter().for_each(|mode| compare(&scratch, &format!("-e cpu-clock,cs {mode}")));
        // On some kernels a cgroup's clock stands still and perf drops its counts, so these use an unknown event.
        for mode in ["-G /", "--for-each-cgroup / -I 100", "-G / -r 2"] {
            compare(&scratch, &format!("-a -e software/config=99/ {mode}"));
        }
    }
}

#[test]
fn default_events_and_their_placeholders() {
    let scratch = Scratch::with(&["busy"]);
    // With a PMU, perf adds top-down rows of its own.
    if has_peer(&scratch, "-e cs:k") && scratch.run("stallscope stat -e cycles true").stderr.contains("no PMU") {
        ["", "-d", "-ddd", "-r 2"].iter().for_each(|mode| compare(&scratch, mode));
    }
}
