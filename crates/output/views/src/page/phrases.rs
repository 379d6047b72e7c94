//! Fits names and sentences to the page.

use crate::lines::clipped;
use crate::printable;

/// Of any name or line of text.
pub(super) const LONGEST: usize = 200;

pub(super) fn shown(text: impl ToString) -> String {
    clipped(&printable(&text.to_string()), LONGEST)
}

/// The title before the colon, and the sentence after it.
pub(super) fn halves(summary: &str) -> (&str, String) {
    let (title, rest) = summary.split_once(": ").unwrap_or((summary, ""));
    (title, capitalized(rest))
}

pub(super) fn capitalized(text: &str) -> String {
    String::from_iter(text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)))
}
