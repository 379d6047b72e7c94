//! What an expression may ask about the machine.

use std::collections::BTreeSet;
use std::path::Path;

use stallscope_event_syntax::{Resolver, Source};
use stallscope_machine::{Position, cpuinfo_fields, entry_names, online_cpus};

use crate::resolve_on;

pub trait MachineFacts {
    /// By its name in lower case, without the `#`.
    fn literal(&self, name: &str) -> Option<f64>;

    fn has_event(&self, core: &str, name: &str) -> bool;
}

/// The machine at `root`, or without one a CPU of that model with one thread on each core.
pub struct Machine<'a> {
    pub resolver: &'a Resolver<'a>,
    pub root: Option<&'a Path>,
    pub counts_whole_cpus: bool,
}

impl MachineFacts for Machine<'_> {
    fn literal(&self, name: &str) -> Option<f64> {
        let distinct = |level: fn(Position) -> [i32; 3]| {
            let levels =
                |root| BTreeSet::from_iter(online_cpus(root).into_iter().map(|cpu| level(Position::read(root, cpu))));
            self.root.map_or(1, |root| levels(root).len()) as f64
        };
        let text = |path: &str| std::fs::read_to_string(self.root?.join(path)).ok().map(|text| text.trim().to_owned());
        let entries = |path: &str| self.root.map(|root| entry_names(&root.join(path))).unwrap_or_default();
        let is_cpu = |name: &&String| name.strip_prefix("cpu").is_some_and(|number| number.parse::<u32>().is_ok());
        Some(match name {
            "smt_on" => f64::from(text("sys/devices/system/cpu/smt/active").is_some_and(|active| active == "1")),
            "core_wide" => f64::from(self.counts_whole_cpus || self.literal("smt_on")? == 0.0),
            "target_cpu" => f64::from(self.counts_whole_cpus),
            "num_cpus" => entries("sys/devices/system/cpu").iter().filter(is_cpu).count().max(1) as f64,
            "num_cpus_online" => self.root.map_or(1, |root| online_cpus(root).len()) as f64,
            "num_cores" => distinct(|at| [at.socket, at.die, at.core]),
            "num_dies" => distinct(|at| [at.socket, at.die, 0]),
            "num_packages" => distinct(|at| [at.socket, 0, 0]),
            "has_pmem" => f64::from(entries("sys/firmware/acpi/tables").contains(&"NFIT".into())),
            "slots" => {
                let core = self.resolver.pmus.iter().find(|pmu| pmu.is_core)?;
                let slots = text(&format!("sys/bus/event_source/devices/{}/caps/slots", core.name));
                let slots = slots.and_then(|slots| u32::from_str_radix(slots.strip_prefix("0x")?, 16).ok());
                slots.filter(|slots| *slots > 0).map_or(f64::NAN, f64::from)
            }
            // The kernel takes BogoMIPS as twice the TSC's MHz.
            "system_tsc_freq" => {
                let bogomips = self.root.and_then(|root| cpuinfo_fields(root).get("bogomips")?.parse::<f64>().ok());
                bogomips.map_or(f64::NAN, |bogomips| bogomips * 5e5)
            }
            _ => return None,
        })
    }

    fn has_event(&self, core: &str, name: &str) -> bool {
        resolve_on(self.resolver, core, name).is_ok_and(|event| !matches!(event.source, Source::Absent(_)))
    }
}
