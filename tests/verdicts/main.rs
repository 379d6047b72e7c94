//! Judges evidence that was recorded or modelled, exactly and without running anything.

mod advice;
mod doubts;
mod modelled;
mod path;
mod precise;
mod replay;
mod survey;
mod tables;
mod waits;
