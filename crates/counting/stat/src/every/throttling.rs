//! Which period the kernel's limit on samples allows.

use stallscope_event_syntax::Event;
use stallscope_machine::kernel_setting;
use stallscope_pmu::Host;

/// The limit holds for each tick, and events come in bursts.
const MARGIN: f64 = 2.0;

fn samples_per_second(host: &Host) -> Option<f64> {
    kernel_setting(&host.root, "perf_event_max_sample_rate").map(|rate| rate.max(1) as f64)
}

/// Only clocks and cycles come at a pace that is known before the run.
pub(super) fn foresee(host: &Host, leader: &Event, period: u64) -> Option<String> {
    let per_ns = match leader.generic_name()? {
        _ if leader.is_clock() => 1.0,
        "cycles" | "ref-cycles" => host
            .try_alone(leader.encodings().first()?)
            .map(|reading| reading.count as f64 / reading.running_ns as f64)?,
        _ => return None,
    };
    (1e9 * per_ns / period as f64 > samples_per_second(host)?).then(|| advice(host, "will be", leader, period, per_ns))
}

pub(super) fn advice(host: &Host, tense: &str, leader: &Event, period: u64, per_ns: f64) -> String {
    let limit = samples_per_second(host).unwrap_or(1000.0);
    let workable = rounded_up(MARGIN * (1e9 * per_ns / limit).max(period as f64));
    let name = leader.name.trim_end_matches(if leader.is_narrowed { ":u" } else { "" });
    format!(
        "sampling every {period} {name} {tense} throttled, since the kernel allows {limit} samples a second \
         (kernel.perf_event_max_sample_rate); --every {workable}:{name} would work"
    )
}

/// To 1, 2 or 5 times a power of ten.
fn rounded_up(number: f64) -> f64 {
    let power = 10f64.powi(number.log10().floor() as i32);
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|round| *round >= number).unwrap_or(10.0 * power)
}
