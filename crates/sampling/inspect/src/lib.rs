//! Internal to stallscope: reads the frames of CPython, HotSpot and Go from another process's memory.
//!
//! Nothing is written to the process, and it is never stopped. Its memory may change under us, or be laid out in another way,
//! so each structure is checked against the others, and one that does not fit gives no name at all.
#![forbid(unsafe_code)]

pub mod go;
pub mod hotspot;
mod memory;
pub mod python;

pub use memory::{Peek, Remote, own_id};
