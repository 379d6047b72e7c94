//! Names for events in files that give none: old ones, and those cut off before their features.

use crate::{Attr, flag};

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 10] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
];

const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const CACHE_OUTCOMES: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

impl Attr {
    /// Of an event that the kernel defines for every CPU.
    pub fn generic_name(&self) -> Option<String> {
        // On a hybrid CPU the upper half names the PMU.
        let number = self.config as u32 as usize;
        match self.kind {
            0 => HARDWARE.get(number).map(|name| (*name).into()),
            Self::SOFTWARE => SOFTWARE.get(number).map(|name| (*name).into()),
            3 => Some(format!(
                "{}-{}",
                CACHES.get(number & 255)?,
                CACHE_OUTCOMES.get(number >> 8 & 255)?.get(number >> 16)?
            )),
            _ => None,
        }
    }
}

pub(crate) fn of(attr: &Attr) -> String {
    let name = attr.generic_name().unwrap_or_else(|| match attr.kind {
        4 => format!("r{:x}", attr.config),
        other => format!("type-{other}/config={:#x}/", attr.config),
    });
    let level = match (attr.has(flag::EXCLUDE_USER), attr.has(flag::EXCLUDE_KERNEL)) {
        (false, true) => "u",
        (true, false) => "k",
        _ => "",
    };
    let modifiers = format!("{level}{}", "p".repeat(attr.precision().into()));
    if modifiers.is_empty() { name } else { format!("{name}:{modifiers}") }
}
