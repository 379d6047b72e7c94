//! Internal to stallscope: what its tests and benchmarks share. Failures here panic.
#![forbid(unsafe_code)]

mod made_up;
mod programs;
mod roots;
mod timing;

pub use made_up::{MadeUp, MadeUpSample};
pub use programs::{Case, TUNED, build, build_workloads, cases, in_project, is_installed, start_service};
pub use roots::{FakeRoot, in_corpus};
pub use timing::{median, seconds_of, undisturbed};
