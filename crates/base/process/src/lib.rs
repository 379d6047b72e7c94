//! Internal to stallscope: starts, signals and waits for the measured program, without changing what it does.
#![allow(unsafe_code)]

pub mod child;
pub mod clock;
pub mod descriptors;
mod error;
pub mod helper;
pub mod hidden_output;
mod job;
mod proc_entries;
mod shell;
pub mod signals;
pub mod tree;

pub use child::Child;
pub use clock::local_time;
pub use descriptors::{DescriptorLimit, inherited_for_writing};
pub use error::Error;
pub use job::Job;
pub use proc_entries::numbered_entries;
pub use shell::shell_word;
pub use signals::{Patient, open_patiently};
