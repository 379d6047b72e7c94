//! A metric that is tied to the events of a run.

use stallscope_catalog::MetricInfo;

use crate::Formula;

/// Multiplexing and rounding can take a share a little out of its range.
const TOLERANCE: f64 = 0.03;

pub fn as_share(value: f64) -> Option<f64> {
    (-TOLERANCE..=1.0 + TOLERANCE).contains(&value).then(|| value.clamp(0.0, 1.0))
}

#[derive(Clone, Debug)]
pub struct Metric {
    pub info: MetricInfo,
    /// Its name, with the type of core on a hybrid CPU.
    pub label: String,
    /// Or why it cannot be worked out here.
    pub formula: Result<Formula, String>,
    /// For each input of the formula, an index into the run's events.
    pub events: Vec<usize>,
    /// On a hybrid CPU, a pinned event whose coverage is the share of the time on this type of core.
    pub presence: Option<usize>,
    /// The metric that it stands in for.
    pub replaces: Option<String>,
    pub(crate) suspicion: Option<Formula>,
}

impl Metric {
    /// Before it is scaled to its unit. The error is an impossible value, or none for a division by 0.
    pub fn value(info: &MetricInfo, formula: &Formula, counts: &[f64]) -> Result<f64, Option<f64>> {
        match formula.value(counts).ok_or(None)? {
            value if !info.is_share() => Ok(value),
            share => as_share(share).ok_or(Some(share)),
        }
    }

    /// The same for a copy of the events that starts at `first`.
    pub fn moved(&self, first: usize, label: String) -> Self {
        let presence = self.presence.map(|event| first + event);
        Self { label, presence, events: self.events.iter().map(|event| first + event).collect(), ..self.clone() }
    }

    /// False also if that rests on a metric which `value_of` does not know.
    pub fn is_suspect(&self, value_of: impl Fn(&str) -> Option<f64>) -> bool {
        let holds = |formula: &Formula| {
            formula.value(&Vec::from_iter(formula.inputs.iter().map(|name| value_of(name).unwrap_or(f64::NAN))))
        };
        self.suspicion.as_ref().and_then(holds).is_some_and(|value| value != 0.0)
    }
}
