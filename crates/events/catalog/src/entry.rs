//! What the catalog knows of one event, metric or offcore filter bit.
//!
//! These types are also the stored format (see `docs/catalog.md`), so a new field needs a default.

use serde::{Deserialize, Serialize};

/// The PMU of an entry that holds for whichever cores the CPU has.
pub const ANY_CORE: &str = "cpu";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layer {
    Kernel,
    Sysfs,
    #[default]
    BuiltIn,
    Linux,
    Perfmon,
    ArmTelemetry,
    User,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EventInfo {
    pub name: String,
    pub pmu: String,
    pub terms: String,
    pub topic: String,
    pub about: String,
    pub caveat: String,
    pub is_precise: bool,
    /// Those that it can use, in the vendor's words.
    pub counters: String,
    /// Its mean cost in cycles, which metrics read as `NAME:R`.
    pub latency: Option<f64>,
    /// Whether it exists only where sysfs lists it.
    #[serde(skip)]
    pub needs_listing: bool,
    /// Whether any program moves it, so that a 0 means that it does not work.
    #[serde(skip)]
    pub always_counts: bool,
    #[serde(skip)]
    pub libpfm_terms: Option<String>,
    #[serde(skip)]
    pub libpfm_names: Vec<String>,
    #[serde(skip)]
    pub layer: Layer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetricInfo {
    pub name: String,
    /// The type of core whose events it means.
    pub pmu: String,
    pub expression: String,
    pub groups: Vec<String>,
    /// Turns its value into the unit.
    pub scale: Option<f64>,
    pub unit: String,
    pub about: String,
    pub caveat: String,
    /// A condition on metrics under which it deserves attention.
    pub suspect: String,
    #[serde(skip)]
    pub also: Vec<String>,
    #[serde(skip)]
    pub instead: Option<String>,
    /// Whether this CPU's events only approach what its name says.
    #[serde(skip)]
    pub is_estimate: bool,
    /// Where a user defined it.
    #[serde(skip)]
    pub origin: String,
    #[serde(skip)]
    pub layer: Layer,
}

impl MetricInfo {
    pub fn in_unit(&self, value: f64) -> f64 {
        value * self.scale.unwrap_or(1.0)
    }
}

/// A named value for Intel's offcore response registers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub names: Vec<String>,
    pub kind: PartKind,
    pub bits: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    Request,
    /// Suppliers and snoop results in one.
    Response,
    Supplier,
    Snoop,
}

/// The same for every spelling of a name: libpfm has colons and underscores where vendors have dots.
pub fn key(name: &str) -> String {
    name.replace(['.', ':'], "_").to_uppercase()
}

impl Layer {
    pub fn title(self) -> &'static str {
        match self {
            Self::Kernel => "the kernel's generic events",
            Self::Sysfs => "sysfs",
            Self::BuiltIn => "built in",
            Self::Linux => "Linux pmu-events",
            Self::Perfmon => "Intel perfmon",
            Self::ArmTelemetry => "Arm telemetry",
            Self::User => "your own",
        }
    }
}

impl EventInfo {
    pub fn is_in_core(&self) -> bool {
        self.pmu == ANY_CORE || self.pmu.starts_with("cpu_")
    }
}

impl MetricInfo {
    /// For messages.
    pub fn whereabouts(&self) -> String {
        format!("metric `{}` ({})", self.name, if self.origin.is_empty() { self.layer.title() } else { &self.origin })
    }

    /// Vendors write the unit as `%`, or as `percent of` something.
    pub fn is_in_percent(&self) -> bool {
        self.unit.starts_with('%') || self.unit.starts_with("percent")
    }

    /// Whether a value outside 0 to 1 is impossible.
    pub fn is_share(&self) -> bool {
        self.layer == Layer::BuiltIn && self.unit == "%"
    }
}
