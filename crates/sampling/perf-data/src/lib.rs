//! Internal to stallscope: the kernel's records, and the perf.data container that holds them.
#![forbid(unsafe_code)]

mod attr;
pub mod encode;
mod error;
mod events;
mod features;
mod fields;
mod header;
mod names;
mod paths;
mod record;
mod sample;
pub mod spe;
mod stream;
mod writer;

pub use attr::Attr;
pub use error::Error;
pub use events::{Event, Events};
pub use features::{BuildId, Features, feature};
pub use header::{HEADER_BYTES, Header, MAGIC};
pub use paths::{bytes_of_path, text_of_path};
pub use record::{Body, Map, Mode, Raw, Record, kind, misc, records};
pub use sample::{Branch, Registers, Sample, Words, context};
pub use stallscope_perf_abi::{branch_bit, flag, read_bit, sample_bit};
pub use stream::{Damage, Stream};
pub use writer::{Described, Writer};
