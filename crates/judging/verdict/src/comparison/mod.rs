//! Whether B differs from A, from pairs of runs.

mod changes;

pub use changes::{Change, Changes};
use serde::Serialize;

use crate::statistics::Estimate;
use crate::units::{count, precise_seconds};

/// The order of files on disk or the size of the environment can shift a program by as much.
const LEAST_DIFFERENCE: f64 = 0.005;
/// With fewer pairs, a calm stretch would pass for precision.
const FEWEST_PAIRS_TO_STOP: usize = 12;
const MOST_PAIRS: usize = 1000;
/// Half the width of an interval that is good enough, and the part of the change that always is.
const PRECISE: [f64; 2] = [0.015, 0.15];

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
    pub summary: String,
    /// What was compared: two commands or two files.
    pub a: String,
    pub b: String,
    pub pairs: usize,
    /// The first is the one that the summary is about.
    pub measures: Vec<Measure>,
    #[serde(flatten)]
    pub changes: Changes,
    pub notes: Vec<String>,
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
            .is_none_or(|(change, [low, high])| (high - low) / 2.0 <= PRECISE[0].max(PRECISE[1] * change.abs()));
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
    pub fn of([a, b]: [String; 2], series: &[Series], changes: Changes, notes: Vec<String>) -> Self {
        let (measures, pairs) = (Vec::from_iter(series.iter().map(Series::measure)), series[0].pairs.len());
        Self { summary: measures[0].summary(pairs), a, b, pairs, measures, changes, notes }
    }

    /// Whether B is above A by more than the share, and not by chance as far as that can be told.
    pub fn exceeds(&self, share: f64) -> bool {
        let Measure { a, b, change, differs, .. } = self.measures[0];
        differs != Some(false) && change.map_or(b > a, |change| change > share)
    }
}

impl Measure {
    fn summary(&self, pairs: usize) -> String {
        /// An interval this wide hides what people would want to know.
        const VAGUE: f64 = 0.2;
        let name = &self.name;
        let (Some(a), Some(b)) = (self.a, self.b) else {
            return format!(
                "No value of {name}: {}.",
                self.missing.as_deref().unwrap_or("no pair of runs was finished")
            );
        };
        let (is_time, size) =
            (name == "time", self.change.map_or(String::new(), |it| format!("{:.1}% ", 100.0 * it.abs())));
        let is_more = self.change.map_or(b > a, |change| change > 0.0);
        let claim = match is_time {
            true if is_more => {
                format!("B is slower: it takes {size}more time, {} against {}", precise_seconds(b), precise_seconds(a))
            }
            true if b * 1.5 < a => {
                format!("B is {:.2} times as fast: {} against {}", a / b, precise_seconds(b), precise_seconds(a))
            }
            true => {
                format!("B is faster: it takes {size}less time, {} against {}", precise_seconds(b), precise_seconds(a))
            }
            false => format!("B has {size}{} {name}", if is_more { "more" } else { "less" }),
        };
        let range = self.interval.map_or(String::new(), |[low, high]| {
            format!(" B is within {:+.1}% to {:+.1}% of A.", 100.0 * low, 100.0 * high)
        });
        match self.differs {
            Some(true) => format!("{claim}."),
            None if a == b => format!("No measurable difference in {name}."),
            None => format!("In one run of each, {claim}. That may be chance."),
            Some(false) if self.interval.is_some_and(|[low, high]| high - low > VAGUE) => {
                format!(
                    "No measurable difference in {name}, but {} are too noisy to judge; raise --budget.{range}",
                    count(pairs, "pair")
                )
            }
            Some(false) => format!("No measurable difference in {name}.{range}"),
        }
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
