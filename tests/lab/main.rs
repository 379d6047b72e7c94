//! Runs the arm64 binary in an emulated machine with a PMU. `lab/lab test` prepares it and runs these.

mod diagnose;
mod guest;
mod library;
mod machine;
mod metrics;
mod ptrace;
mod record;
mod services;
mod stat;
mod whole_machine;
