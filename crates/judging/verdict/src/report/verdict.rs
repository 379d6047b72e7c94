//! Chooses the verdict among the findings, and says how far to trust it.

use stallscope_evidence::{Recording, Source};

use super::Facts;
use crate::counters::Agreement;
use crate::units::{count, seconds};
use crate::{Basis, Cause, Confidence, Detail, Finding, Verdict};

const SHORTEST_RUN_NS: u64 = (crate::SHORTEST_SECONDS * 1e9) as u64;
/// Samples needed to tell the causes inside the core apart at all, and with high confidence.
const FEWEST_SAMPLES: [usize; 2] = [30, 250];
/// Computing is what a program is for, so a loss of nearly the same size matters more. In a server
/// a smaller one does, since requests queue behind it, and so it does beside unsampled work.
pub(crate) const LOSS_AGAINST_WORK: f64 = 0.8;
const LESSER_LOSS_AGAINST_WORK: f64 = 0.45;
/// A server that spends less than this on anything else is just idle.
const WORTH_REPORTING: f64 = 0.02;

pub(super) fn is_too_short(recording: &Recording) -> bool {
    recording.elapsed_ns() < SHORTEST_RUN_NS
}

pub(super) fn reach(facts: Facts, findings: &[Finding]) -> Verdict {
    let inconclusive =
        |summary| Verdict { cause: Cause::Inconclusive, detail: None, confidence: Confidence::Low, summary };
    let time = seconds(facts.recording.elapsed_ns() as f64 / 1e9);
    let samples = facts.recording.samples.len();
    if let Some(summary) = super::file::why_no_verdict(facts.recording) {
        return inconclusive(summary);
    }
    match choose(facts, findings) {
        _ if is_too_short(facts.recording) => inconclusive(format!(
            "Inconclusive: {time} is too short to judge. Give it a second of work or more, or repeat it in a loop."
        )),
        None => inconclusive("Inconclusive: nothing that it did could be seen. Try again as root.".into()),
        Some(finding)
            if finding.cause.is_inside_the_core()
                && finding.detail != Some(Detail::Capacity)
                && samples < FEWEST_SAMPLES[0] =>
        {
            inconclusive(format!(
                "Inconclusive: {} in {time} are too few to judge. Give it more work, or watch for longer.",
                count(samples, "sample")
            ))
        }
        Some(finding) => Verdict {
            cause: finding.cause,
            detail: finding.detail,
            confidence: confidence(facts, finding, findings),
            summary: super::wording::headline(facts, finding),
        },
    }
}

pub(crate) fn is_work(cause: Cause) -> bool {
    matches!(cause, Cause::Compute | Cause::Inconclusive)
}

fn choose<'a>(facts: Facts, findings: &'a [Finding]) -> Option<&'a Finding> {
    let mut active = findings.iter().filter(|finding| finding.cause != Cause::Idle);
    let Some(first) = active.next().filter(|first| first.share >= WORTH_REPORTING) else { return findings.first() };
    let is_close = |loss: &&Finding| {
        let is_wait = matches!(loss.cause, Cause::Locks | Cause::Waiting);
        loss.share
            >= first.share
                * if facts.ledger.is_server && is_wait || first.cause == Cause::Inconclusive {
                    LESSER_LOSS_AGAINST_WORK
                } else {
                    LOSS_AGAINST_WORK
                }
    };
    active.find(|finding| !is_work(finding.cause)).filter(|_| is_work(first.cause)).filter(is_close).or(Some(first))
}

fn confidence(facts: Facts, leading: &Finding, findings: &[Finding]) -> Confidence {
    let run = &facts.recording.run;
    let rivals = findings.iter().filter(|other| other.cause != leading.cause && other.cause != Cause::Idle);
    let lead = leading.share / rivals.map(|rival| rival.share).fold(0.001, f64::max);
    let judged = 1.0 - if leading.cause == Cause::Idle { 0.0 } else { facts.ledger.share_of(Cause::Idle) };
    let own = facts.ledger.entries.iter().filter(|(charge, _)| charge.class.cause == leading.cause);
    let sure = own.filter(|(charge, _)| charge.sure).map(|(_, share)| share).sum::<f64>() / leading.share;
    let in_core = leading.cause.is_inside_the_core() && leading.detail != Some(Detail::Capacity);

    let is_measured = leading.basis == Basis::PreciseSamples && !facts.running.measured.is_empty();
    let is_confirmed = facts.agreement == Agreement::Agree(leading.cause) || is_measured;
    let is_file = matches!(run.source, Source::File(_));

    // Without samples, spinning passes for work, and serial code looks like imbalance.
    let is_weak = leading.cause == Cause::Inconclusive
        || run.source == Source::Os && matches!(leading.cause, Cause::Imbalance | Cause::Serial)
        || in_core && !is_measured && !super::file::has_registers(facts.recording)
        || lead < 1.2 && sure < 0.7
        || leading.share < 0.3 * judged
        || in_core && matches!(facts.agreement, Agreement::Disputed(_))
        || in_core && facts.recording.samples.len() < 2 * FEWEST_SAMPLES[0];
    let doubts = [
        lead < 2.0 || leading.share < 0.6 * judged || sure < 0.75,
        in_core && matches!(facts.agreement, Agreement::Overruled(_)),
        in_core
            && (!run.machine.core().skid_is_checked && !is_confirmed
                || facts.recording.samples.len() < FEWEST_SAMPLES[1]),
        // No sample shows a misprediction or a slow fetch; they are inferred from where samples fall.
        matches!(leading.cause, Cause::Branches | Cause::Frontend) && !is_confirmed
            || leading.detail == Some(Detail::Denormals),
        // With every CPU busy, a ptrace round holds one thread up, and others may be found waiting for it.
        run.source == Source::Ptrace
            && leading.cause == Cause::Imbalance
            && facts.ledger.running > f64::from(run.limits.cpus) - 0.4,
        facts.ledger.is_server && leading.cause != Cause::Idle,
        facts.ledger.churns,
        // One rank cannot tell it from waiting for another.
        leading.cause == Cause::Communication,
        // A file does not show threads that queue for a CPU.
        is_file,
        facts.recording.elapsed_ns() < 4 * SHORTEST_RUN_NS,
        run.lost_samples > facts.recording.samples.len() as u64 / 4,
        run.limits.steal.is_some_and(|steal| steal > 0.1) && leading.detail != Some(Detail::Steal),
    ];
    match () {
        () if is_weak => Confidence::Low,
        () if doubts.contains(&true) => Confidence::Medium,
        () => Confidence::High,
    }
}
