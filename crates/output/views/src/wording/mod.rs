//! The words for the values of a verdict.

pub(crate) mod advice;
pub(crate) mod causes;
pub(crate) mod changes;
pub(crate) mod clues;
pub(crate) mod counters;
pub(crate) mod data;
pub(crate) mod doubts;
pub(crate) mod facts;
pub(crate) mod memory;
pub(crate) mod method;
pub(crate) mod notes;
pub(crate) mod places;
pub(crate) mod withheld;

pub use notes::{describe_ending, describe_ranks_error, steal_note};
