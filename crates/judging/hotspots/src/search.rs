//! Finds the function that a user means by a name.

use indexmap::IndexSet;

/// Why a typed name gives no function. Each case has the hottest names that could be meant.
#[derive(Debug)]
pub enum NoFunction {
    Several(Vec<String>),
    Unknown(Vec<String>),
}

impl super::Hotspots<'_> {
    /// The functions of one name, which may be several.
    pub fn find(&self, typed: &str) -> Result<Vec<usize>, NoFunction> {
        const MOST_SUGGESTIONS: usize = 5;
        let all = &self.functions.all;
        let labels = Vec::from_iter(all.iter().map(|function| function.label(self.profile)));
        let name = |index: usize| all[index].name.as_deref().unwrap_or(&labels[index]);
        // As other tools show it: with parameters, or the suffix of a clone or a region.
        let (bare, lower) = (typed.split(['(', '.']).next().unwrap_or(typed), typed.to_lowercase());
        let tests: [&dyn Fn(usize) -> bool; 4] = [
            &|index| name(index) == typed || labels[index] == typed,
            &|index| name(index).strip_suffix(typed).is_some_and(|before| before.ends_with([':', '.'])),
            &|index| name(index) == bare || name(index) == typed.trim_end_matches('_'),
            &|index| name(index).to_lowercase().contains(&lower),
        ];
        let found = tests
            .iter()
            .map(|test| Vec::from_iter((0..all.len()).filter(|&index| test(index))))
            .find(|it| !it.is_empty());
        if let Some(found) = found.clone().filter(|found| found.iter().all(|&index| name(index) == name(found[0]))) {
            return Ok(found);
        }
        let by_share = self.table(&[super::Key::Function]).into_iter().filter_map(|row| row.function_index);
        let names = IndexSet::<_>::from_iter(
            by_share.filter(|it| found.as_ref().is_none_or(|found| found.contains(it))).map(name),
        );
        let names = names.into_iter().take(MOST_SUGGESTIONS).map(String::from).collect();
        Err(if found.is_some() { NoFunction::Several(names) } else { NoFunction::Unknown(names) })
    }
}
