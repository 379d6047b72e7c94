//! Internal to stallscope: what is known of each language runtime and system library, as one record each.
//!
//! Only the interfaces of libraries are matched, never a program's own names.
#![forbid(unsafe_code)]

mod advice;
mod compilers;
pub mod containers;
mod known;
mod naming;
mod runtime;
pub mod settings;

pub use advice::{Advice, When};
pub use compilers::{Build, Compiler, VectorFlags};
pub use known::{C, CPYTHON, GO, HOTSPOT, RUNTIMES, language_of, runtime_of, task_register};
pub use naming::Naming;
pub use runtime::{Kind, Runtime, bare, is_among};
