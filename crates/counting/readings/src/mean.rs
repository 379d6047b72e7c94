//! The mean of repeated values, with its error.

/// By Welford's method, so that any number of runs takes the same memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    pub runs: u32,
    pub value: f64,
    squares: f64,
}

impl Mean {
    pub(crate) fn add(&mut self, value: f64) {
        self.runs += 1;
        let step = value - self.value;
        self.value += step / f64::from(self.runs);
        self.squares += step * (value - self.value);
    }

    pub fn standard_error(self) -> f64 {
        let runs = f64::from(self.runs);
        if self.runs < 2 { 0.0 } else { (self.squares / (runs - 1.0) / runs).sqrt() }
    }

    pub fn spread(self) -> f64 {
        if self.value == 0.0 { 0.0 } else { self.standard_error() / self.value }
    }
}
