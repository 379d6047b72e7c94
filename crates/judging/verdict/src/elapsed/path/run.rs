//! All that the walk along the critical path may draw on.

use stallscope_evidence::{BlockedCall, Recording};

use crate::Policy;
use crate::elapsed::lives::Life;
use crate::elapsed::moment::{Moment, Waited};
use crate::roles::Roles;
use crate::stalls::Stalls;

#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub recording: &'a Recording,
    pub stalls: &'a Stalls,
    pub roles: &'a Roles,
    pub moments: &'a [Moment],
    pub lives: &'a [Life],
    pub policy: &'a Policy,
}

impl<'a> Run<'a> {
    pub(super) fn call_of(self, waited: &Waited) -> Option<&'a BlockedCall> {
        Some(&self.recording.ties.calls[waited.call?.index()])
    }
}
