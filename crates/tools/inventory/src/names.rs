//! Names for microarchitectures, beyond those that have event tables of their own.

use stallscope_catalog::{CpuId, Model};

/// By the patterns of `CpuId::matches`.
const OTHERS: &[(&str, &str)] = &[
    ("GenuineIntel-15-.*", "Intel NetBurst"),
    ("GenuineIntel-6-(1A|1E|1F|2E)", "Intel Nehalem"),
    ("GenuineIntel-6-(25|2C|2F)", "Intel Westmere"),
    ("GenuineIntel-6-(37|4A|4C|4D|5A)", "Intel Silvermont"),
    ("GenuineIntel-6-(5C|5F|7A)", "Intel Goldmont"),
    ("GenuineIntel-6-(86|96|9C)", "Intel Tremont"),
    ("GenuineIntel-6-(57|85)", "Intel Knights Landing"),
    ("GenuineIntel-6-AF", "Intel Sierra Forest"),
    ("GenuineIntel-6-B6", "Intel Grand Ridge"),
    ("GenuineIntel-6-D7", "Intel Bartlett Lake"),
    ("GenuineIntel-6-C[56]", "Intel Arrow Lake"),
    ("AuthenticAMD-15-.*", "AMD K8"),
    ("AuthenticAMD-16-.*", "AMD K10"),
    ("AuthenticAMD-21-.*", "AMD Bulldozer family"),
    ("AuthenticAMD-22-.*", "AMD Jaguar"),
    ("HygonGenuine-24-.*", "Hygon Dhyana"),
    ("0x410fd030", "Arm Cortex-A53"),
    ("0x410fd040", "Arm Cortex-A35"),
    ("0x410fd050", "Arm Cortex-A55"),
    ("0x410fd070", "Arm Cortex-A57"),
    ("0x410fd080", "Arm Cortex-A72"),
    ("0x410fd090", "Arm Cortex-A73"),
    ("0x410fd0b0", "Arm Cortex-A76"),
    ("0x410fd0d0", "Arm Cortex-A77"),
    ("0x410fd410", "Arm Cortex-A78"),
    ("0x410fd420", "Arm Cortex-A78AE"),
    ("0x410fd440", "Arm Cortex-X1"),
    ("0x410fd460", "Arm Cortex-A510"),
    ("0x410fd470", "Arm Cortex-A710"),
    ("0x410fd480", "Arm Cortex-X2"),
    ("0x410fd4b0", "Arm Cortex-A78C"),
    ("0x410fd4c0", "Arm Cortex-X1C"),
    ("0x410fd830", "Arm Neoverse V3AE"),
    ("0x410fd850", "Arm Cortex-X925"),
    ("0x410fd870", "Arm Cortex-A725"),
    ("0x420f5160|0x430f0af0", "Cavium ThunderX2"),
    ("0x460f0010", "Fujitsu A64FX"),
    ("0x480fd010", "HiSilicon TaiShan v110"),
    ("0xc00fac[345]0", "AmpereOne"),
];

pub(crate) fn microarchitecture(cpu: &CpuId) -> Option<&'static str> {
    let model = Model::of(cpu);
    let other = OTHERS.iter().find(|(pattern, _)| cpu.matches(pattern)).map(|(_, name)| *name);
    other.or(model.is_known().then_some(&*model.title))
}

/// As the vendors' manuals write it: `06-3E`, or an Arm MIDR.
pub(crate) fn short_id(cpu: &CpuId) -> Option<String> {
    match cpu {
        CpuId::X86 { family: 0, .. } => None,
        CpuId::X86 { family, model, .. } => Some(format!("{family:02X}-{model:02X}")),
        CpuId::Arm { .. } => Some(cpu.to_string()),
    }
}
