//! How the tracer takes hold of a process.

use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// The process is our fork, and has yet to become the command. Samples begin after the delay.
    BeforeExec { delay: Duration },
    /// The program is already running, and the user accepts that attaching may break a call.
    AtRisk,
}
