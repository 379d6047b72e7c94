//! Internal to stallscope: sample records, unwinding, symbols and perf.data.
#![forbid(unsafe_code)]

mod binary;
mod build_ids;
mod file;
mod hardware;
mod held_file;
mod library;
mod parallel;
pub mod perf_data;
mod recorder;
pub mod registers;
mod scripts;
mod symbols;
mod target;
mod unwind;

pub use binary::{exports_of, linked_among};
pub use file::{Circumstances, Detail, SampleFile};
pub use hardware::level_of;
pub use library::{Audience, Debuginfod, Keeper, Library, Search, kernel};
pub use recorder::{RawSample, Recorder, SAMPLING_WINDOW_NS};
pub use scripts::SavedScripts;
pub use symbols::GoTable;
pub use symbols::lists::{read_kallsyms, read_perf_map};
pub use target::{Memory, is_alive, read_memory};
pub use unwind::{StackCopy, UnwindStart};
