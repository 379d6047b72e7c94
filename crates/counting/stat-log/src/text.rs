//! perf's text: `[time] [place [cpus]] value [unit] event [cgroup] [# metric] [(coverage)]`.

use crate::line::{Count, Line, is_time, is_unit, is_value, share};
use crate::number::{looks_like_number, plain};

/// Splits at white space, but not within a placeholder, or between the groups of a number's digits.
fn words(text: &str) -> Vec<&str> {
    let (mut words, mut start) = (Vec::new(), None);
    for (at, character) in text.char_indices().chain([(text.len(), '\t')]) {
        let joins = |word: &str| {
            let after = &text[at + character.len_utf8()..];
            let digits = after.find(|next: char| !next.is_ascii_digit()).unwrap_or(after.len());
            let is_group =
                digits == 3 && word.len() - word.rfind(|one: char| !one.is_ascii_digit()).map_or(0, |at| at + 1) <= 5;
            word == "<not" || is_group && looks_like_number(word) && !word.contains(['.', ','])
        };
        match start {
            None if !character.is_whitespace() => start = Some(at),
            Some(first) if character.is_whitespace() && (character == '\t' || !joins(&text[first..at])) => {
                words.push(&text[first..at]);
                start = None;
            }
            _ => {}
        }
    }
    words
}

fn coverage(text: &str) -> Option<f64> {
    let (_, last) = text.trim_end().strip_suffix([')', ']'])?.rsplit_once(['(', '['])?;
    last.strip_suffix('%').filter(|number| !number.contains("+-")).and_then(plain)
}

pub(crate) fn parse(text: &str, mark: Option<char>) -> Result<Line, String> {
    let (counted, comment) = text.split_once('#').unwrap_or((text, ""));
    let (words, mut line) = (words(counted), Line::default());
    let printed = |text: &str| {
        let (value, rest) = text.split_once('%').or_else(|| text.split_once(" percent of"))?;
        share(value.split_whitespace().last()?, &format!("%{rest}"))
    };
    line.shares.extend(
        printed(comment).or_else(|| printed(counted).filter(|_| !counted.contains("%)") || counted.contains("% "))),
    );
    let mut rest = &words[..];
    if let [time, second, _, ..] = rest
        && is_time(time)
        && *second != "seconds"
    {
        (line.time, rest) = (plain(time), &rest[1..]);
    }
    // A thread's name can have spaces, so a place is all up to the last of the first run of values.
    let first = rest.iter().position(|word| is_value(word)).unwrap_or(rest.len());
    let value = first + rest[first..].iter().take_while(|word| is_value(word)).count().saturating_sub(1);
    let is_place =
        |word: &&str| word.ends_with(|last: char| last.is_ascii_digit()) && word.contains(char::is_alphabetic);
    if first > 0 && !rest[..first].last().is_some_and(is_place) {
        return Ok(line);
    }
    let (unit, after) = match rest.get(value + 1..).unwrap_or_default() {
        [unit, after @ ..] if is_unit(unit) => (*unit, after),
        // Before version 4.20, the unit followed the name.
        after @ [_, "(msec)", ..] => ("msec", after),
        after => ("", after),
    };
    if let [event, others @ ..] = after
        && event.starts_with(char::is_alphabetic)
        && others.iter().take_while(|word| !word.starts_with(['(', '['])).count() <= 1
    {
        line.count = Some(Count::new(event, rest[value], unit, coverage(text), mark)?);
        let cgroup = others.first().filter(|word| !word.starts_with('(') && !word.ends_with("%]"));
        line.place = Vec::from_iter(rest[..value].iter().chain(cgroup).copied()).join(" ");
    }
    Ok(line)
}
