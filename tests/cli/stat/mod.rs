//! `stat`, with software events, so that it needs no PMU.

mod bad_input;
mod counting;
mod like_perf;
mod metrics;
mod series;

use crate::support::Scratch;

impl Scratch {
    /// The rows of a file that `-x, -o` wrote.
    fn rows(&self, name: &str) -> Vec<Vec<String>> {
        let text = self.read(name);
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        lines.map(|line| line.split(',').map(|field| field.trim().to_owned()).collect()).collect()
    }
}

fn number(field: &str) -> f64 {
    field.parse().unwrap_or_else(|_| panic!("{field} is not a number"))
}
