//! Judges evidence that was recorded or modelled, exactly and without running anything.

mod doubts;
mod modelled;
mod replay;
mod tables;
mod waits;
