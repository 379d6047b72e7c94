//! The PMUs that the kernel lists in sysfs. A server has hundreds, so files are read on demand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::{entry_names, parse_cpu_list, read_trimmed};

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    /// Whether it counts inside the cores.
    pub is_core: bool,
    files: Files,
    alias_names: Arc<OnceLock<Vec<String>>>,
}

#[derive(Clone, Debug)]
enum Files {
    Folder(PathBuf),
    /// By their paths, for a PMU of a CPU that is not at hand.
    Described(BTreeMap<String, String>),
}

/// An event that a PMU names.
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    pub terms: String,
    pub scale: Option<f64>,
    pub unit: Option<String>,
}

impl Pmu {
    pub fn all(root: &Path) -> Vec<Self> {
        let devices = root.join("sys/bus/event_source/devices");
        let pmu = |name: String| {
            let folder = devices.join(&name);
            // x86 names its core PMU `cpu`; hybrid and Arm core PMUs list the CPUs they cover in `cpus`.
            let is_core = name == "cpu" || !name.starts_with("uncore_") && folder.join("cpus").exists();
            Self { name, is_core, files: Files::Folder(folder), alias_names: Arc::default() }
        };
        // The kernel lists every type of core of a family, also one that this CPU lacks or has switched off.
        let has_cpus = |pmu: &Self| !pmu.is_core || pmu.read("cpus").is_none_or(|list| !list.is_empty());
        entry_names(&devices).into_iter().map(pmu).filter(has_cpus).collect()
    }

    /// `core` is its place among the types of core, and `fields` has each term's layout.
    pub fn described(name: &str, core: Option<u32>, fields: BTreeMap<String, String>) -> Self {
        const RAW: u32 = 4;
        const FIRST_FREE: u32 = 6;
        let number = core.map_or(u32::MAX, |core| if core == 0 { RAW } else { FIRST_FREE + core });
        let cpus = (if core.is_some() { "cpus" } else { "cpumask" }.into(), core.unwrap_or(0).to_string());
        let fields = fields.into_iter().map(|(name, layout)| (format!("format/{name}"), layout));
        let files = fields.chain([("type".into(), number.to_string()), cpus]).collect();
        Self { name: name.into(), is_core: core.is_some(), files: Files::Described(files), alias_names: Arc::default() }
    }

    /// Every kernel has it.
    pub fn software() -> Self {
        let files = Files::Described([("type".into(), "1".into())].into());
        Self { name: "software".into(), is_core: false, files, alias_names: Arc::default() }
    }

    /// The name that the boxes of one kind share: `imc` for `uncore_imc_3`.
    pub fn family_of(name: &str) -> &str {
        let name = name.strip_prefix("uncore_").unwrap_or(name);
        let is_number = |tail: &str| {
            tail.starts_with(|first: char| first.is_ascii_digit()) && tail.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        name.rsplit_once('_').filter(|(_, tail)| is_number(tail)).map_or(name, |(family, _)| family)
    }

    pub fn family(&self) -> &str {
        Self::family_of(&self.name)
    }

    /// Whether it is Arm's Statistical Profiling Extension, which writes its samples as packets to a buffer of their own.
    pub fn is_spe(name: &str) -> bool {
        Self::family_of(name) == "arm_spe"
    }

    /// Its `type` for `perf_event_open`.
    pub fn number(&self) -> Option<u32> {
        self.read("type")?.parse().ok()
    }

    /// The cores that it covers, or for an uncore PMU the CPUs through which it is read.
    pub fn cpus(&self) -> Option<Vec<u32>> {
        Some(parse_cpu_list(&self.read(if self.is_core { "cpus" } else { "cpumask" })?).unwrap_or_default())
    }

    pub fn field_names(&self) -> Vec<String> {
        self.list("format")
    }

    /// Such as `config:0-7,32-35`.
    pub fn field_layout(&self, name: &str) -> Option<String> {
        self.read(&format!("format/{name}"))
    }

    pub fn alias_names(&self) -> Vec<String> {
        self.aliases().into()
    }

    fn aliases(&self) -> &[String] {
        let describes_another =
            |name: &str| [".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|end| name.ends_with(end));
        self.alias_names
            .get_or_init(|| self.list("events").into_iter().filter(|name| !describes_another(name)).collect())
    }

    /// In any letter case.
    pub fn alias(&self, name: &str) -> Option<Alias> {
        let name = self.aliases().iter().find(|known| known.eq_ignore_ascii_case(name))?;
        Some(Alias {
            terms: self.read(&format!("events/{name}"))?,
            scale: self.read(&format!("events/{name}.scale")).and_then(|scale| scale.parse().ok()),
            unit: self.read(&format!("events/{name}.unit")),
        })
    }

    fn read(&self, file: &str) -> Option<String> {
        match &self.files {
            Files::Folder(folder) => read_trimmed(&folder.join(file)),
            Files::Described(files) => files.get(file).cloned(),
        }
    }

    fn list(&self, below: &str) -> Vec<String> {
        match &self.files {
            Files::Folder(folder) => entry_names(&folder.join(below)),
            Files::Described(files) => {
                files.keys().filter_map(|path| path.strip_prefix(below)?.strip_prefix('/')).map(String::from).collect()
            }
        }
    }
}
