//! The tables of `--metric-only` and `--topdown`: a header of names, and rows of values.

use crate::line::{Line, is_time};
use crate::number::plain;

const PLACEHOLDERS: [&str; 5] = ["", "-", "nan", "-nan", "nan%"];
const PLACES: [&str; 8] = ["", "time", "cpu", "cpus", "core", "socket", "die", "node"];
const SEPARATORS: [char; 3] = [';', '\t', ','];

pub(crate) struct Header {
    /// In lower case, with underscores.
    names: Vec<String>,
    /// How many columns stand before the first name.
    places: usize,
    has_time: bool,
}

impl Header {
    pub fn of(text: &str) -> Option<Self> {
        let text = text.to_lowercase().replace('"', "");
        let is_place = |cell: &&str| PLACES.contains(&cell.trim_matches([' ', '#']));
        let cells = text.split([',', ';', '\t', '%', '#']).flat_map(|cell| cell.split("  ")).map(str::trim);
        let names = Vec::from_iter(cells.clone().filter(|cell| !is_place(cell)).map(|name| name.replace(' ', "_")));
        let is_name = |name: &String| {
            name.starts_with(char::is_alphabetic) && name.chars().all(|one| one.is_alphanumeric() || one == '_')
        };
        let shares = names.iter().filter(|name| is_share(name)).count();
        (names.iter().all(is_name) && shares >= 2).then_some(())?;
        let places = match text.trim().contains(SEPARATORS) {
            true => Vec::from_iter(text.split(SEPARATORS).take_while(is_place)),
            false => Vec::from_iter(cells.filter(|cell| !cell.is_empty()).take_while(is_place)),
        };
        Some(Self { names, places: places.len(), has_time: places.first().is_some_and(|it| it.contains("time")) })
    }
}

fn is_share(name: &str) -> bool {
    name.contains("bound") || name.ends_with("retiring")
}

/// None if it is no row of values. Its line is empty if the values cannot be matched with the names.
pub(crate) fn row(text: &str, Header { names, places, has_time }: &Header) -> Option<Line> {
    let has_decimal_commas = !text.contains('.') && text.trim().contains([' ', ';', '\t']);
    let cells = match SEPARATORS.into_iter().find(|&it| text.trim().contains(it) && !(it == ',' && has_decimal_commas))
    {
        Some(separator) => Vec::from_iter(text.split(separator).map(|cell| cell.trim().trim_matches('"'))),
        None => Vec::from_iter(text.split_whitespace()),
    };
    // An older perf names no columns for the time and the place, and a row of totals has none.
    let named = cells.get(*places..).filter(|values| values.len() >= names.len());
    let time = cells.first().filter(|cell| is_time(cell) || *has_time && named.is_some()).and_then(|cell| plain(cell));
    let values = after_place(&cells[usize::from(time.is_some())..]);
    let values = named.filter(|named| named.len() < values.len()).unwrap_or(values);
    let share =
        |cell: &&str| if PLACEHOLDERS.contains(cell) { Some(None) } else { plain(cell).map(|it| Some(it / 100.0)) };
    // A user may have added a column of words.
    let is_remark = |place: usize| place + 1 == names.len() && !is_share(&names[place]);
    let read = values.iter().enumerate().filter_map(|(place, cell)| share(cell).or(is_remark(place).then_some(None)));
    let read = Vec::from_iter(read);
    let is_damaged = read.len() + 1 == values.len() && read.iter().flatten().count() >= 2;
    if is_damaged && text.trim().contains(SEPARATORS) && !text.contains("# ") {
        return Some(Line::default());
    }
    let values = Some(read).filter(|all| all.len() == values.len() && all.iter().any(Option::is_some))?;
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
