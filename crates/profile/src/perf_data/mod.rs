//! Saved recordings: a perf.data file that perf reads, with our evidence in a section that it skips.

mod read;
mod write;

pub use read::{ReadError, read};
pub use write::write;

pub const MAGIC: &[u8; 8] = b"PERFILE2";
const HEADER_BYTES: u64 = 104;

/// perf numbers its feature sections from 0 and simpleperf from 128; this is far from both.
const EVIDENCE_FEATURE: usize = 243;
const EVIDENCE_MAGIC: &[u8; 12] = b"stallscope\0\0";
const EVIDENCE_VERSION: u32 = 1;
