//! The functions that a profile's addresses lie in.

use std::sync::Arc;

use indexmap::IndexSet;
use stallscope_evidence::profile::{Profile, Spot};
use stallscope_evidence::{CallId, FrameId, ModuleId, SourceFrame};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: Option<Arc<str>>,
    /// Whether it is the body of an OpenMP region in the function of that name.
    pub outlined: bool,
    pub module: ModuleId,
    /// Where one without a name begins, if that is known.
    pub start: Option<u64>,
}

pub(super) struct Functions {
    pub all: Vec<Function>,
    /// For each spot, its functions from the innermost, as indexes into `all`.
    of_spots: Vec<Box<[u32]>>,
}

impl Function {
    pub fn label(&self, profile: &Profile) -> String {
        let module = &profile.modules[self.module.index()];
        let name = match (&self.name, self.start) {
            (Some(name), _) => name.to_string(),
            (None, Some(start)) => format!("{}+{start:#x}", module.file_name()),
            (None, None) if module.path.starts_with('[') => module.path.clone(),
            (None, None) => format!("[{}]", module.file_name()),
        };
        if self.outlined { name + " [parallel]" } else { name }
    }
}

impl Functions {
    pub fn of(profile: &Profile, inline: bool) -> Self {
        // One file may have been mapped under several identities, and generated code is one module in each process.
        let mut first_of_path = foldhash::HashMap::default();
        let modules = profile.modules.iter().enumerate();
        let modules =
            Vec::from_iter(modules.map(|(index, module)| *first_of_path.entry(&module.path).or_insert(index)));
        let mut all = IndexSet::<Function, foldhash::fast::RandomState>::default();
        let of_spots = profile.spots.iter().map(|spot| {
            let shown = if inline { &spot.source[..] } else { &spot.source[spot.source.len().saturating_sub(1)..] };
            let sources = shown.iter().map(Some).chain(shown.is_empty().then_some(None));
            let module = ModuleId::new(modules[spot.frame.module.index()]);
            sources.map(|source| all.insert_full(identify(module, spot, source)).0 as u32).collect()
        });
        Self { of_spots: of_spots.collect(), all: Vec::from_iter(all) }
    }

    pub fn at(&self, spot: FrameId) -> &[u32] {
        &self.of_spots[spot.index()]
    }

    /// Innermost first.
    pub fn stack(&self, profile: &Profile, call: CallId) -> impl Iterator<Item = u32> {
        profile.stack(call).flat_map(|spot| self.at(spot)).copied()
    }
}

fn identify(module: ModuleId, spot: &Spot, source: Option<&SourceFrame>) -> Function {
    let name = source.and_then(|source| source.function.clone());
    let start = spot.function.as_ref().map(|addresses| addresses.start).filter(|_| name.is_none());
    Function { name, outlined: source.is_some_and(|source| source.outlined), module, start }
}

impl super::Hotspots<'_> {
    /// The functions of one name, which may be several. The error says what else could be meant.
    pub fn find(&self, typed: &str) -> Result<Vec<usize>, String> {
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
        let names = Vec::from_iter(names.into_iter().take(MOST_SUGGESTIONS)).join(", ");
        Err(match found {
            Some(_) => format!("`{typed}` fits several functions, such as {names}."),
            None if names.is_empty() => "there are no samples.".into(),
            None => format!("no sampled function is named `{typed}`; the hottest are {names}."),
        })
    }
}
