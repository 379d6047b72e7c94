//! Takes off what a terminal, a mail, a job runner or a system log puts into each line.

use std::borrow::Cow;
use std::collections::HashMap;

/// perf's longest are the lists of events that people paste with them.
const LONGEST_LINE: usize = 64 << 10;
/// A system log has a date of three words, a host and a program.
const MOST_WORDS: usize = 7;
const LINES_LOOKED_AT: usize = 1000;
const COMMENT_MARKS: [&str; 8] = ["#", "##", "//", "///", "*", "--", ";", "%"];

/// The lines that have anything, each with its number. Those of several ranks or containers come one source after another.
/// A label such as `3:` or `web-1 |` is taken off where it stands before one of the tool's `anchors`, or before most lines.
pub(crate) fn lines<'a>(whole: &'a str, anchors: &[&str]) -> Box<dyn Iterator<Item = (usize, Cow<'a, str>)> + 'a> {
    let all = (1..).zip(whole.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')));
    let all = all.filter(|(_, line)| !line.trim().is_empty() && line.len() <= LONGEST_LINE).map(|(number, line)| {
        let plain = if line.contains('\u{1b}') { Cow::Owned(without_colours(line)) } else { Cow::Borrowed(line) };
        (number, plain)
    });
    let first = Vec::from_iter(all.clone().take(LINES_LOOKED_AT).map(|(_, line)| line));
    let mut shapes = HashMap::<String, usize>::new();
    for (label, rest) in first.iter().filter_map(|line| split_label(line, anchors)) {
        let is_anchored = anchors.iter().any(|anchor| rest.trim_start().starts_with(anchor));
        *shapes.entry(shape(label)).or_default() += if is_anchored { first.len() } else { 1 };
    }
    let Some((usual, _)) =
        shapes.into_iter().max_by_key(|(_, lines)| *lines).filter(|(_, lines)| 2 * lines > first.len())
    else {
        return Box::new(all.map(|(number, line)| (number, part_of(line, without_prefixes))));
    };
    let mut sources = HashMap::new();
    let mut labelled = Vec::from_iter(all.map(|(number, line)| {
        let label =
            split_label(&line, anchors).filter(|(label, _)| shape(label) == usual).map_or("", |(label, _)| label);
        let source = label.split_whitespace().rfind(|word| *word != "|").unwrap_or_default().to_owned();
        let (known, length) = (sources.len(), label.len());
        (*sources.entry(source).or_insert(known), number, part_of(line, |line| without_prefixes(&line[length..])))
    }));
    labelled.sort_by_key(|(source, ..)| *source);
    Box::new(labelled.into_iter().map(|(_, number, line)| (number, line)).filter(|(_, line)| !line.trim().is_empty()))
}

fn part_of<'a>(line: Cow<'a, str>, part: impl Fn(&str) -> &str) -> Cow<'a, str> {
    match line {
        Cow::Borrowed(line) => part(line).into(),
        Cow::Owned(line) => part(&line).to_owned().into(),
    }
}

/// A label is a comment mark, or a few words of which the last ends in a colon or a bar.
fn split_label<'a>(line: &'a str, anchors: &[&str]) -> Option<(&'a str, &'a str)> {
    if line.trim_start().starts_with('{') {
        return None;
    }
    // mpirun leaves no space after its tag.
    let tag = line.find(">:").filter(|_| line.starts_with('[')).map(|at| at + 2);
    let mut words = line.split_inclusive(char::is_whitespace).scan(0, |end, word| {
        *end += word.len();
        Some((word.trim_end(), *end - (word.len() - word.trim_end().len())))
    });
    let mut words = words.by_ref().filter(|(word, _)| !word.is_empty()).take(MOST_WORDS).enumerate();
    let ends = |(place, (word, _)): &(usize, (&str, usize))| {
        // A word with more of them is a row that has them for separators.
        let ends_in = |sign: char| word.ends_with(sign) && word.matches(sign).count() <= 2;
        ends_in(':') || ends_in('|') || *place == 0 && COMMENT_MARKS.contains(word)
    };
    let (label, rest) = line.split_at(tag.or_else(|| words.find(ends).map(|(_, (_, end))| end))?);
    (!anchors.iter().any(|anchor| label.contains(anchor))).then_some((label, rest))
}

/// Labels of one kind have as many words and the same last sign, whatever their names and numbers.
fn shape(label: &str) -> String {
    let starts_with_digit = label.trim_start().starts_with(char::is_numeric);
    format!("{} {starts_with_digit} {}", label.split_whitespace().count(), label.chars().last().unwrap_or_default())
}

fn without_colours(text: &str) -> String {
    let mut parts = text.split("\u{1b}[");
    let first = parts.next().unwrap_or_default();
    [first].into_iter().chain(parts.map(|part| part.split_once('m').map_or(part, |(_, rest)| rest))).collect()
}

/// Those of a quoted mail, a CI log or a job of several ranks: `> `, `2025-01-31T10:00:00Z `, `[node1] `.
fn without_prefixes(mut text: &str) -> &str {
    let is_stamp = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_digit())
            && (word.matches(':').count() == 2 || word.matches('-').count() == 2)
    };
    let is_prefix = |word: &str| {
        word.starts_with('[') && word.contains(']') && !word.contains('%')
            || is_stamp(word)
                && word.chars().all(|character| character.is_ascii_digit() || "-+:.TZ".contains(character))
    };
    loop {
        text = text.trim_start_matches('>');
        match text.trim_start_matches(' ').split_once(' ').or(Some((text, ""))) {
            Some((word, rest)) if is_prefix(word) || word.starts_with('>') => text = rest,
            _ => return text,
        }
    }
}
