//! Holds verdicts against their labels.

use std::fmt;

/// `CAUSE`, `CAUSE:DETAIL` or `!CAUSE`, with `|` between alternatives.
#[derive(Clone, Debug)]
pub struct Label(pub String);

impl Label {
    /// `verdict` is `CAUSE` or `CAUSE:DETAIL`.
    pub fn accepts(&self, verdict: &str) -> bool {
        let cause = verdict.split(':').next().unwrap_or_default();
        self.0.split('|').any(|label| match label.strip_prefix('!') {
            Some(excluded) => cause != excluded && cause != "inconclusive",
            None => label == verdict || label == cause,
        })
    }

    /// False for "anything but", which nearly every verdict passes.
    pub fn is_exact(&self) -> bool {
        !self.0.contains('!')
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hits {
    pub right: usize,
    pub of: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Score {
    pub exact: Hits,
    pub anything_but: Hits,
    pub inconclusive: usize,
    /// These are the verdicts of high confidence, on both kinds of label.
    pub high: Hits,
}

impl Score {
    /// Returns `ok`, `WRONG`, or `none` for an inconclusive verdict.
    pub fn add(&mut self, label: &Label, verdict: &str, is_high: bool) -> &'static str {
        let is_right = label.accepts(verdict);
        let kind = if label.is_exact() { &mut self.exact } else { &mut self.anything_but };
        for hits in [Some(kind), is_high.then_some(&mut self.high)].into_iter().flatten() {
            (hits.right, hits.of) = (hits.right + usize::from(is_right), hits.of + 1);
        }
        self.inconclusive += usize::from(verdict == "inconclusive");
        match verdict {
            _ if is_right => "ok",
            "inconclusive" => "none",
            _ => "WRONG",
        }
    }
}

impl fmt::Display for Hits {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} of {}", self.right, self.of)
    }
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { exact, anything_but, inconclusive, high } = self;
        write!(out, "exact labels {exact}, \"anything but\" {anything_but}, {inconclusive} inconclusive, ")?;
        write!(out, "right at high confidence {high}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_that_only_excludes_is_counted_apart() {
        let mut score = Score::default();
        let marks = [
            ("memory:latency", "memory:bandwidth", true),
            ("compute|branches", "compute:division", true),
            ("!memory", "compute", false),
            ("!memory", "inconclusive", false),
        ]
        .map(|(label, verdict, is_high)| score.add(&Label(label.into()), verdict, is_high));
        assert_eq!(marks, ["WRONG", "ok", "ok", "none"]);
        assert_eq!([score.exact, score.anything_but, score.high], [Hits { right: 1, of: 2 }; 3]);
    }
}
