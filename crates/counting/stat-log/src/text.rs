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

/// The names over the columns of `--metric-only` and `--topdown`, in lower case with underscores.
pub(crate) fn metric_header(text: &str) -> Option<Vec<String>> {
    let cells = text.split([',', ';', '\t', '%', '#']).flat_map(|cell| cell.split("  ")).map(str::trim);
    let names = cells
        .filter(|cell| !["", "time", "cpu", "cpus", "core", "socket", "die", "node"].contains(&&*cell.to_lowercase()));
    let names = Vec::from_iter(names.map(|name| name.to_lowercase().replace(' ', "_")));
    let is_name = |name: &String| {
        name.starts_with(char::is_alphabetic) && name.chars().all(|one| one.is_alphanumeric() || one == '_')
    };
    (names.iter().all(is_name)
        && names.iter().filter(|name| name.contains("bound") || name.ends_with("retiring")).count() >= 2)
        .then_some(names)
}

/// The values stand last, after the time and the place.
pub(crate) fn metric_row(text: &str, names: &[String]) -> Option<Line> {
    let has_decimal_commas = !text.contains('.') && text.contains([' ', ';']);
    let cells = text.split(|one: char| one.is_whitespace() || one == ';' || one == ',' && !has_decimal_commas);
    let cells = Vec::from_iter(cells.filter(|cell| !cell.is_empty()));
    let values =
        cells[cells.len().checked_sub(names.len())?..].iter().map(|cell| plain(cell).map(|percent| percent / 100.0));
    let shares = names.iter().cloned().zip(values.collect::<Option<Vec<f64>>>()?).collect();
    Some(Line {
        shares,
        time: cells.first().filter(|cell| is_time(cell)).and_then(|cell| plain(cell)),
        ..Line::default()
    })
}
