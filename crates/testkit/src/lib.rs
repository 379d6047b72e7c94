//! Internal to stallscope: what its tests and benchmarks share. Failures here panic.
#![forbid(unsafe_code)]

mod cases;
mod made_up;
mod programs;
mod roots;
mod timing;

pub use cases::{Case, TABLES, cases};
pub use made_up::{MadeUp, MadeUpSample};
pub use programs::{TUNED, build, in_project, is_installed};
pub use roots::{FakeRoot, in_corpus};
pub use timing::{median, seconds_of, undisturbed};
