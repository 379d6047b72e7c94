//! Internal to stallscope: perf events and their ring buffers.
#![allow(unsafe_code)]

mod event;
pub mod exercise;
mod linux;
pub mod own;
mod ring;
mod seam;
mod shared;
mod trace_buffer;
mod tracefs;

pub use event::{Event, Timer};
pub use linux::Linux;
pub use ring::Ring;
pub use seam::{Counter, Kernel, Layout, Reading, Request, Sampling, Site};
pub use shared::SharedWords;
pub use trace_buffer::TraceBuffer;
pub use tracefs::find_tracefs;
