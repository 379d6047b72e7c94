//! What can be measured on a machine, and why the rest cannot.

use serde::Serialize;

use crate::Reason;

#[derive(Clone, Debug, Serialize)]
pub struct Checkup {
    pub cpu: Option<String>,
    pub kernel: String,
    pub is_virtual: bool,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    /// What the trial showed, or the cause of the gap.
    pub finding: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Works,
    Limited,
    Missing,
}

impl Check {
    pub fn new(name: &'static str, status: Status, finding: impl Into<String>) -> Self {
        Self { name, status, finding: finding.into(), fix: None }
    }

    pub fn missing(name: &'static str, reason: &Reason) -> Self {
        Self { fix: reason.fix(), ..Self::new(name, Status::Missing, reason.cause()) }
    }

    pub fn fixed_by(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
