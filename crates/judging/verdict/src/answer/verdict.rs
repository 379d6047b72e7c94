//! Chooses the verdict among the findings.

use stallscope_evidence::{Sampled, Source};

use super::grounds::Grounds;
use crate::finding::leading;
use crate::significance::Precision;
use crate::{Cause, Fact, Finding, NoVerdict, Spent};

pub(super) fn is_too_short(grounds: Grounds) -> bool {
    grounds.seconds() < grounds.policy.shortest_seconds
}

pub(super) fn choose<'a>(grounds: Grounds, findings: &'a [Finding]) -> Result<&'a Finding, NoVerdict> {
    let (run, samples, seconds) = (&grounds.recording.run, grounds.recording.samples.len(), grounds.seconds());
    if let Source::File(Sampled { has_time: false, count, .. }) = run.source {
        return Err(run.source_reason.clone().filter(|_| count > 0).map_or(NoVerdict::NoSamples, NoVerdict::NotOfTime));
    }
    match foremost(grounds, findings) {
        _ if is_too_short(grounds) => Err(NoVerdict::TooShort { seconds }),
        None => Err(NoVerdict::NothingSeen),
        Some(finding) if finding.class().is_in_core() && !Precision::Fair.is_met_by(samples) => {
            Err(NoVerdict::TooFewSamples { samples, seconds })
        }
        Some(finding) => Ok(finding),
    }
}

fn foremost<'a>(Grounds { ledger, policy, .. }: Grounds, findings: &'a [Finding]) -> Option<&'a Finding> {
    let active = || findings.iter().filter(|finding| finding.cause != Cause::Idle);
    let Some(first) = active().next().filter(|first| first.share >= policy.worth_reporting) else {
        return findings.first();
    };
    leading(active(), |loss| {
        let delays_requests = ledger.is_server && matches!(loss.cause, Cause::Locks | Cause::Waiting);
        // Work that is spread thinly offers nothing to change, where page faults yield to a setting.
        let is_flat = first.facts.iter().any(|fact| matches!(fact, Fact::SpreadThinly { .. }));
        // A runtime's housekeeping is all loss, and has cures that need no other algorithm.
        if delays_requests
            || loss.cause.spent() == Spent::InRuntime
            || is_flat && loss.cause == Cause::PageFaults
            || first.cause == Cause::Inconclusive
        {
            policy.lesser_loss_against_work
        } else {
            policy.loss_against_work
        }
    })
}
