//! The parts that every section of the report is made of.

use crate::grid::Grid;
use crate::lines::BOLD;
use crate::units::bytes;

pub(super) fn section(title: &str, grid: Grid) -> String {
    if grid.rows.is_empty() { String::new() } else { format!("{BOLD}{title}{BOLD:#}\n{}", grid.plain()) }
}

pub(super) fn joined(parts: impl IntoIterator<Item = Option<String>>, between: &str) -> String {
    Vec::from_iter(parts.into_iter().flatten()).join(between)
}

/// With a decimal where sizes that differ would look alike.
pub(super) fn size(amount: u64) -> String {
    match bytes(amount) {
        _ if amount > 1 << 20 && amount < 1 << 30 && !amount.is_multiple_of(1 << 20) => {
            format!("{} MB", (amount as f64 / f64::from(1 << 20) * 100.0).round() / 100.0)
        }
        usual => usual,
    }
}
