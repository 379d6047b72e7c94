//! The files that say what the counters are. Only those named here are taken, so that none names the machine or its owner.

use std::collections::BTreeMap;

use stallscope_machine::{cpuinfo_fields, entry_names, read_trimmed};
use stallscope_pmu::Host;

const SETTINGS: [&str; 5] = [
    "proc/sys/kernel/perf_event_paranoid",
    "proc/sys/kernel/nmi_watchdog",
    "proc/sys/kernel/perf_user_access",
    "sys/devices/system/cpu/online",
    "sys/devices/system/cpu/smt/active",
];
const CPU_FIELDS: [&str; 9] = [
    "vendor_id",
    "cpu family",
    "model",
    "stepping",
    "bogomips",
    "CPU implementer",
    "CPU variant",
    "CPU part",
    "CPU revision",
];

pub(super) fn files(host: &Host) -> BTreeMap<String, String> {
    let mut paths = Vec::from(SETTINGS.map(String::from));
    // The boxes of a family are alike, and a server has hundreds. Graphics cards have their bus address in their name.
    let mut pmus =
        Vec::from_iter(host.pmus.iter().filter(|pmu| !pmu.name.starts_with("i915") && !pmu.name.starts_with("xe_")));
    pmus.dedup_by(|a, b| !a.is_core && a.family() == b.family());
    for folder in pmus.iter().map(|pmu| format!("sys/bus/event_source/devices/{}", pmu.name)) {
        paths.extend(["type", "cpus", "cpumask"].map(|file| format!("{folder}/{file}")));
        for below in ["format", "events", "caps"].map(|below| format!("{folder}/{below}")) {
            paths.extend(entry_names(&host.root.join(&below)).iter().map(|file| format!("{below}/{file}")));
        }
    }
    let fields = cpuinfo_fields(&host.root);
    let cpu = CPU_FIELDS.iter().filter_map(|name| Some(format!("{name} : {}\n", fields.get(*name)?)));
    let cpu =
        String::from_iter(cpu) + if host.platform().is_virtual { "flags : fpu hypervisor" } else { "flags : fpu" };
    let read = paths.into_iter().filter_map(|path| Some((path.clone(), read_trimmed(&host.root.join(path))?)));
    read.chain([("proc/cpuinfo".into(), cpu)]).collect()
}
