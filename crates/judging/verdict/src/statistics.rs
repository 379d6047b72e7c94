//! The middle of repeated measurements, and how well it is known.

use crate::order::Order;

/// Of each end. A shared machine now and then holds one run up.
const TRIMMED: f64 = 0.2;
/// Student's t for 99%, by degrees of freedom from 1.
const T_99: [f64; 10] = [63.657, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250, 3.169];

/// A trimmed mean, with Tukey and McLaughlin's standard error.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub value: f64,
    /// None for one measurement.
    pub error: Option<f64>,
    freedom: usize,
}

impl Estimate {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = Vec::from_iter(values);
        values.order_by(f64::total_cmp);
        let (count, cut) = (values.len() as f64, (values.len() as f64 * TRIMMED) as usize);
        let kept = &values[cut..values.len() - cut];
        let (least, most, freedom) = (*kept.first()?, *kept.last()?, kept.len() - 1);
        let pulled_in = || values.iter().map(|value| value.max(least).min(most));
        let centre = pulled_in().sum::<f64>() / count;
        let squares: f64 = pulled_in().map(|value| (value - centre).powi(2)).sum();
        let error = (freedom > 0).then(|| (squares / (kept.len() * freedom) as f64).sqrt());
        Some(Self { value: kept.iter().sum::<f64>() / kept.len() as f64, error, freedom })
    }

    /// With 99% confidence.
    pub fn interval(self) -> Option<[f64; 2]> {
        let (error, freedom) = (self.error?, self.freedom as f64);
        // Fisher's expansion around the normal quantile.
        let t = T_99
            .get(self.freedom - 1)
            .copied()
            .unwrap_or(2.5758 + 4.9165 / freedom + 8.8348 / freedom.powi(2) + 12.144 / freedom.powi(3));
        Some([self.value - t * error, self.value + t * error])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_moves_nothing_and_the_quantiles_are_students() {
        let [calm, wild] = [5.0, 500.0].map(|last| Estimate::of([1.0, 2.0, 3.0, 4.0, last]).unwrap());
        assert_eq!((calm.value, calm.interval()), (3.0, wild.interval()));
        for (freedom, t) in [(11, 3.106), (20, 2.845), (120, 2.617)] {
            let [_, found] = Estimate { value: 0.0, error: Some(1.0), freedom }.interval().unwrap();
            assert!((found - t).abs() < 0.002, "{found}");
        }
        assert!(Estimate::of([]).is_none() && Estimate::of([1.0]).unwrap().interval().is_none());
    }
}
