//! Runs the binary in emulated machines with a PMU. `lab/lab test` prepares them and runs these.

mod diagnose;
mod guest;
mod intel;
mod library;
mod machine;
mod metrics;
mod ptrace;
mod record;
mod services;
mod stat;
mod whole_machine;
