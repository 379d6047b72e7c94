//! What is known of a CPU's cores. It is saved with a recording, so that a verdict does not depend on who reads it.
//!
//! To add a CPU, add its design and a row of `KNOWN`. The figures are those of the vendors' optimization guides.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Cpu;

/// Times are in clock cycles. Fields may only be added, since it is part of the saved formats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CoreModel {
    /// Cycles in a nanosecond.
    pub gigahertz: f64,
    /// False if the clock is only a typical one.
    pub clock_is_measured: bool,
    /// The instructions that the core can start in one cycle.
    pub width: f64,
    pub multiply: f64,
    pub float_add: f64,
    pub float_multiply: f64,
    pub divide: f64,
    /// This much is lost when a branch is mispredicted.
    pub mispredict: f64,
    /// The latencies of a load that hits each level of cache.
    pub level1: f64,
    pub level2: f64,
    pub level3: f64,
    /// Memory's latency does not follow the clock, so it is in nanoseconds.
    pub memory_ns: f64,
    pub line_bytes: u64,
    /// A build for this CPU would use vectors of this width. It is 0 if it was not asked.
    pub vector_bytes: u64,
    pub level1_ways: u32,
    pub level2_ways: u32,
    pub instruction_cache_bytes: u64,
    /// The most quick instructions that retire with a stalled one before a timer's interrupt is taken.
    pub skid: usize,
    /// Whether samples were seen to keep to that on this CPU.
    pub skid_is_checked: bool,
}

/// This stands for a CPU that is not listed.
const TYPICAL: CoreModel = CoreModel {
    gigahertz: 3.0,
    clock_is_measured: false,
    width: 4.0,
    multiply: 3.0,
    float_add: 3.0,
    float_multiply: 4.0,
    divide: 13.0,
    mispredict: 15.0,
    level1: 4.0,
    level2: 15.0,
    level3: 60.0,
    memory_ns: 85.0,
    line_bytes: 64,
    vector_bytes: 0,
    level1_ways: 8,
    level2_ways: 8,
    instruction_cache_bytes: 64 << 10,
    skid: 1,
    skid_is_checked: false,
};

const X86: CoreModel = CoreModel { instruction_cache_bytes: 32 << 10, ..TYPICAL };
const HASWELL: CoreModel = CoreModel { float_multiply: 5.0, divide: 20.0, level2: 12.0, level3: 40.0, ..X86 };
const SKYLAKE: CoreModel =
    CoreModel { float_add: 4.0, mispredict: 16.0, level2: 12.0, level3: 44.0, level2_ways: 4, ..X86 };
const SKYLAKE_SERVER: CoreModel = CoreModel { level2: 14.0, level3: 70.0, level2_ways: 16, ..SKYLAKE };
const ICE_LAKE: CoreModel = CoreModel { width: 5.0, level1: 5.0, level1_ways: 12, level2_ways: 20, ..SKYLAKE_SERVER };
const GOLDEN_COVE: CoreModel =
    CoreModel { width: 6.0, float_add: 2.0, mispredict: 17.0, level2: 16.0, level2_ways: 16, ..ICE_LAKE };
const ZEN_2: CoreModel =
    CoreModel { width: 5.0, float_multiply: 3.0, mispredict: 18.0, level2: 12.0, level3: 39.0, ..X86 };
const ZEN_3: CoreModel = CoreModel { width: 6.0, mispredict: 13.0, level3: 46.0, ..ZEN_2 };
const ZEN_4: CoreModel = CoreModel { level2: 14.0, level3: 50.0, ..ZEN_3 };
const ZEN_5: CoreModel =
    CoreModel { width: 8.0, float_add: 2.0, mispredict: 15.0, level1_ways: 12, level2_ways: 16, ..ZEN_4 };
const NEOVERSE_N1: CoreModel = CoreModel {
    gigahertz: 2.5,
    float_add: 2.0,
    float_multiply: 3.0,
    mispredict: 11.0,
    level2: 11.0,
    level1_ways: 4,
    ..TYPICAL
};
const NEOVERSE_N2: CoreModel = CoreModel { gigahertz: 3.0, width: 5.0, multiply: 2.0, ..NEOVERSE_N1 };
const NEOVERSE_V: CoreModel = CoreModel { gigahertz: 2.7, width: 8.0, ..NEOVERSE_N2 };

const fn checked(core: CoreModel) -> CoreModel {
    CoreModel { skid_is_checked: true, ..core }
}

