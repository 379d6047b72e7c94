//! The hottest lines of three Python programs, and what finding them costs, beside py-spy. It needs a `python3` on the path
//! with `pip install py-spy pygments pycodestyle`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use stallscope_testkit::{is_installed, median, seconds_of, undisturbed};

const STALLSCOPE: &str = env!("CARGO_BIN_EXE_stallscope");
const ROUNDS: usize = 17;
const PROGRAMS: [&str; 3] =
    ["pygments -f html -o out.html big.py", "pycodestyle -q big.py", "json.tool big.json out.json"];
const MAKE_INPUTS: &str = "
import argparse, decimal, inspect, json, pydoc, tarfile
open('big.py', 'w').write(''.join(map(inspect.getsource, [argparse, inspect, pydoc, tarfile])))
json.dump([{'id': n, 'tags': [str(n % 97), 'b'], 'at': {'x': n / 7, 'y': None}} for n in range(80_000)], open('big.json', 'w'))";
/// The program times itself, so that no watcher's start or report counts.
const RUN_TIMED: &str = "
import runpy, sys, time
started = time.monotonic()
try: runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)
except SystemExit: pass
open('seconds', 'w').write(str(time.monotonic() - started))";

/// These are samples or shares, by the file's name and the line.
type Lines = BTreeMap<String, f64>;

struct Watcher {
    name: &'static str,
    words: &'static [&'static str],
    read: fn(&Path, &mut Lines),
}

/// A second unwatched run shows how much of any difference is noise.
const WATCHERS: [Watcher; 5] = [
    Watcher { name: "py-spy", words: &["py-spy", "record", "-f", "raw", "-o", "stacks", "--"], read: read_py_spy },
    Watcher { name: "diagnose", words: &[STALLSCOPE, "diagnose", "--save", "run.data", "--"], read: read_ours },
    Watcher {
        name: "by ptrace",
        words: &[STALLSCOPE, "diagnose", "--source", "ptrace", "--save", "run.data", "--"],
        read: read_ours,
    },
    Watcher { name: "record", words: &[STALLSCOPE, "record", "-o", "run.data", "--"], read: read_ours },
    Watcher { name: "nothing", words: &[], read: |_, _| () },
];

fn add(lines: &mut Lines, place: &str, samples: f64) {
    *lines.entry(place.rsplit('/').next().unwrap().into()).or_default() += samples;
}

/// A row is `outer (FILE:LINE);inner (FILE:LINE) COUNT`.
fn read_py_spy(folder: &Path, lines: &mut Lines) {
    for row in fs::read_to_string(folder.join("stacks")).unwrap().lines() {
        let (stack, count) = row.rsplit_once(' ').unwrap();
        add(lines, stack.rsplit('(').next().unwrap().trim_end_matches(')'), count.parse().unwrap());
    }
}

fn read_ours(folder: &Path, lines: &mut Lines) {
    let report = "report -i run.data --sort line --percent-limit 0 --format json".split(' ');
    let output = Command::new(STALLSCOPE).args(report).current_dir(folder).output().unwrap().stdout;
    let report: serde_json::Value = serde_json::from_slice(&output).unwrap();
    for row in report["rows"].as_array().unwrap() {
        let place = format!("{}:{}", row["file"].as_str().unwrap_or_default(), row["line"]);
        add(lines, &place, row["share"].as_f64().unwrap());
    }
}

fn seconds(watcher: &[&str], program: &str, folder: &Path) -> f64 {
    let words = Vec::from_iter(watcher.iter().copied().chain(["python3", "-c", RUN_TIMED]).chain(program.split(' ')));
    // py-spy sometimes fails to collect a child that has ended well, so the file alone shows that the program ran.
    let _ = (
        fs::remove_file(folder.join("seconds")),
        Command::new(words[0]).args(&words[1..]).current_dir(folder).output(),
    );
    fs::read_to_string(folder.join("seconds")).expect(program).parse().unwrap()
}

fn hottest(lines: &Lines) -> Vec<&str> {
    let mut places = Vec::from_iter(lines.keys().map(String::as_str).filter(|it| it.contains(".py:")));
    places.sort_by(|a, b| lines[*b].total_cmp(&lines[*a]));
    places.into_iter().take(3).collect()
}

fn percent(lines: &Lines, place: &str) -> f64 {
    100.0 * lines.get(place).unwrap_or(&0.0) / lines.values().sum::<f64>()
}

fn main() {
    if !is_installed("py-spy") {
        return;
    }
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    seconds_of(Command::new("python3").args(["-c", MAKE_INPUTS]).current_dir(folder));
    for program in PROGRAMS {
        let mut all_lines = WATCHERS.map(|_| Lines::new());
        let mut round = || {
            let mut alone = seconds(&[], program, folder);
            let watched = WATCHERS.iter().zip(&mut all_lines).map(|(watcher, lines)| {
                let watched = seconds(watcher.words, program, folder);
                (watcher.read)(folder, lines);
                // The host's speed drifts, so each run is held against its two neighbours.
                let before = std::mem::replace(&mut alone, seconds(&[], program, folder));
                2.0 * watched / (before + alone) - 1.0
            });
            Vec::from_iter(watched)
        };
        let (rounds, steals): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| undisturbed(&mut round)).unzip();
        println!("{program} ({:.1} s), steal {:.0}%", seconds(&[], program, folder), 100.0 * median(steals));
        let peers = &all_lines[0];
        for (index, (watcher, lines)) in WATCHERS.iter().zip(&all_lines).enumerate() {
            let (slowdown, own) = (100.0 * median(rounds.iter().map(|round| round[index])), hottest(lines));
            let shares = own.iter().map(|place| format!("{place} {:.1}%", percent(lines, place)));
            let gaps =
                own.iter().copied().chain(hottest(peers)).map(|it| (percent(lines, it) - percent(peers, it)).abs());
            let gap = (index > 0 && !own.is_empty()).then(|| format!("within {:.1} points", gaps.fold(0.0, f64::max)));
            println!("  {:10}{slowdown:+5.1}% slower  {}", watcher.name, Vec::from_iter(shares.chain(gap)).join(", "));
        }
    }
}
