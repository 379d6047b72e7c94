//! The identity by which event tables name a CPU.

use std::fmt;
use std::path::Path;

use regex_lite::Regex;
use stallscope_machine::cpuinfo_fields;

const VARIANT_AND_REVISION: u32 = 0x00f0_000f;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CpuId {
    X86 { vendor: String, family: u32, model: u32, stepping: u32 },
    Arm { midr: u32 },
}

impl CpuId {
    pub fn read(root: &Path) -> Self {
        let fields = cpuinfo_fields(root);
        let number = |name: &str| {
            let text = fields.get(name)?;
            text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |hex| u32::from_str_radix(hex, 16).ok())
        };
        let [variant, part, revision, family, model, stepping] =
            ["CPU variant", "CPU part", "CPU revision", "cpu family", "model", "stepping"]
                .map(|name| number(name).unwrap_or(0));
        match number("CPU implementer") {
            Some(maker) => Self::Arm { midr: maker << 24 | variant << 20 | 0xf << 16 | part << 4 | revision },
            None => Self::X86 { vendor: fields.get("vendor_id").cloned().unwrap_or_default(), family, model, stepping },
        }
    }

    /// `GenuineIntel-6-55-4` as in perf, where the family is decimal; `06-3E` or `19H_11H` as in manuals; or a MIDR.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let hex = |text: &str| u32::from_str_radix(text.trim_start_matches("0x").trim_end_matches('h'), 16).ok();
        let parts: Vec<&str> = text.split(['-', '_']).collect();
        let (vendor, family, rest) = match parts[..] {
            [midr] => return hex(midr).filter(|midr| midr >> 16 & 0xf == 0xf).map(|midr| Self::Arm { midr }),
            ["genuineintel", family, ref rest @ ..] => ("GenuineIntel", family.parse().ok()?, rest),
            ["authenticamd", family, ref rest @ ..] => ("AuthenticAMD", family.parse().ok()?, rest),
            [family, ref rest @ ..] => match hex(family)? {
                6 => ("GenuineIntel", 6, rest),
                family @ 0x17..=0x1a => ("AuthenticAMD", family, rest),
                _ => return None,
            },
            [] => return None,
        };
        let (model, stepping) = match rest {
            [model] => (hex(model)?, 0),
            [model, stepping] => (hex(model)?, hex(stepping)?),
            _ => return None,
        };
        Some(Self::X86 { vendor: vendor.into(), family, model, stepping })
    }

    /// `pattern` is a regular expression as in a mapfile: the stepping is optional, and Arm's revision is 0.
    pub fn matches(&self, pattern: &str) -> bool {
        let Ok(regex) = Regex::new(&format!("^(?:{pattern})$")) else { return false };
        match self {
            Self::Arm { midr } => regex.is_match(&Self::Arm { midr: midr & !VARIANT_AND_REVISION }.to_string()),
            Self::X86 { .. } => {
                let whole = self.to_string();
                regex.is_match(&whole) || whole.rsplit_once('-').is_some_and(|(model, _)| regex.is_match(model))
            }
        }
    }

    /// perf's `strcmp_cpuid_str`: on Arm, the same part in that revision or a later one.
    pub fn is_at_least(&self, other: &str) -> bool {
        match (self, Self::parse(other)) {
            (Self::Arm { midr }, Some(Self::Arm { midr: other })) => {
                (midr ^ other) & !VARIANT_AND_REVISION == 0 && *midr >= other
            }
            _ => self.matches(other),
        }
    }

    /// Arm's variant and revision, as they stand in a MIDR.
    pub fn revision(&self) -> u32 {
        if let Self::Arm { midr } = self { midr & VARIANT_AND_REVISION } else { 0 }
    }

    pub fn is_intel(&self) -> bool {
        matches!(self, Self::X86 { vendor, .. } if vendor == "GenuineIntel")
    }
}

impl fmt::Display for CpuId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::X86 { vendor, family, model, stepping } => write!(out, "{vendor}-{family}-{model:X}-{stepping:X}"),
            Self::Arm { midr } => write!(out, "{midr:#010x}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_an_id_agrees(model in 0..256u32, junk in "[-_0-9a-fxh]{0,12}") {
            let id = CpuId::X86 { vendor: "GenuineIntel".into(), family: 6, model, stepping: 0 };
            for text in [id.to_string(), format!("06-{model:02X}"), format!("06_{model:02x}H"), format!("6-0x{model:x}")] {
                prop_assert_eq!(CpuId::parse(&text), Some(id.clone()));
            }
            let other = CpuId::parse(&junk);
            prop_assert_eq!(other.as_ref().and_then(|other| CpuId::parse(&other.to_string())), other);
        }
    }
}
