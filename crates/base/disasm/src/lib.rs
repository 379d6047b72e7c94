//! Internal to stallscope: machine code, its loops, and the data addresses that registers imply.
//!
//! Both decoders are built on every host, since a recording may come from the other architecture.
#![forbid(unsafe_code)]

mod addresses;
mod arm64;
mod cycle;
mod epilogue;
mod function;
mod homes;
mod instruction;
mod quality;
mod spin;
mod text;
mod timing;
mod x86_64;

pub use addresses::Snapshot;
pub use cycle::{Cycle, Motion};
pub use epilogue::{FrameLayout, layout_at};
pub use function::Function;
pub use homes::Home;
pub use instruction::{Access, Atomic, Flow, Instruction, Kind};
pub use quality::Vectors;
pub use spin::Spin;
pub use text::{Written, disassemble};
pub use timing::Timing;
