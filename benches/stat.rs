//! How fast `stat` starts, in how much memory, and how well `-I` keeps time, beside `perf stat`.

use std::fs;
use std::path::Path;
use std::process::Command;

use stallscope_testkit::{build, is_installed, median, seconds_of, undisturbed};

const STARTS: usize = 200;
const SERIES: usize = 5;

fn command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    command
}

/// The peak is read from /proc by the command itself, whose parent is the tool.
fn peak_mb(tool: &[&str]) -> f64 {
    let output = command(tool).args(["sh", "-c", "grep VmHWM /proc/$PPID/status"]).output().unwrap();
    let kilobytes = String::from_utf8(output.stdout).unwrap().split_whitespace().nth(1).unwrap().parse::<f64>();
    kilobytes.unwrap() * 1024.0 / 1e6
}

fn lateness_ms(tool: &[&str], log: &Path) -> f64 {
    let flags = ["-x,", "-e", "task-clock", "-I", "10", "--interval-count", "300", "-o"];
    seconds_of(command(tool).args(flags).arg(log).args(["-p", &std::process::id().to_string()]));
    let rows = fs::read_to_string(log).unwrap();
    let last: f64 = rows.lines().last().unwrap().split(',').next().unwrap().trim().parse().unwrap();
    1e3 * (last - 3.0)
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let minimal = build("benches/minimal_stat.c", "-O2", scratch.path());
    let mut tools = vec![("minimal C", vec![minimal.to_str().unwrap()])];
    tools.push(("stallscope", vec![env!("CARGO_BIN_EXE_stallscope"), "stat"]));
    tools.extend(is_installed("perf").then(|| ("perf", vec!["perf", "stat"])));

    let round = || Vec::from_iter(tools.iter().map(|(_, tool)| seconds_of(command(tool).arg("true"))));
    let (rounds, steal) = undisturbed(|| Vec::from_iter((0..STARTS).map(|_| round())));
    println!("`stat true`, median of {STARTS}, steal {:.0}%", 100.0 * steal);
    for (index, (name, tool)) in tools.iter().enumerate() {
        let milliseconds = 1e3 * median(rounds.iter().map(|round| round[index]));
        println!("  {name:12}{milliseconds:6.1} ms {:6.1} MB", peak_mb(tool));
    }

    println!("the end of 300 intervals of 10 ms, median of {SERIES}");
    for (name, tool) in &tools[1..] {
        let (late, steal) = undisturbed(|| median((0..SERIES).map(|_| lateness_ms(tool, &scratch.path().join("log")))));
        println!("  {name:12}{late:6.1} ms late, steal {:.0}%", 100.0 * steal);
    }
}
