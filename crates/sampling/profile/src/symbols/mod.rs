//! Names the frames of a recording: functions, inlined calls and source lines.

pub(crate) mod allocator;
pub(crate) mod debug_file;
mod go;
pub(crate) mod lists;
mod namer;
mod names;
mod outlined;
pub(crate) mod perf_map;
mod stubs;
mod table;
mod wanted;

pub use go::GoTable;
pub(crate) use namer::{Namer, Texts};
pub(crate) use outlined::name_anonymous_regions;
pub(crate) use table::SymbolTable;
pub(crate) use wanted::Wanted;
