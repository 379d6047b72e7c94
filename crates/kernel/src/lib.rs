//! Internal to stallscope: perf events and their ring buffers.
#![allow(unsafe_code)]

mod event;
pub mod exercise;
mod linux;
mod ring;
mod seam;
mod tracefs;

pub use event::{Event, Timer};
pub use linux::Linux;
pub use ring::Ring;
pub use seam::{Counter, Kernel, Layout, Reading, Request, Sampling, Site};
pub use tracefs::find_tracefs;
