//! Predicts what following a finding's advice saves.
//!
//! A finding's share is what is at stake. No change removes all of it, and the parts below are those that the cures in
//! `workloads` removed. `cargo bench --bench savings` holds the predictions against those.

use crate::{Advice, Cause, Change, Detail, Finding, Saving, Spent};

/// A range is this part of its middle to either side, within these bounds.
const SPREAD: f64 = 0.25;
const HALF_WIDTHS: [f64; 2] = [0.01, 0.14];
/// No program is left with less than this part of its time.
const ALWAYS_LEFT: f64 = 0.02;

impl Saving {
    pub fn middle(self) -> f64 {
        self.low.midpoint(self.high)
    }

    pub(crate) fn of(finding: &Finding) -> Option<Self> {
        let at_place = finding.places.first().map_or(finding.share, |place| place.share);
        let middle = match &finding.advice {
            _ if matches!(finding.cause, Cause::Idle | Cause::Inconclusive) => return None,
            Advice::Change(change)
                if matches!(**change, Change::Optimize(_) | Change::UseHugePages | Change::AllocateOnce(_)) =>
            {
                finding.share * part_by_change(change)
            }
            Advice::Change(change) => at_place.midpoint(finding.share) * part_by_change(change),
            _ if finding.cause.spent() == Spent::InCore => at_place.midpoint(finding.share) * part_by_cause(finding),
            _ => finding.share * part_by_cause(finding),
        };
        let half = (SPREAD * middle).clamp(HALF_WIDTHS[0], HALF_WIDTHS[1]);
        let rounded = |share: f64| (share.clamp(0.0, 1.0 - ALWAYS_LEFT) * 100.0).round() / 100.0;
        Some(Self { low: rounded(middle - half), high: rounded(middle + half) })
    }
}

fn part_by_change(change: &Change) -> f64 {
    /// Vectors give about this part of the speed that their width promises.
    const VECTOR_YIELD: f64 = 0.7;
    match change {
        Change::SplitOff(fields) => 0.9 * (1.0 - fields.used_bytes as f64 / fields.element_bytes.max(1) as f64),
        Change::Vectorize { factor, .. } | Change::WidenVectors { factor, .. } => {
            (1.0 - 1.0 / (VECTOR_YIELD * *factor as f64)).max(0.0)
        }
        Change::SwapLoops(_) | Change::Optimize(_) | Change::VisitInOrder(_) | Change::PackNodes(_) => 0.85,
        Change::Pad { .. } | Change::Part(_) => 0.8,
        Change::WorkInTiles(_) | Change::MatchStore { .. } | Change::Stagger => 0.7,
        Change::PassLessOften(_) | Change::UseHugePages => 0.6,
        Change::AllocateOnce(_) => 0.9,
    }
}

fn part_by_cause(finding: &Finding) -> f64 {
    match (finding.cause, finding.detail) {
        (_, Some(Detail::Bandwidth)) => 0.6,
        (Cause::Compute, _) => 0.75,
        (Cause::Waiting, _) => 0.9,
        _ => 0.8,
    }
}
