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

pub(crate) fn of(attr: &Attr) -> String {
    // On a hybrid CPU the upper half names the PMU.
    let generic = attr.config as u32 as usize;
    let name = match attr.kind {
        0 if generic < HARDWARE.len() => HARDWARE[generic].into(),
        Attr::SOFTWARE if generic < SOFTWARE.len() => SOFTWARE[generic].into(),
        4 => format!("r{:x}", attr.config),
        other => format!("type-{other}/config={:#x}/", attr.config),
    };
    let level = match (attr.has(flag::EXCLUDE_USER), attr.has(flag::EXCLUDE_KERNEL)) {
        (false, true) => "u",
        (true, false) => "k",
        _ => "",
    };
    let modifiers = format!("{level}{}", "p".repeat(attr.precision().into()));
    if modifiers.is_empty() { name } else { format!("{name}:{modifiers}") }
}
