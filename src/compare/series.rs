//! The figures that are taken of each pair of runs.

use anyhow::Result;
use stallscope_evidence::Usage;
use stallscope_verdict::comparison::{Series, Unit};

/// What every run has, in the order of `usual_values`.
pub(super) fn usual_series() -> Vec<Series> {
    vec![Series::new("time", Unit::Seconds), Series::new("cpu-time", Unit::Seconds), Series::new("memory", Unit::Bytes)]
}

pub(super) fn usual_values(elapsed_ns: u64, usage: Option<Usage>, resident_bytes: u64) -> [Result<f64, String>; 3] {
    let cpu_time = usage.map(|it| (it.user_us as f64 + it.system_us as f64) / 1e6);
    let resident = Some(resident_bytes as f64).filter(|&bytes| bytes > 0.0);
    [Some(elapsed_ns as f64 / 1e9), cpu_time, resident].map(|value| value.ok_or_else(|| "it was not recorded".into()))
}

pub(super) fn add_pair(series: &mut [Series], [a, b]: [Vec<Result<f64, String>>; 2]) {
    for (series, values) in series.iter_mut().zip(a.into_iter().zip(b)) {
        match values {
            (Ok(a), Ok(b)) => series.pairs.push([a, b]),
            (Err(why), _) | (_, Err(why)) => series.missing = Some(why),
        }
    }
}