/// The vendor, the family and the models, as `Cpu` has them. The first row that fits is used.
type Known = (&'static str, u32, &'static [RangeInclusive<u32>], CoreModel);

const INTEL: &str = "GenuineIntel";
const AMD: &str = "AuthenticAMD";
const ARM: &str = "0x41";

/// A hybrid CPU has the figures of its larger cores.
#[rustfmt::skip]
const KNOWN: &[Known] = &[
    (INTEL, 6, &[0x3c..=0x3d, 0x3f..=0x3f, 0x45..=0x47, 0x4f..=0x4f, 0x56..=0x56], HASWELL),
    (INTEL, 6, &[0x4e..=0x4e, 0x5e..=0x5e, 0x8e..=0x8e, 0x9e..=0x9e, 0xa5..=0xa6], SKYLAKE),
    (INTEL, 6, &[0x55..=0x55], checked(SKYLAKE_SERVER)),
    (INTEL, 6, &[0x6a..=0x6c, 0x7d..=0x7e, 0x8c..=0x8d, 0xa7..=0xa7], ICE_LAKE),
    (INTEL, 6, &[0x8f..=0x8f, 0x97..=0x97, 0x9a..=0x9a, 0xaa..=0xae, 0xb7..=0xba, 0xbf..=0xbf, 0xcf..=0xcf], GOLDEN_COVE),
    (AMD, 0x17, &[0x00..=0xff], ZEN_2),
    (AMD, 0x19, &[0x00..=0x0f], checked(ZEN_3)),
    (AMD, 0x19, &[0x20..=0x5f], ZEN_3),
    (AMD, 0x19, &[0x10..=0x1f, 0x60..=0x7f, 0xa0..=0xaf], checked(ZEN_4)),
    (AMD, 0x1a, &[0x00..=0x0f], checked(ZEN_5)),
    (AMD, 0x1a, &[0x10..=0x7f], ZEN_5),
    (ARM, 8, &[0xd0b..=0xd0c], NEOVERSE_N1),
    (ARM, 8, &[0xd49..=0xd49], NEOVERSE_N2),
    (ARM, 8, &[0xd40..=0xd40, 0xd4f..=0xd4f], NEOVERSE_V),
];

impl Default for CoreModel {
    fn default() -> Self {
        TYPICAL
    }
}

impl CoreModel {
    /// What the table has for this CPU, or else a typical core.
    pub fn of(cpu: &Cpu) -> Self {
        let fits = |(vendor, family, models, _): &&Known| {
            let is_listed = cpu.model.is_some_and(|model| models.iter().any(|range| range.contains(&model)));
            cpu.vendor == *vendor && cpu.family == Some(*family) && is_listed
        };
        let core = KNOWN.iter().find(fits).map_or(TYPICAL, |(.., core)| *core);
        Self { skid_is_checked: cpu.passed_skid_check.unwrap_or(core.skid_is_checked), ..core }
    }

    /// False for figures that no core has, which only a damaged file can hold.
    pub(crate) fn is_plausible(&self) -> bool {
        let arithmetic = [self.multiply, self.float_add, self.float_multiply, self.divide];
        let others = [self.width, self.mispredict, self.level1, self.level2, self.level3, self.memory_ns];
        arithmetic.iter().chain(&others).all(|figure| (1.0..=1000.0).contains(figure))
            && (0.1..=10.0).contains(&self.gigahertz)
            && (16..=1024).contains(&self.line_bytes)
            && (1 << 10..=1 << 24).contains(&self.instruction_cache_bytes)
            && self.skid <= 8
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arch;

    fn cpu(vendor: &str, family: u32, model: u32) -> Cpu {
        Cpu::parse(&format!("vendor_id : {vendor}\ncpu family : {family}\nmodel : {model}"), Arch::X86_64)
    }

    #[test]
    fn every_row_is_plausible_and_can_be_reached() {
        for (vendor, family, models, core) in KNOWN {
            assert!(core.is_plausible(), "{core:?}");
            for model in models.iter().flat_map(|range| [*range.start(), *range.end()]) {
                assert_eq!(CoreModel::of(&cpu(vendor, *family, model)), *core, "{vendor} {family} {model:#x}");
            }
        }
    }

    #[test]
    fn an_unknown_cpu_is_typical_until_its_skid_is_checked() {
        let mut unknown = cpu(INTEL, 6, 0x3e);
        assert_eq!(CoreModel::of(&unknown), TYPICAL);
        unknown.passed_skid_check = Some(true);
        assert_eq!(CoreModel::of(&unknown), checked(TYPICAL));
    }
}
