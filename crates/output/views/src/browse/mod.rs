//! What the screens of `report --tui` and `top` say, and where each line leads.

pub mod code;
pub mod functions;
pub mod processes;
mod screen;
pub mod verdict;

pub use screen::{Line, Link, Screen, Tone};
