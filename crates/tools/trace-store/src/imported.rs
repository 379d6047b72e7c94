//! What an import added.

#[derive(Debug, Default)]
pub struct Imported {
    pub spans: usize,
    pub duplicates: usize,
    pub runs: usize,
    /// That got new spans.
    pub requests: usize,
    pub incomplete: usize,
    pub skewed: usize,
    /// What the programs say that they dropped.
    pub lost: u64,
    /// What was left out, each a sentence.
    pub warnings: Vec<String>,
}
