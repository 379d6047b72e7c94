//! Times things on a host that sometimes steals the CPU.

use std::process::{Command, Stdio};
use std::time::Instant;

use procfs::{CurrentSI, KernelStats};

const TOLERABLE_STEAL: f64 = 0.05;
const TRIES: usize = 3;

/// Repeats a measurement during which over 5% of the time was stolen. Also returns that share.
pub fn undisturbed<T>(mut measure: impl FnMut() -> T) -> (T, f64) {
    let stolen_and_all = || {
        let cpu = KernelStats::current().expect("/proc/stat").total;
        let stolen = cpu.steal.unwrap_or(0);
        (stolen, stolen + cpu.user + cpu.nice + cpu.system + cpu.idle + cpu.iowait.unwrap_or(0))
    };
    let mut tries = 0;
    loop {
        let (before, value, after) = (stolen_and_all(), measure(), stolen_and_all());
        let steal = (after.0 - before.0) as f64 / after.1.saturating_sub(before.1).max(1) as f64;
        tries += 1;
        if steal <= TOLERABLE_STEAL || tries == TRIES {
            return (value, steal);
        }
    }
}

pub fn seconds_of(command: &mut Command) -> f64 {
    let started = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    let seconds = started.elapsed().as_secs_f64();
    assert!(status.is_ok_and(|status| status.success()), "{command:?} failed");
    seconds
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}
