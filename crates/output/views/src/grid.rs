//! Rows under headings, for a terminal, a spreadsheet or a page.

use crate::data::cell;
use crate::lines::{DIM, clipped};
use crate::printable;

/// Of a column that others follow.
const WIDEST: usize = 56;

#[derive(Default)]
pub(crate) struct Grid {
    pub title: String,
    pub headings: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// Rows that were left out.
    pub hidden: usize,
}

#[derive(Clone)]
pub(crate) enum Cell {
    Text(String),
    /// A figure with its unit.
    Amount(String),
    Count(u64),
    Share(Option<f64>),
    Number(Option<f64>),
    /// In a column of figures.
    Blank,
}

impl Cell {
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }

    pub fn shown(&self) -> String {
        match *self {
            Self::Text(ref text) | Self::Amount(ref text) => printable(text),
            Self::Count(count) => digits(count),
            Self::Share(Some(share)) => format!("{:.1}%", 100.0 * share),
            Self::Number(Some(number)) if number.abs() >= 100.0 => format!("{number:.0}"),
            Self::Number(Some(number)) if number.abs() >= 10.0 => format!("{number:.1}"),
            Self::Number(Some(number)) => format!("{number:.2}"),
            Self::Share(None) | Self::Number(None) => "-".into(),
            Self::Blank => String::new(),
        }
    }

    fn exact(&self) -> String {
        match self {
            Self::Text(text) | Self::Amount(text) => cell(text),
            Self::Count(count) => count.to_string(),
            Self::Blank => String::new(),
            Self::Share(value) | Self::Number(value) => value.map(|value| value.to_string()).unwrap_or_default(),
        }
    }
}

impl<T: ToString> From<Option<T>> for Cell {
    fn from(text: Option<T>) -> Self {
        Self::Text(text.map(|text| text.to_string()).unwrap_or_default())
    }
}

impl Grid {
    /// Takes the rows that `is_shown` approves, each as headed cells.
    pub fn of<T>(
        title: &str,
        items: &[T],
        is_shown: impl Fn(usize, &T) -> bool,
        row: impl Fn(&T) -> Vec<(String, Cell)>,
    ) -> Self {
        let shown = items.iter().enumerate().filter(|(rank, item)| is_shown(*rank, item));
        let rows = Vec::from_iter(shown.map(|(_, item)| row(item).into_iter().map(|(_, cell)| cell).collect()));
        let headings = items.first().map(row).into_iter().flatten().map(|(heading, _)| heading).collect();
        Self { title: title.into(), headings, hidden: items.len() - rows.len(), rows }
    }

    /// Shows every item.
    pub fn whole<T, const N: usize>(items: &[T], row: impl Fn(&T) -> [(&'static str, Cell); N]) -> Self {
        Self::of("", items, |_, _| true, |item| row(item).map(|(heading, cell)| (heading.into(), cell)).into())
    }

    /// Nothing if it has no rows.
    pub fn plain(&self) -> String {
        if self.rows.is_empty() { String::new() } else { self.text(|_| String::new()) }
    }

    pub fn is_text(&self, column: usize) -> bool {
        self.rows.first().is_some_and(|row| row[column].is_text())
    }

    /// The headings, and then a line for each row.
    pub fn lines(&self) -> Vec<String> {
        let last = self.headings.len().saturating_sub(1);
        let fitted =
            |(column, cell): (usize, &Cell)| if column == last { cell.shown() } else { clipped(&cell.shown(), WIDEST) };
        let rows = self.rows.iter().map(|row| Vec::from_iter(row.iter().enumerate().map(fitted)));
        let all =
            Vec::from_iter([self.headings.iter().map(|heading| printable(heading)).collect()].into_iter().chain(rows));
        let width = |column: usize| all.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..self.headings.len()).map(width));
        let padded =
            |(column, text): (usize, &String)| match (self.is_text(column), widths[column].min(u16::MAX.into())) {
                (true, _) if column == last => format!("  {text}"),
                (true, width) => format!("  {text:<width$}"),
                (false, width) => format!("  {text:>width$}"),
            };
        all.iter()
            .map(|row| row.iter().enumerate().map(padded).collect::<String>().trim_end().to_owned() + "\n")
            .collect()
    }

    /// `below` gives what stands under a row.
    pub fn text(&self, below: impl Fn(usize) -> String) -> String {
        let lines = self.lines();
        let rows = lines[1..].iter().enumerate().map(|(index, line)| line.clone() + &below(index));
        let more = (self.hidden > 0).then(|| format!("{DIM}  … and {} more{DIM:#}\n", digits(self.hidden as u64)));
        format!("{DIM}{}{DIM:#}\n{}", lines[0].trim_end(), rows.chain(more).collect::<String>())
    }

    pub fn csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let rows = self.rows.iter().map(|row| row.iter().map(Cell::exact).collect());
        let headings = Vec::from_iter(self.headings.iter().map(|heading| cell(&heading.to_lowercase())));
        let mut all = [headings].into_iter().filter(|headings| !headings.is_empty()).chain(rows);
        all.try_for_each(|row| writer.write_record(row)).expect("rows of equal length can be written to memory");
        String::from_utf8_lossy(&writer.into_inner().expect("memory takes all")).into_owned()
    }
}

/// Leaves out the empty ones.
pub(crate) fn paragraphs(all: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(all.into_iter().filter(|text| !text.is_empty())).join("\n")
}

pub(crate) fn digits(count: u64) -> String {
    let mut text = crate::units::count(count as usize, "");
    text.truncate(text.find(' ').unwrap_or(text.len()));
    text
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
