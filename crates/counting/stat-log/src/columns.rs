//! The tables of `--metric-only` and `--topdown`: a header of names, and rows of values.

use crate::line::{Line, is_time};
use crate::number::plain;

const PLACEHOLDERS: [&str; 5] = ["", "-", "nan", "-nan", "nan%"];

/// The names, in lower case with underscores.
pub(crate) fn header(text: &str) -> Option<Vec<String>> {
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

/// None if it is no row of values. Its line is empty if the values cannot be matched with the names.
pub(crate) fn row(text: &str, names: &[String]) -> Option<Line> {
    let has_decimal_commas = !text.contains('.') && text.trim().contains([' ', ';', '\t']);
    let cells =
        match [';', '\t', ','].into_iter().find(|&it| text.trim().contains(it) && !(it == ',' && has_decimal_commas)) {
            Some(separator) => Vec::from_iter(text.split(separator).map(|cell| cell.trim().trim_matches('"'))),
            None => Vec::from_iter(text.split_whitespace()),
        };
    let time = cells.first().filter(|cell| is_time(cell)).and_then(|cell| plain(cell));
    let values = after_place(&cells[usize::from(time.is_some())..]);
    let share =
        |cell: &&str| if PLACEHOLDERS.contains(cell) { Some(None) } else { plain(cell).map(|it| Some(it / 100.0)) };
    let values = values.iter().map(share).collect::<Option<Vec<_>>>().filter(|all| all.iter().any(Option::is_some))?;
    // perf ends a row of CSV with a separator, and a spreadsheet adds empty cells.
    let fits = values.get(names.len()..).is_some_and(|beyond| beyond.iter().all(Option::is_none));
    let shares = names.iter().zip(values).filter_map(|(name, share)| Some((name.clone(), share.filter(|_| fits)?)));
    Some(Line { shares: shares.collect(), time, ..Line::default() })
}

/// A socket, die, core or node is followed by its number of CPUs.
fn after_place<'a, 'b>(cells: &'a [&'b str]) -> &'a [&'b str] {
    let is_place = |cell: &&&str| !PLACEHOLDERS.contains(cell) && plain(cell).is_none();
    let words = cells.iter().take_while(is_place).count();
    let is_group = |place: &&str| place.strip_prefix(['S', 'N']).is_some_and(|rest| rest.starts_with(char::is_numeric));
    let is_count = |cell: &&str| cell.parse::<u32>().is_ok();
    let has_count = words == 1 && cells.first().is_some_and(is_group) && cells.get(1).is_some_and(is_count);
    // A place ends in its number, and other words are the program's own.
    if words > 0 && !cells[words - 1].ends_with(char::is_numeric) {
        &[]
    } else {
        &cells[words + usize::from(has_count)..]
    }
}
