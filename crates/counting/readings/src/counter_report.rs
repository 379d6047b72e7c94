//! What a machine's counters said of known loops, and what its kernel said to known requests.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Checkup;

#[derive(Clone, Debug, Serialize)]
pub struct CounterReport {
    /// Of stallscope.
    pub version: &'static str,
    pub cpu_id: String,
    #[serde(flatten)]
    pub checkup: Checkup,
    pub trials: Vec<Trial>,
    pub answers: Vec<Answer>,
    /// The parts of /proc and /sys that describe the counters, by their paths.
    pub files: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub feature: String,
    pub work: &'static str,
    /// The lowest and the highest value that would be right.
    pub expected: [f64; 2],
    pub seen: Option<f64>,
    /// Why nothing was seen.
    pub missing: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub question: String,
    pub answer: String,
}

impl Trial {
    pub fn new(feature: impl Into<String>, work: &'static str, expected: [f64; 2], seen: Result<f64, String>) -> Self {
        Self { feature: feature.into(), work, expected, seen: seen.clone().ok(), missing: seen.err() }
    }

    /// None if nothing was seen.
    pub fn agrees(&self) -> Option<bool> {
        self.seen.map(|seen| (self.expected[0]..=self.expected[1]).contains(&seen))
    }
}
