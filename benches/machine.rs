//! The triad of `machine --measure` on all CPUs, beside likwid-bench's and a compiled one.

use std::process::Command;
use std::time::Instant;

use serde_json::Value;
use stallscope_testkit::{build, median, undisturbed};

const ROUNDS: usize = 5;

fn output(command: &mut Command) -> Option<String> {
    String::from_utf8(command.output().ok().filter(|it| it.status.success())?.stdout).ok()
}

/// None where it is not installed, or the CPU lacks the instructions.
fn likwid(kernel: &str, threads: u64) -> Option<f64> {
    let text =
        output(Command::new("likwid-bench").args(["-t", kernel, "-i", "10", "-W", &format!("N:1GB:{threads}")]))?;
    Some(text.lines().find_map(|line| line.strip_prefix("MByte/s:"))?.trim().parse::<f64>().ok()? / 1e3)
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let compiled = build("benches/triad.c", "-O3 -march=native -fopenmp", scratch.path());
    let round = |_| {
        let (mut ours, started) = (Command::new(env!("CARGO_BIN_EXE_stallscope")), Instant::now());
        let text =
            output(ours.args(["machine", "--measure", "--format", "json"]).env("XDG_CACHE_HOME", scratch.path()))
                .unwrap();
        let (seconds, answer) = (started.elapsed().as_secs_f64(), serde_json::from_str::<Value>(&text).unwrap());
        let widest = answer["measured"]["bandwidth"].as_array().unwrap().last().unwrap();
        let kernels =
            ["stream_avx_fma", "stream_avx512_fma", "stream_mem_avx_fma", "stream_mem_avx512", "stream_mem_sse"];
        let own = [
            ("seconds of --measure", Some(seconds)),
            ("our triad", widest["triad"].as_f64()),
            ("our triad with streaming stores", widest["streaming_triad"].as_f64()),
            (
                "compiled triad",
                output(Command::new(&compiled).env("OMP_PROC_BIND", "spread")).and_then(|it| it.trim().parse().ok()),
            ),
        ];
        Vec::from_iter(
            own.into_iter().chain(kernels.map(|kernel| (kernel, likwid(kernel, widest["threads"].as_u64().unwrap())))),
        )
    };
    let (rounds, steal) = undisturbed(|| Vec::from_iter((0..ROUNDS).map(round)));
    println!("GB/s from memory, median of {ROUNDS}, steal {:.0}%", 100.0 * steal);
    for (index, (name, _)) in rounds[0].iter().enumerate() {
        match rounds.iter().map(|round| round[index].1).collect::<Option<Vec<f64>>>() {
            Some(values) => println!("  {:6.1}  {name}", median(values)),
            None => println!("       -  {name}"),
        }
    }
}
