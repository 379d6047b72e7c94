//! Internal to stallscope: finds the variable behind an address, from DWARF and a running program's memory.
//!
//! `stack` recovers the registers of each frame, `evaluate` finds where its variables are, `search` follows them to
//! whatever holds the address, and `choice` picks among those. `docs/data.md` has the method and its limits.
#![forbid(unsafe_code)]

mod allocation;
mod blocks;
mod choice;
mod elimination;
mod entry;
mod evaluate;
mod look;
mod memory;
mod outer;
mod paged;
mod program;
mod scopes;
mod search;
mod sighting;
mod stack;
mod types;
mod uses;

pub use look::{Inspector, Look};
pub use program::Program;
pub use stack::Mapped;
