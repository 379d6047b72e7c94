//! The CPUs that have built-in tables, and their names.

use std::path::Path;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;
use stallscope_machine::Pmu;

use crate::{ANY_CORE, CpuId, data_file, suggestion};

static MODELS: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let models: IndexMap<String, Model> = data_file::parse(include_str!("../data/cpus.toml"));
    models.into_iter().map(|(name, model)| Model { name, ..model }).collect()
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    #[serde(default)]
    also: String,
    id: Option<String>,
    ids: String,
    /// The tags of each core PMU.
    pub(crate) cores: IndexMap<String, String>,
    /// An event, and the model to take instead where the kernel lists it.
    if_it_lists: Option<(String, String)>,
}

#[derive(Debug, thiserror::Error)]
#[error("unknown CPU `{typed}`; {advice}")]
pub struct UnknownCpu {
    typed: String,
    advice: String,
}

impl Model {
    pub fn of(cpu: &CpuId) -> &'static Self {
        // Compiling a pattern costs far more than comparing its start.
        let start = cpu.to_string().chars().next();
        let could_match = |model: &&Self| model.id.is_none() || model.ids.chars().next() == start;
        MODELS.iter().filter(could_match).find(|model| cpu.matches(&model.ids)).expect("the last model matches all")
    }

    /// The same, or one that knows more from what the kernel at `root` lists.
    pub(crate) fn on_machine(&'static self, root: &Path) -> &'static Self {
        let is_listed = |event: &str| Pmu::all(root).iter().any(|pmu| pmu.is_core && pmu.alias(event).is_some());
        let other = self.if_it_lists.as_ref().filter(|(event, _)| is_listed(event));
        other.and_then(|(_, name)| MODELS.iter().find(|model| model.name == *name)).unwrap_or(self)
    }

    /// Each model that can be named, with a CPU of it.
    pub fn all() -> impl Iterator<Item = (&'static Self, CpuId)> {
        MODELS.iter().filter_map(|model| Some((model, CpuId::parse(model.id.as_ref()?)?)))
    }

    pub fn find_cpu(typed: &str) -> Result<CpuId, UnknownCpu> {
        let named = || Self::all().find(|(model, _)| model.is_called(typed)).map(|(_, cpu)| cpu);
        named().or_else(|| CpuId::parse(typed.trim())).ok_or_else(|| {
            let names = Self::all().flat_map(|(model, _)| model.names().map(String::from));
            let listed = Vec::from_iter(Self::all().map(|(model, _)| &*model.name)).join(", ");
            let advice = format!("give an ID such as 06-3E or 0x410fd0c0, or one of {listed}");
            UnknownCpu { typed: typed.into(), advice: suggestion(typed, names).unwrap_or(advice) }
        })
    }

    pub fn is_called(&self, typed: &str) -> bool {
        let plain = |name: &str| name.replace(['-', '_', ' '], "").to_lowercase();
        self.names().any(|name| plain(name) == plain(typed))
    }

    pub fn is_known(&self) -> bool {
        self.id.is_some()
    }

    /// Each type of core as the catalog's entries name it, and its tags.
    pub(crate) fn tagged_cores(&self) -> impl Iterator<Item = (&str, &str)> {
        self.cores.iter().map(|(name, tags)| (if self.cores.len() > 1 { &**name } else { ANY_CORE }, &**tags))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        [&*self.name].into_iter().chain(self.also.split_whitespace())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_ids_lead_to_their_models() {
        Model::all().for_each(|(model, cpu)| assert_eq!(Model::of(&cpu).name, model.name));
        for (typed, name) in [
            ("06-3E", "ivytown"),
            ("Kaby Lake", "skylake"),
            ("GenuineIntel-6-55-7", "cascadelake"),
            ("19h-61h", "zen4"),
            ("AuthenticAMD-25-21", "zen3"),
            ("0x00000000414fd0c1", "neoverse-n1"),
            ("0x6d0fd490", "neoverse-n2"),
            ("Raspberry Pi 5", "cortex-a76"),
            ("06-BE", "alderlake-n"),
            ("06-FF", "other-intel"),
        ] {
            assert_eq!(Model::of(&Model::find_cpu(typed).unwrap()).name, name);
        }
        assert!(Model::find_cpu("skylak").unwrap_err().to_string().ends_with("did you mean `skylake`?"));
    }
}
