//! How near a program comes to what the machine was measured to do.

use serde::Serialize;
use stallscope_evidence::{Recording, Sample};
use stallscope_machine::Tier;

use crate::order::{Order, grouped, set_of};
use crate::stalls::{Stalls, Streaming};
use crate::{Location, Policy, places};

const MOST_LOOPS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bandwidth {
    /// It is that of all threads together, while the loop runs.
    pub gb_per_second: f64,
    pub threads: u32,
    pub level: Tier,
    /// What as many threads got from that level in `machine --measure`.
    pub limit: Option<f64>,
}

/// Its arithmetic is in double precision.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Roofline {
    pub threads: u32,
    pub peak_gflops: f64,
    pub gb_per_second: f64,
    pub loops: Vec<RoofedLoop>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RoofedLoop {
    pub location: Location,
    pub flops_per_byte: f64,
    pub gflops: f64,
}

impl Bandwidth {
    pub(crate) fn of<'a>(
        recording: &Recording,
        samples: impl Iterator<Item = &'a Sample>,
        each: Streaming,
        policy: &Policy,
    ) -> Self {
        // Long enough for a sample of every thread that runs.
        const WINDOW_NS: u64 = 8_000_000;
        let present = set_of(samples.map(|sample| (sample.time_ns / WINDOW_NS, sample.thread)));
        let together = crate::sorting::median(grouped(present).values().map(Vec::len).collect()).unwrap_or(1);
        let (machine, cpus) = (&recording.run.machine, recording.run.limits.cpus);
        let threads = (together as u32).min(if cpus == 0 { u32::MAX } else { cpus });
        let gb_per_second = each.gb_per_second * f64::from(threads);
        let level =
            if machine.caches.last_level.is_some_and(|size| each.bytes <= size) { Tier::L3 } else { Tier::Memory };
        let limit = machine.measured.as_ref().and_then(|it| it.bandwidth_of(level, threads, each.writes));
        Self {
            gb_per_second,
            threads,
            level,
            limit: limit.filter(|limit| gb_per_second < policy.beyond_belief * limit),
        }
    }

    pub(crate) fn is_used_up(&self, policy: &Policy) -> bool {
        self.limit.is_some_and(|limit| self.gb_per_second >= policy.used_up * limit)
    }
}

/// The bandwidth of the busiest loop that streams, and the roofline of those whose arithmetic is known.
pub(crate) fn find(recording: &Recording, stalls: &Stalls, policy: &Policy) -> (Option<Bandwidth>, Option<Roofline>) {
    let streaming = stalls.samples.iter().zip(&recording.samples).filter(|(judged, _)| judged.streaming.is_some());
    let mut loops = Vec::from_iter(grouped(streaming.map(|pair| (pair.0.code, pair))).into_values());
    loops.retain(|samples| samples.len() as f64 >= policy.notable_share * recording.samples.len() as f64);
    loops.order_by_key(|samples| std::cmp::Reverse(samples.len()));
    let each = loops.iter().take(MOST_LOOPS).filter_map(|samples| {
        let (typical, _) = samples[samples.len() / 2];
        let bandwidth = Bandwidth::of(recording, samples.iter().map(|(_, sample)| *sample), typical.streaming?, policy);
        Some((bandwidth, typical))
    });
    let each = Vec::from_iter(each);
    let roofed = each.iter().filter(|(bandwidth, _)| bandwidth.limit.is_some()).filter_map(|(bandwidth, typical)| {
        let (flops_per_byte, found) =
            (typical.streaming?.flops_per_byte?, places::locate(recording, typical.charge.site?)?);
        Some((
            bandwidth,
            RoofedLoop { location: found.location, flops_per_byte, gflops: flops_per_byte * bandwidth.gb_per_second },
        ))
    });
    let (bandwidths, loops): (Vec<_>, Vec<_>) = roofed.unzip();
    let roofline = bandwidths.first().and_then(|&&Bandwidth { threads, limit, .. }| {
        let peak_gflops = recording.run.machine.measured.as_ref()?.gflops_of(threads)?;
        Some(Roofline { threads, peak_gflops, gb_per_second: limit?, loops })
    });
    (each.first().map(|(bandwidth, _)| bandwidth.clone()), roofline)
}
