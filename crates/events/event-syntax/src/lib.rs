//! Internal to stallscope: perf's event syntax, and what the kernel needs to open each event.
#![forbid(unsafe_code)]

mod error;
mod event;
mod generic;
mod modifiers;
mod named;
mod offcore;
mod ratios;
mod register;
mod resolve;
mod syntax;
mod terms;
mod tracepoints;

pub use error::{EventError, marked};
pub use event::{Absence, Encoding, Event, Origin, Pool, Role, Source};
pub use generic::Tool;
pub use modifiers::{Levels, Modifiers};
pub use ratios::{RatioKind, RatioRule, partners};
pub use register::{Decoded, Field};
pub use resolve::Resolver;
pub use tracepoints::{FindTracefs, TracefsGap};
