//! Saved recordings: a perf.data file that perf reads, with our evidence in a section that it skips.

mod read;
mod write;

pub use read::{ReadError, read, read_section};
pub use write::{section, write};

const EVIDENCE_MAGIC: &[u8; 12] = b"stallscope\0\0";
/// Version 1 has sentences where 2 has an `Obstacle` or a `Gap`. They are read as the `Worded` variants of those.
const EVIDENCE_VERSION: u32 = 2;
