//! Predicts what following a finding's advice saves.
//!
//! What is at stake comes from the shares. No change removes all of that, and the parts below are the most that such cures
//! in `workloads` removed. `cargo bench --bench savings` holds the predictions against those.

use crate::{Advice, Cause, Change, Detail, Fact, Finding, Saving, Spent};

/// A range reaches down from its top by this part of that, but is no wider than the second.
const SPREAD: f64 = 0.5;
const WIDEST: f64 = 0.29;
/// No program is left with less than this part of its time.
const ALWAYS_LEFT: f64 = 0.02;

impl Saving {
    pub fn middle(self) -> f64 {
        self.low.midpoint(self.high)
    }

    /// `finding` is one of `all`, and `lanes` threads could work at once.
    pub(crate) fn of(finding: &Finding, all: &[Finding], lanes: usize) -> Option<Self> {
        let at_place = finding.places.first().map_or(finding.share, |place| place.share).midpoint(finding.share);
        let most = match &finding.advice {
            _ if matches!(finding.cause, Cause::Idle | Cause::Inconclusive) => return None,
            Advice::Change(change) if is_for_whole_program(change) => finding.share * part_by_change(change),
            Advice::Change(change) => at_place * part_by_change(change),
            // A team's share is of the speed-up that it could have, which leaves one lane's time.
            _ if finding.cause.spent() == Spent::OnTeammates => {
                finding.share * (1.0 - 1.0 / lanes.max(2) as f64) * TEAM_MARGIN
            }
            // Work that is not done takes its misses and its garbage with it.
            _ if finding.cause == Cause::Compute => (at_place + beside(finding, all)) * part_by_cause(finding),
            _ if finding.cause.spent() == Spent::InCore => at_place * part_by_cause(finding),
            _ => finding.share * part_by_cause(finding),
        };
        let next_stage = finding.facts.iter().find_map(|fact| match fact {
            Fact::SetsPace { stages: [(_, own), (_, next)] } => Some(1.0 - next / own),
            _ => None,
        });
        let high = most.min(next_stage.unwrap_or(1.0)).clamp(0.0, 1.0 - ALWAYS_LEFT);
        let rounded = |share: f64| (share * 100.0).round() / 100.0;
        Some(Self { low: rounded(high - (SPREAD * high).min(WIDEST)), high: rounded(high) })
    }
}

/// Waking each other costs a team more than the waits themselves.
const TEAM_MARGIN: f64 = 1.25;

/// Returns the share of the other causes that a thread runs into in the same function.
fn beside(finding: &Finding, all: &[Finding]) -> f64 {
    let Some(function) = finding.places.first().and_then(|place| place.location.function.as_ref()) else { return 0.0 };
    let others = all.iter().filter(|it| it.cause != finding.cause && !it.cause.is_wait()).flat_map(|it| &it.places);
    others.filter(|place| place.location.function.as_ref() == Some(function)).map(|place| place.share).sum()
}

fn is_for_whole_program(change: &Change) -> bool {
    matches!(change, Change::Optimize(_) | Change::UseHugePages | Change::AllocateOnce(_))
}

fn part_by_change(change: &Change) -> f64 {
    match change {
        Change::SplitOff(fields) => 1.0 - fields.used_bytes as f64 / fields.element_bytes.max(1) as f64,
        Change::Vectorize { factor, .. } | Change::WidenVectors { factor, .. } => 1.0 - 1.0 / (*factor).max(1) as f64,
        Change::AllocateOnce(_) | Change::Optimize(_) => 1.0,
        Change::SwapLoops(_) | Change::VisitInOrder(_) | Change::PackNodes(_) | Change::Pad { .. } => 0.95,
        Change::Part(_) | Change::MatchStore { .. } => 0.9,
        Change::WorkInTiles(_) | Change::Stagger | Change::PassLessOften(_) | Change::UseHugePages => 0.8,
    }
}

fn part_by_cause(finding: &Finding) -> f64 {
    match (finding.cause, finding.detail) {
        (_, Some(Detail::Bandwidth)) => 0.85,
        (Cause::Gc, _) => 0.85,
        (Cause::Compute | Cause::Branches | Cause::Frontend | Cause::Memory | Cause::Sharing, _) => 0.95,
        _ => 1.0,
    }
}
