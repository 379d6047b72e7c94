//! Our CSV and JSON beside the installed perf's. The lab does the same for the modes that count whole CPUs.

use stallscope_testkit::{Ability, STAT_FORMATS, assert_same_shape, is_installed, is_met, may_use};

use crate::support::Scratch;

const EVENTS: &str = "-e task-clock:u,page-faults:u,cpu-clock:u,duration_time:u";
const MODES: &[&str] = &[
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

#[test]
fn commands_and_processes() {
    let scratch = Scratch::with(&["busy"]);
    // Later versions print other defaults and other JSON types.
    let is_known = || is_met(scratch.run("perf --version").stdout.contains(" 6.1."), "the formats are perf 6.1's");
    if !(may_use(Ability::Perf) && is_installed("perf") && is_known()) {
        return;
    }
    let busy = scratch.start("./busy 120");
    for (mode, format) in MODES.iter().flat_map(|mode| STAT_FORMATS.map(|format| (mode, format))) {
        let flags = format!("{format} {EVENTS} {}", mode.replace("$BUSY", &busy.pid().to_string()));
        // perf's numbers follow the locale, and ours must not.
        let [ours, theirs] = [("stallscope", "fr_FR.UTF-8"), ("perf", "C")].map(|(tool, locale)| {
            scratch.run(&format!("LC_ALL={locale} {tool} stat -o {tool} {flags} -- ./busy 0.25"));
            scratch.read(tool)
        });
        assert_same_shape(&flags, &ours, &theirs);
    }
}
