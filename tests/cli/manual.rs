//! Runs the commands that the README, the docs and every `--help` show, on stand-ins for the programs that they name.

use std::collections::BTreeSet;
use std::fs;

use stallscope_testkit::{commands_in, pages, watches_whole_machine};

use crate::support::Scratch;

/// What an example may lack on the machine that runs the tests.
const GAPS: [&str; 8] = [
    "needs a terminal",
    "response of this CPU",
    "top-down goes to level",
    "blocks perf_event_open",
    "hardware counters",
    "CAP_PERFMON",
    "the tables for",
    "no PMU",
];

const STAND_INS: &str = r#"
mkdir -p bin target/release perfmon/SKL snapshot/proc snapshot/sys/devices/system/cpu
script() { file=$1; shift; printf '#!/bin/sh\n%s\n' "$*" >$file; chmod +x $file; }
for name in program old new server solver workload triad bin/make bin/xz bin/python3 bin/java bin/node; do script $name "exec $PWD/relax 0.1"; done
script long-job 'for step in 1 2 3 4; do echo step; ./relax 0.03; done'
script bin/sudo 'exec "$@"'
script bin/mpirun 'shift 2; exec "$@"'
script bin/srun 'SLURM_PROCID=0 exec "$@"'
cp relax target/release/stallscope
cp /proc/cpuinfo /proc/meminfo snapshot/proc; echo 0 >snapshot/sys/devices/system/cpu/online
printf 'Family-model,Version,Filename,EventType\nGenuineIntel-6-5E,V1,/SKL/core.json,core\n' >perfmon/mapfile.csv
echo '{"Events": [{"EventName": "MADE.UP", "EventCode": "0x12"}]}' >perfmon/SKL/core.json
printf '\002\010\000\000\001\000\000\000maker\000\000' >dmi.bin
printf '1000000 cycles\n2000000 instructions\n' >perf-stat.txt
echo 'SELECT trace_id, count(*) AS calls FROM spans GROUP BY trace_id' >mine.sql
stallscope diagnose --save run.data -- ./relax 0.3
for name in before after; do cp run.data $name.data; done
srun=bin/srun; $srun stallscope diagnose --save 'run-{rank}.data' -- ./solver
for digit in 1 2 3; do sed "s/\(traceId...\)./\1$digit/g" formats/spans.jsonl; done | tee monday.jsonl >spans.jsonl
stallscope query --db week.db -i spans.jsonl
"#;

/// `relax` is hot, and part of its time is in a function of its own named `memcpy`.
const PROGRAM: &str = "tests/programs/manual/relax.c";

fn examples_of(scratch: &Scratch, command: &str) -> Vec<String> {
    let help = scratch.run(&format!("{command} --help")).expect(0, "").stdout.clone();
    let section = |title: &str| {
        let lines = help.lines().skip_while(|line| *line != title).skip(1).take_while(|line| !line.is_empty());
        Vec::from_iter(lines.map(|line| line.trim().split("  ").next().unwrap().to_owned()))
    };
    assert!(help.starts_with("Examples:\n  "), "`{command} --help` does not open with an example");
    let description = help.split("\n\n").nth(1).unwrap();
    if let Some((parent, _)) = command.rsplit_once(' ') {
        assert!(scratch.run(&format!("{parent} --help")).stdout.contains(description), "{command}: {description}");
    }
    let below = section("Commands:").into_iter().filter(|name| name != "help");
    below.flat_map(|name| examples_of(scratch, &format!("{command} {name}"))).chain(section("Examples:")).collect()
}

fn all_work(lines: impl FnOnce(&Scratch) -> BTreeSet<String>) {
    let scratch = Scratch::with(&["refuse"]);
    stallscope_testkit::build(PROGRAM, "-O1 -g -fno-builtin", &scratch.path(""));
    crate::formats::unpack_into(&scratch);
    scratch.run(&format!("set -e; {STAND_INS}")).expect(0, "");
    let (process, lines) = (scratch.start("sh -c 'while :; do ./relax 0.01; sleep 0.05; done'"), lines(&scratch));
    assert!(lines.len() > 40);
    let fails = |line: &String| {
        // No test may reach the network, or listen to it.
        let line = line.replace("1234", &process.pid().to_string()).replace("0.0.0.0", "127.0.0.1");
        let line =
            line.replace("catalog fetch --system", "catalog fetch").replace("catalog fetch", "catalog fetch --help");
        // Here these must be understood and then refused. The lab runs them.
        let guard = if watches_whole_machine(&line) { "./refuse perf" } else { "" };
        // A survey needs no right that could be refused, so only its flags are tried.
        let is_survey = watches_whole_machine(&line)
            && ["stallscope diagnose", "stallscope top"].iter().any(|it| line.contains(it));
        let line = if is_survey { line.split('#').next().unwrap().to_owned() + " --help" } else { line };
        let recording = if line.contains("--off-cpu") { "formats/record.data" } else { "before.data" };
        // Ctrl-C ends those that run on.
        let ran = scratch.run(&format!(
            "cp {recording} perf.data; cp before.data run.data; HOME=$PWD PATH=$PWD/bin:$PATH; timeout --preserve-status -s INT 1.2 {guard} {line}"
        ));
        let said = (ran.stderr + &ran.stdout).split_whitespace().collect::<Vec<_>>().join(" ");
        let works = match ran.status {
            0 | 130 => true,
            3 => line.contains("--fail-above"),
            _ => GAPS.iter().any(|gap| said.contains(gap)) || said.contains("interrupted"),
        };
        (!works).then(|| format!("{line}\n    {}: {said}\n", ran.status))
    };
    let failures = String::from_iter(lines.iter().filter_map(fails));
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn the_commands_in_the_docs_work() {
    all_work(|_| pages().iter().flat_map(|page| commands_in(page)).collect());
}

#[test]
fn every_help_opens_with_examples_that_work() {
    all_work(|scratch| examples_of(scratch, "stallscope").into_iter().collect());
}

#[test]
fn links_lead_to_a_file_and_a_heading() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap().to_lowercase().replace(' ', "-");
                text.lines().any(|line| line.starts_with('#') && line.trim_start_matches(['#', '-']) == anchor)
            };
            assert!(target.exists() && (anchor.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}
