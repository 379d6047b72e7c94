//! Internal to stallscope: perf events and their ring buffers.
#![allow(unsafe_code)]

mod event;
mod ring;

pub use event::{Event, Timer};
pub use ring::Ring;
