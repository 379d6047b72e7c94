//! How long it takes to encode one name with the full Sapphire Rapids tables installed, beside perf's lookup.
//! The command line or `STALLSCOPE_CORPUS` gives a folder of vendors' tables.

use std::process::Command;

use stallscope_testkit::{in_corpus, is_installed, median, seconds_of, undisturbed};

const RUNS: usize = 200;

fn main() {
    let given = std::env::args().skip(1).find(|word| !word.starts_with('-')).map(Into::into);
    let Some(tables) = given.or_else(|| in_corpus("vendor")) else { return };
    let home = tempfile::tempdir().unwrap();
    let ours = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stallscope"));
        command.args(line.split(' ')).env("XDG_DATA_HOME", home.path());
        command
    };
    println!("import: {:.2} s", seconds_of(ours("catalog import").arg(tables)));
    let names = ["L1D.REPLACEMENT", "LSD.UOPS", "UNC_UPI_TxL_FLITS.ALL_DATA", "OCR:DEMAND_DATA_RD:L3_MISS:u"];
    let lines = names.map(|name| format!("events encode --cpu-model sapphirerapids {name}"));
    let mut commands = Vec::from_iter(lines.iter().map(|line| (line.clone(), ours(line))));
    commands.push(("stat true".into(), ours("stat true")));
    if is_installed("perf") {
        let mut perf = Command::new("perf");
        perf.args(["list", "--details", "lsd.uops"]).env("PERF_CPUID", "GenuineIntel-6-8F");
        commands.push(("perf list --details lsd.uops".into(), perf));
    }
    for (line, mut command) in commands {
        let (seconds, steal) = undisturbed(|| median((0..RUNS).map(|_| seconds_of(&mut command))));
        println!("{:6.1} ms, steal {:.0}%  {line}", 1e3 * seconds, 100.0 * steal);
    }
}
