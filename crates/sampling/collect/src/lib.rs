//! Internal to stallscope: runs or attaches to a program and gathers evidence about it.
#![allow(unsafe_code)]

mod access;
mod budget;
mod off_cpu;
mod options;
mod os;
mod own_work;
mod perf;
mod precise;
mod ptrace;
mod ranks;
pub mod record;
mod regions;
pub mod rerun;
mod sampler;
mod scripts;
mod session;
pub mod skid_record;
mod subject;
mod survey;
mod tasks;
mod timed;
mod watch;

pub use options::{Options, SourceChoice, Target};
pub use own_work::{Taken, sample_own_work};
pub use precise::precise_samplers;
pub use ranks::own_rank;
pub use session::Progress;
pub use survey::{Monitor, glimpse, survey};
pub use watch::{Watched, watch};
