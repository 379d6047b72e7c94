//! Internal to stallscope: results as text, JSON, CSV, HTML and exports.
#![forbid(unsafe_code)]

pub mod catalog;
pub mod comparison;
mod data;
pub mod doctor;
pub mod events;
mod grid;
pub mod machine;
pub mod page;
mod parts;
pub mod profile;
pub mod query;
pub mod scaling;
pub mod stat;
mod text;

pub use data::{csv, json, ranks_of_report};
pub use text::{notes, text, verdict};

const WIDTH: usize = 100;

/// Names come from the program being measured, and must not steer the reader's terminal.
pub fn printable(text: &str) -> String {
    let steers = |character: char| {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(steers, "\u{fffd}")
}

/// What stands in backticks stays on one line, so that it can be pasted.
fn wrapped(text: &str, first: &str, later: &str) -> String {
    const GLUE: &str = "\u{a0}";
    let is_quoted = [false, true].into_iter().cycle();
    let text = printable(text);
    let parts = text.split('`').zip(is_quoted).map(|(part, quoted)| part.replace(' ', if quoted { GLUE } else { " " }));
    let text = parts.collect::<Vec<_>>().join("`");
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(later);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
    if text.is_empty() { String::new() } else { textwrap::fill(&text, options).replace(GLUE, " ") + "\n" }
}
