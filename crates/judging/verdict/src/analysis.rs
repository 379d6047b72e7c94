//! The steps from one recording to its verdict, in their order.

use stallscope_evidence::Recording;

use crate::answer::{self, Grounds};
use crate::counters::{self, Agreement};
use crate::elapsed::{self, Ledger};
use crate::points::Points;
use crate::roles::Roles;
use crate::stalls::{self, Stalls};
use crate::{Diagnosis, Policy, placement};

pub(crate) struct Analysis<'a> {
    pub policy: &'a Policy,
    pub points: Points<'a>,
    pub roles: Roles,
    pub stalls: Stalls,
}

impl<'a> Analysis<'a> {
    pub fn of(recording: &'a Recording, policy: &'a Policy) -> Self {
        let (points, roles) = (Points::read(recording), Roles::of(recording, policy));
        Self { stalls: stalls::judge(&points, &roles, policy), policy, points, roles }
    }

    pub fn judge(&self) -> (Ledger, Diagnosis) {
        let (Self { policy, stalls, roles, .. }, recording) = (self, self.points.recording);
        let mut ledger = elapsed::divide(recording, stalls, roles, policy);
        let counted = recording.run.counters.as_ref();
        let agreement = counted.map_or(Agreement::Unknown, |it| counters::reconcile(it, stalls, &mut ledger, policy));
        placement::blame_remote_memory(recording, &mut ledger, policy);
        let diagnosis = answer::write(Grounds { recording, policy, stalls, ledger: &ledger, agreement });
        (ledger, diagnosis)
    }
}
