//! The PMUs that the kernel lists in sysfs. A server has hundreds, so files are read on demand.

use std::path::{Path, PathBuf};

use crate::{entry_names, parse_cpu_list, read_trimmed};

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    /// Whether it counts inside the cores.
    pub is_core: bool,
    folder: PathBuf,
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
            Self { name, is_core, folder }
        };
        entry_names(&devices).into_iter().map(pmu).collect()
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

    /// Its `type` for `perf_event_open`.
    pub fn number(&self) -> Option<u32> {
        self.read("type")?.parse().ok()
    }

    /// The cores that it covers, or for an uncore PMU the CPUs through which it is read.
    pub fn cpus(&self) -> Option<Vec<u32>> {
        // A type of core whose CPUs are all offline has an empty list.
        Some(parse_cpu_list(&self.read(if self.is_core { "cpus" } else { "cpumask" })?).unwrap_or_default())
    }

    pub fn field_names(&self) -> Vec<String> {
        entry_names(&self.folder.join("format"))
    }

    /// Such as `config:0-7,32-35`.
    pub fn field_layout(&self, name: &str) -> Option<String> {
        self.read(&format!("format/{name}"))
    }

    pub fn alias_names(&self) -> Vec<String> {
        let describes_another =
            |name: &str| [".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|end| name.ends_with(end));
        entry_names(&self.folder.join("events")).into_iter().filter(|name| !describes_another(name)).collect()
    }

    /// In any letter case.
    pub fn alias(&self, name: &str) -> Option<Alias> {
        let name = self.alias_names().into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
        Some(Alias {
            terms: self.read(&format!("events/{name}"))?,
            scale: self.read(&format!("events/{name}.scale")).and_then(|scale| scale.parse().ok()),
            unit: self.read(&format!("events/{name}.unit")),
        })
    }

    fn read(&self, file: &str) -> Option<String> {
        read_trimmed(&self.folder.join(file))
    }
}
