//! Judges evidence that was recorded or modelled, exactly and without running anything.

mod modelled;
mod replay;
mod waits;
