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
    /// A script's function goes by its file, where others go by their module.
    pub script: Option<Arc<str>>,
    /// Where one without a name begins, if that is known.
    pub start: Option<u64>,
}

pub(super) struct Functions {
    pub all: Vec<Function>,
    /// For each spot, its functions from the innermost, as indexes into `all`.
    of_spots: Vec<Box<[u32]>>,
}

impl Function {
    pub fn module_path<'a>(&'a self, profile: &'a Profile) -> &'a str {
        self.script.as_deref().unwrap_or(&profile.modules[self.module.index()].path)
    }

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
            sources
                .map(|source| {
                    all.insert_full(identify(module, profile.module(spot).is_script(), spot, source)).0 as u32
                })
                .collect()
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

fn identify(module: ModuleId, is_script: bool, spot: &Spot, source: Option<&SourceFrame>) -> Function {
    let name = source.and_then(|source| source.function.clone());
    let start = spot.function.as_ref().map(|addresses| addresses.start).filter(|_| name.is_none());
    let script = source.filter(|_| is_script).and_then(|source| source.file.clone());
    Function { name, outlined: source.is_some_and(|source| source.outlined), module, script, start }
}
