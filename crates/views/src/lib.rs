//! Internal to stallscope: results as text, JSON and CSV.
#![forbid(unsafe_code)]

mod data;
pub mod doctor;
pub mod stat;
mod text;

pub use data::{csv, json};
pub use text::{text, verdict};

const WIDTH: usize = 100;

/// Names come from the program being measured, and must not steer the reader's terminal.
pub fn printable(text: &str) -> String {
    let steers = |character: char| {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(steers, "\u{fffd}")
}

fn wrapped(text: &str, first: &str, later: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(later);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
    if text.is_empty() { String::new() } else { textwrap::fill(&printable(text), options) + "\n" }
}
