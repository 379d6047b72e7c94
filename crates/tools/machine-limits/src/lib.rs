//! Internal to stallscope: measures what a machine can do, and keeps the result.

mod allowance;
mod bandwidth;
mod bound_threads;
mod kept;
mod latency;
mod loops;

use std::io;

pub use allowance::Allowance;
pub use kept::{keep, recall};
use loops::Loops;
use stallscope_machine::{Measured, Peak};

/// `stage` is told what is being measured.
pub fn measure(allowance: &Allowance, stage: &mut dyn FnMut(&str)) -> io::Result<Measured> {
    let (loops, before) = (Loops::widest(), stallscope_machine::CpuTime::now());
    stage("latency");
    let latency =
        bound_threads::on_cpus(&allowance.cpus[..1], |_| latency::curve(allowance.memory_test_bytes(1)))?.remove(0);
    let caches = latency::steps(&latency);
    let mut measured = Measured { vectors: loops.name.into(), latency, caches, ..Measured::default() };
    for threads in allowance.thread_counts() {
        stage(&format!("bandwidth and FLOP/s on {threads} of {} CPUs", allowance.most_threads()));
        measured.bandwidth.extend(bandwidth::of_each_level(allowance, &measured.caches, threads, loops)?);
        let flops = bound_threads::on_cpus(&allowance.cpus[..threads as usize], |member| {
            Ok(member.best_rate(5, || loops.multiply_and_add()))
        })?;
        measured.peak.push(Peak { threads, gflops: flops[0] / 1e9 });
    }
    measured.steal = before.and_then(|before| before.steal_since());
    Ok(measured)
}
