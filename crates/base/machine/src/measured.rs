//! What a machine was found able to do. It is part of the saved formats, so fields may only be added.

use serde::{Deserialize, Serialize};

use crate::Caches;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    /// The instructions of the loops, such as `AVX2`.
    pub vectors: String,
    /// In order of threads.
    pub bandwidth: Vec<Bandwidth>,
    pub latency: Vec<Latency>,
    pub peak: Vec<Peak>,
    /// As the steps in the latency show them.
    pub caches: Caches,
    /// The share of the time that the hypervisor took meanwhile.
    pub steal: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    L1,
    L2,
    L3,
    Memory,
}

/// In GB/s, of all threads together. As in STREAM, a triad moves 24 bytes for each element.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bandwidth {
    pub level: Tier,
    pub threads: u32,
    pub read: f64,
    pub triad: f64,
    /// With stores that bypass the caches. Only for memory.
    pub streaming_triad: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub bytes: u64,
    pub nanoseconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    pub threads: u32,
    /// In double precision.
    pub gflops: f64,
}

impl Measured {
    /// In GB/s, for an ordinary loop that writes or one that only reads.
    pub fn bandwidth_of(&self, level: Tier, threads: u32, writes: bool) -> Option<f64> {
        let own = self.bandwidth.iter().filter(|it| it.level == level);
        between(own.map(|it| (it.threads, if writes { it.triad } else { it.read })), threads)
    }

    pub fn gflops_of(&self, threads: u32) -> Option<f64> {
        between(self.peak.iter().map(|it| (it.threads, it.gflops)), threads)
    }
}

/// A straight line between the two nearest counts. Beyond the last there are no more CPUs.
fn between(points: impl Iterator<Item = (u32, f64)> + Clone, threads: u32) -> Option<f64> {
    let below = points.clone().filter(|point| point.0 <= threads).last()?;
    let value = match points.into_iter().find(|point| point.0 > threads) {
        Some(above) => below.1 + (above.1 - below.1) * f64::from(threads - below.0) / f64::from(above.0 - below.0),
        None => below.1,
    };
    (value.is_finite() && value > 0.0).then_some(value)
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::L1 => "L1",
            Self::L2 => "L2",
            Self::L3 => "L3",
            Self::Memory => "memory",
        }
    }
}
