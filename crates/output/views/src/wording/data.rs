//! The program's variables, as their user writes them.

use stallscope_verdict::{DataShare, Named};

use crate::lines::clipped;
use crate::units::{bytes, percent};

const LONGEST_TYPE: usize = 48;
const MOST_LISTED: usize = 4;

pub(crate) fn whole(variable: &Named) -> String {
    format!("`{}`", variable.name)
}

pub(crate) fn with_field(variable: &Named) -> String {
    let Some((field, _)) = &variable.field else { return whole(variable) };
    let between = match (variable.element.is_by_columns, variable.is_array) {
        (false, false) => ".",
        (false, true) => "[].",
        (true, false) => "%",
        (true, true) => "(:)%",
    };
    format!("`{}{between}{field}`", variable.name)
}

pub(crate) fn listed(names: impl IntoIterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

/// Returns a line for each of the largest.
pub(crate) fn lines(data: &[DataShare]) -> Vec<String> {
    let lines = data.iter().take(MOST_LISTED).map(|DataShare { variable, share }| {
        let type_name = variable.element.type_name.as_deref().map(|name| format!("`{}`", clipped(name, LONGEST_TYPE)));
        let what = match (variable.bytes.filter(|_| variable.is_array).map(bytes), type_name) {
            (Some(size), Some(type_name)) => Some(format!("{size} of {type_name}")),
            (size, type_name) => size.or(type_name.map(|it| format!("of type {it}"))),
        };
        let alias = variable.alias.as_ref().map(|alias| format!("also called `{alias}`"));
        let origin = variable.allocated_at.as_ref().map(|at| format!("allocated at {at}"));
        let facts = [(*share > 0.0).then(|| percent(*share)), what, alias, origin].into_iter().flatten();
        format!("{}: {}", with_field(variable), Vec::from_iter(facts).join(", "))
    });
    lines.collect()
}
