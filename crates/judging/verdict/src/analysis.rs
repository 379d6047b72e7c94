//! The steps from one recording to its verdict, in their order.

use std::rc::Rc;

use stallscope_evidence::{DataAccess, Recording};

use crate::answer::{self, Grounds};
use crate::counters::{self, Agreement};
use crate::elapsed::{self, Ledger};
use crate::points::Points;
use crate::roles::Roles;
use crate::stalls::{self, Stalls};
use crate::{Cause, Diagnosis, Doubt, Policy, confidence, placement};

pub(crate) struct Analysis<'a> {
    pub policy: &'a Policy,
    /// Decoding the code takes the longest, and no policy has a say in it.
    pub points: Rc<Points<'a>>,
    pub roles: Roles,
    pub stalls: Stalls,
}

impl<'a> Analysis<'a> {
    pub fn of(recording: &'a Recording, policy: &'a Policy) -> Self {
        Self::of_points(Points::read(recording).into(), policy)
    }

    fn of_points(points: Rc<Points<'a>>, policy: &'a Policy) -> Self {
        let roles = Roles::of(points.recording, policy);
        Self { stalls: stalls::judge(&points, &roles, policy), policy, points, roles }
    }

    /// Returns the diagnosis that the same evidence gives under another policy, without trials.
    pub fn judge_under(&self, policy: &Policy) -> Diagnosis {
        self.under(policy).judge().1
    }

    fn under<'b>(&'b self, policy: &'b Policy) -> Analysis<'b> {
        Analysis::of_points(Rc::clone(&self.points), policy)
    }

    pub fn judge_with_trials(&self) -> (Ledger, Diagnosis) {
        let (ledger, mut diagnosis) = self.judge();
        diagnosis.verdict.put_to_trial(|usual| {
            let judge = |policy: &Policy| self.under(policy).weigh(answer::cause).1;
            self.halve(usual).or_else(|| confidence::under_other_policies(usual, self.policy, judge))
        });
        (ledger, diagnosis)
    }

    fn halve(&self, usual: Cause) -> Option<Doubt> {
        let whole = self.points.recording;
        let mut part = Some(whole).filter(|it| !it.samples.is_empty())?.clone();
        confidence::on_each_half(usual, |half| {
            part.samples = whole.samples.iter().filter(|sample| half.has_time(sample.time_ns)).cloned().collect();
            // The timeline stays whole, so each access that is left stands for twice as many.
            let accesses = whole.hardware.accesses.iter().filter(|it| half.has_time(it.time_ns));
            part.hardware.accesses = accesses
                .map(|it| DataAccess { period: it.period.map(|period| period.saturating_mul(2)), ..*it })
                .collect();
            part.hardware.accesses_seen = whole.hardware.accesses_seen / 2;
            Some(Analysis::of(&part, self.policy).weigh(answer::cause).1)
        })
    }

    /// Its confidence may be too high, since the verdict is not put to trial.
    pub fn judge(&self) -> (Ledger, Diagnosis) {
        self.weigh(answer::write)
    }

    fn weigh<T>(&self, answer: fn(Grounds) -> T) -> (Ledger, T) {
        let (Self { policy, stalls, roles, .. }, recording) = (self, self.points.recording);
        let mut ledger = elapsed::divide(recording, stalls, roles, policy);
        let counted = recording.run.counters.as_ref();
        let agreement = counted.map_or(Agreement::Unknown, |it| counters::reconcile(it, stalls, &mut ledger, policy));
        placement::blame_remote_memory(recording, &mut ledger, policy);
        let answered =
            answer(Grounds { recording, policy, points: &self.points, stalls, roles, ledger: &ledger, agreement });
        (ledger, answered)
    }
}
