//! Makes text safe for a terminal, and wraps it.

use anstyle::Style;
use stallscope_evidence::without_type_arguments;

pub(crate) const WIDTH: usize = 100;

/// Keeps both ends, since templates and paths differ at either.
pub(crate) fn clipped(text: &str, most: usize) -> String {
    match text.chars().count() {
        length if length <= most => text.into(),
        length => String::from_iter(
            text.chars().take(most / 2).chain(['…']).chain(text.chars().skip(length + 1 + most / 2 - most)),
        ),
    }
}

/// The arguments of a template can fill several lines, and push the function's own name out of sight.
pub(crate) fn function_name(name: &str) -> String {
    const LONGEST_WHOLE: usize = 60;
    if name.len() > LONGEST_WHOLE { clipped(&without_type_arguments(name), 2 * LONGEST_WHOLE) } else { name.into() }
}

/// Names come from the program being measured, and must not steer the reader's terminal.
pub fn printable(text: &str) -> String {
    let steers = |character: char| {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(steers, "\u{fffd}")
}

/// What stands in backticks stays on one line, so that it can be pasted.
pub(crate) fn wrapped(text: &str, first: &str, later: &str) -> String {
    const GLUE: &str = "\u{a0}";
    let is_quoted = [false, true].into_iter().cycle();
    let text = printable(text);
    let parts = text.split('`').zip(is_quoted).map(|(part, quoted)| part.replace(' ', if quoted { GLUE } else { " " }));
    let text = parts.collect::<Vec<_>>().join("`");
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(later);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
    if text.is_empty() { String::new() } else { textwrap::fill(&text, options).replace(GLUE, " ") + "\n" }
}

pub(crate) const BOLD: Style = Style::new().bold();

pub(crate) const DIM: Style = Style::new().dimmed();

pub(crate) fn bold(sentence: &str) -> String {
    format!("{BOLD}{}{BOLD:#}\n", wrapped(sentence, "", "").replace('\u{a0}', " ").trim_end())
}

pub fn notes(notes: &[String]) -> String {
    notes.iter().map(|note| wrapped(note, "  Note: ", "        ")).collect()
}
