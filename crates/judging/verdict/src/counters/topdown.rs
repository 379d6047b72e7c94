//! The shares of the core's issue slots.

use serde::Serialize;
use stallscope_evidence::Counters;

/// Shares of the core's issue slots.
#[derive(Clone, Debug, Serialize)]
pub struct TopDown {
    pub frontend_bound: Option<f64>,
    pub bad_speculation: Option<f64>,
    pub backend_bound: Option<f64>,
    pub retiring: Option<f64>,
    pub memory_bound: Option<f64>,
    pub core_bound: Option<f64>,
}

pub(crate) const LEVEL_ONE: [&str; 4] = ["frontend_bound", "bad_speculation", "backend_bound", "retiring"];

/// Groups that were counted at different times can claim the same slots.
pub fn is_impossible(counters: &Counters) -> bool {
    /// Sound counts of the four add up to within this of the whole.
    const TOLERANCE: f64 = 0.15;
    LEVEL_ONE.iter().filter_map(|name| counters.metric(name)).sum::<f64>() > 1.0 + TOLERANCE
}

impl TopDown {
    pub fn of(counters: &Counters) -> Option<Self> {
        let get = |name: &str| counters.metric(name).map(|share| (share * 1e4).round() / 1e4);
        let all =
            ["frontend_bound", "bad_speculation", "backend_bound", "retiring", "memory_bound", "core_bound"].map(get);
        let [frontend_bound, bad_speculation, backend_bound, retiring, memory_bound, core_bound] = all;
        let topdown = Self { frontend_bound, bad_speculation, backend_bound, retiring, memory_bound, core_bound };
        Some(topdown).filter(|_| all.iter().any(Option::is_some) && !is_impossible(counters))
    }
}
