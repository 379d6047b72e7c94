//! Internal to stallscope: the shared memory through which a program's regions reach `stat` and `diagnose`.
//!
//! The tool makes it and says what to count. Each thread claims a lane and adds to its own sums there,
//! so nobody waits for anybody, and a program that is killed loses only its open regions.
#![forbid(unsafe_code)]

mod layout;
mod listener;
mod marker;

pub use layout::{DEEPEST, MOST_IN_A_LANE, VARIABLE};
pub use listener::{Heard, Listener, RegionTotals};
pub use marker::{Channel, Marker, Ticket};
