//! How much watching slows a program, and how soon the answer comes, beside `perf record`. Words on the command
//! line choose among the programs.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use stallscope_testkit::{TUNED, build, is_installed, median, seconds_of, undisturbed};

const ROUNDS: usize = 7;
const WORKLOADS: [(&str, &str, &str); 9] = [
    ("workloads/decoy_chain.c", "slow", "1 thread computing"),
    ("workloads/scatter.c", "slow", "1 thread missing caches"),
    ("workloads/ledger.cpp", "cured", "2 threads computing"),
    ("workloads/barrier.c", "cured", "2 threads with barriers"),
    ("benches/habits.c", "few-calls", "1 thread making system calls"),
    ("benches/habits.c", "switches", "2 processes that do nothing but switch"),
    ("benches/habits.c", "bound-switches", "2 processes that do nothing but switch, on one CPU"),
    ("benches/habits.c", "maps", "1 process that does nothing but map code"),
    ("benches/habits.c", "forks", "1 process that does nothing but fork"),
];

/// The program's own time, and the time from its end to the watcher's.
fn run(watcher: &[&str], program: &Path, mode: &str) -> (f64, f64) {
    let timed = r#"start=$(date +%s.%N); "$0" "$1"; echo $start $(date +%s.%N) >times"#;
    let words = [watcher, &["sh", "-c", timed, program.to_str().unwrap(), mode]].concat();
    // The kernel goes on with its work at each switch for a second after the last watcher has gone.
    std::thread::sleep(Duration::from_millis(if mode.contains("switches") { 1100 } else { 0 }));
    seconds_of(Command::new(words[0]).args(&words[1..]).current_dir(program.parent().unwrap()));
    let answered = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let times = std::fs::read_to_string(program.with_file_name("times")).unwrap();
    let times: Vec<f64> = times.split_whitespace().map(|time| time.parse().unwrap()).collect();
    (times[1] - times[0], answered - times[1])
}

fn main() {
    let ours = |source| vec![env!("CARGO_BIN_EXE_stallscope"), "diagnose", "--source", source, "--"];
    // A second unwatched run shows how much of any difference is noise.
    let mut watchers = vec![("nothing", vec![]), ("timer samples", ours("perf")), ("ptrace samples", ours("ptrace"))];
    if is_installed("perf") {
        watchers
            .push(("perf record", "perf record -N -e cpu-clock -F 1000 --call-graph dwarf --".split(' ').collect()));
    }
    let scratch = tempfile::tempdir().unwrap();
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    for (source, mode, about) in WORKLOADS.into_iter().filter(|it| words.iter().all(|word| it.2.contains(word))) {
        let program = build(source, TUNED, scratch.path());
        let round = || {
            let alone = run(&[], &program, mode).0;
            watchers.iter().map(|(_, watcher)| (alone, run(watcher, &program, mode))).collect::<Vec<_>>()
        };
        let (rounds, steals): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| undisturbed(round)).unzip();
        let alone = median(rounds.iter().map(|round| round[0].0));
        println!("{about} ({source}, {alone:.2} s), steal {:.0}%", 100.0 * median(steals));
        for (index, (name, _)) in watchers.iter().enumerate() {
            let pairs = || rounds.iter().map(|round| round[index]);
            let slowdown = 100.0 * median(pairs().map(|(alone, (watched, _))| watched / alone - 1.0));
            let delay = median(pairs().map(|(_, (_, delay))| delay));
            println!("  {name:16}{slowdown:+6.1}% slower, done {delay:.3} s after its exit");
        }
    }
}
