//! Whether B differs from A, from pairs of runs.

mod changes;

pub use changes::{Change, Changes};
use serde::Serialize;

use crate::statistics::Estimate;

/// The order of files on disk or the size of the environment can shift a program by as much.
const LEAST_DIFFERENCE: f64 = 0.005;
/// With fewer pairs, a calm stretch would pass for precision.
const FEWEST_PAIRS_TO_STOP: usize = 12;
const MOST_PAIRS: usize = 1000;
/// An interval is good enough if half its width is this, or this part of the change.
const PRECISE: f64 = 0.015;
const PRECISE_PART: f64 = 0.15;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Bytes,
    #[serde(untagged)]
    Other(String),
}

/// One figure of every pair.
pub struct Series {
    pub name: String,
    pub unit: Unit,
    pub pairs: Vec<[f64; 2]>,
    /// Why some run gave no value.
    pub missing: Option<String>,
}

/// Its serialized fields are the JSON output.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// What was compared: two commands or two files.
    pub a: String,
    pub b: String,
    pub pairs: usize,
    /// The first is the one that the summary is about.
    pub measures: Vec<Measure>,
    #[serde(flatten)]
    pub changes: Changes,
}

#[derive(Debug, Serialize)]
pub struct Measure {
    pub name: String,
    pub unit: Unit,
    pub a: Option<f64>,
    pub b: Option<f64>,
    /// B / A − 1, and its 99% confidence interval.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// None where there are too few values to tell.
    pub differs: Option<bool>,
    pub missing: Option<String>,
}

impl Series {
    pub fn new(name: &str, unit: Unit) -> Self {
        Self { name: name.into(), unit, pairs: Vec::new(), missing: None }
    }

    /// It goes by the interval's width and not by whether that holds 0, since stopping on luck finds false differences.
    pub fn is_settled(&self) -> bool {
        let Measure { change, interval, .. } = self.measure();
        let is_precise = change
            .zip(interval)
            .is_none_or(|(change, [low, high])| (high - low) / 2.0 <= PRECISE.max(PRECISE_PART * change.abs()));
        self.pairs.len() >= MOST_PAIRS || self.pairs.len() >= FEWEST_PAIRS_TO_STOP && is_precise
    }

    /// The two runs of a pair met the same machine, so their ratio is steadier than either.
    pub fn measure(&self) -> Measure {
        let pairs = if self.missing.is_some() { &[] } else { &self.pairs[..] };
        let [a, b] = [0, 1].map(|side| Estimate::of(pairs.iter().map(|pair| pair[side])).map(|it| it.value));
        let are_positive = pairs.iter().flatten().all(|&value| value > 0.0);
        let estimate = Estimate::of(pairs.iter().map(|[a, b]| if are_positive { (b / a).ln() } else { b - a }));
        let relative = |value: f64| match a? {
            _ if are_positive => Some(value.exp_m1()),
            _ if value == 0.0 => Some(0.0),
            a => Some(value / a.abs()).filter(|it| it.is_finite()),
        };
        let (change, bounds) = (estimate.and_then(|it| relative(it.value)), estimate.and_then(Estimate::interval));
        Measure {
            name: self.name.clone(),
            unit: self.unit.clone(),
            interval: bounds.and_then(|[low, high]| Some([relative(low)?, relative(high)?])),
            differs: bounds.map(|[low, high]| low * high > 0.0 && change.is_none_or(|it| it.abs() >= LEAST_DIFFERENCE)),
            missing: self.missing.clone(),
            a,
            b,
            change,
        }
    }
}

impl Comparison {
    /// `series` is not empty.
    pub fn of([a, b]: [String; 2], series: &[Series], changes: Changes) -> Self {
        let (measures, pairs) = (Vec::from_iter(series.iter().map(Series::measure)), series[0].pairs.len());
        Self { a, b, pairs, measures, changes }
    }

    /// Whether B is above A by more than the share, and not by chance as far as that can be told.
    pub fn exceeds(&self, share: f64) -> bool {
        let Measure { a, b, change, differs, .. } = self.measures[0];
        differs != Some(false) && change.map_or(b > a, |change| change > share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs as `compare` does, on a machine that drifts, jitters by a few percent and now and then stalls.
    fn differs(seed: u64, slowdown: f64) -> bool {
        let (mut random, mut series) = (fastrand::Rng::with_seed(seed), Series::new("time", Unit::Seconds));
        while !series.is_settled() && series.pairs.len() < 60 {
            let drift = 1.0 + 0.2 * (series.pairs.len() as f64 / 9.0).sin();
            let mut run =
                || drift * (1.0 - 0.03 * random.f64().max(1e-9).ln()) * if random.f64() < 0.05 { 1.6 } else { 1.0 };
            series.pairs.push([run(), run() * slowdown]);
        }
        series.measure().differs == Some(true)
    }

    #[test]
    fn chance_is_seldom_a_difference_and_five_percent_nearly_always_is() {
        let [false_claims, found] =
            [1.0, 1.05].map(|slowdown| (0..1000).filter(|&seed| differs(seed, slowdown)).count());
        assert!(false_claims <= 30 && found >= 980, "{false_claims} and {found} of 1000");
    }

    #[test]
    fn counts_of_zero_have_a_difference_but_no_ratio() {
        let of = |pair: [f64; 2]| {
            Series { pairs: vec![pair; 5], ..Series::new("faults", Unit::Other(String::new())) }.measure()
        };
        assert_eq!((of([0.0, 0.0]).differs, of([0.0, 0.0]).change), (Some(false), Some(0.0)));
        assert_eq!((of([0.0, 7.0]).differs, of([0.0, 7.0]).change), (Some(true), None));
        assert_eq!(of([7.0, 0.0]).change, Some(-1.0));
    }
}
