//! Internal to stallscope: results as text, JSON and CSV.
#![forbid(unsafe_code)]

mod data;
mod text;

pub use data::{csv, json};
pub use text::{text, verdict};

/// Names come from the program being measured, and must not steer the reader's terminal.
pub fn printable(text: &str) -> String {
    let steers = |character: char| {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(steers, "\u{fffd}")
}
