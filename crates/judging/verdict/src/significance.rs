//! The one test of whether there are enough samples.
//!
//! A share that is estimated from n samples has a standard error of at most 1 / (2 √n). A rule says how precisely it
//! must know its share, and the number of samples follows from that.

/// Chance goes beyond this many standard errors about once in twenty times.
const STANDARD_ERRORS: f64 = 2.0;

/// Something that is due this often in a draw still fails to show in one draw of twenty.
pub(crate) const UNSEEN: f64 = 3.0;

/// Each value is the number of equal margins into which it divides a share's range.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Precision {
    /// It tells "always" from "never", and so more than a few strays.
    Least = 2,
    /// It tells "mostly" from "seldom", and gives a usable median.
    Rough = 3,
    /// It gives a share within a fifth.
    Fair = 5,
    /// It gives a share within an eighth.
    Good = 8,
    /// It gives a share within a sixteenth, which is enough to rank causes.
    Fine = 16,
}

impl Precision {
    pub fn samples(self) -> usize {
        (STANDARD_ERRORS / 2.0 * f64::from(self as u8)).powi(2).ceil() as usize
    }

    pub fn is_met_by(self, samples: usize) -> bool {
        samples >= self.samples()
    }
}

/// Returns the standard error of a count of independent samples.
pub(crate) fn chance(count: f64) -> f64 {
    count.sqrt()
}

/// Whether one count of samples is larger than another by more than chance.
pub(crate) fn exceeds(count: f64, other: f64) -> bool {
    count - other > STANDARD_ERRORS * chance(count + other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_precision_holds_its_margin_about_nineteen_times_in_twenty() {
        let mut random = fastrand::Rng::with_seed(1);
        for precision in [Precision::Rough, Precision::Fair, Precision::Good, Precision::Fine] {
            let (samples, margin) = (precision.samples(), 1.0 / f64::from(precision as u8));
            let mut share = || (0..samples).filter(|_| random.bool()).count() as f64 / samples as f64;
            let misses = (0..2000).filter(|_| (share() - 0.5).abs() > margin).count();
            assert!((40..130).contains(&misses), "{precision:?}: {misses} of 2000");
        }
    }

    #[test]
    fn the_same_lead_counts_only_with_enough_samples() {
        assert!(!exceeds(12.0, 6.0) && exceeds(120.0, 60.0) && !exceeds(60.0, 120.0));
    }
}
