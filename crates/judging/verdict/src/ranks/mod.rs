//! Jobs of several ranks. Each rank is judged alone, and then they are held against each other.
//!
//! A rank polls while it waits, so its time inside MPI is never work. The part of it that every rank
//! has is communication; the rest is waiting for a slower rank.

mod account;
mod combine;
mod each;
mod findings;
mod split;

pub use account::{MpiCall, RankAccount, RankFinding, Ranks};
pub use combine::diagnose_ranks;
pub(crate) use each::diagnose_each;
