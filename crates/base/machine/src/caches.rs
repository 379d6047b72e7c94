//! Cache sizes from sysfs.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{CoreModel, read_trimmed};

/// Sizes in bytes as one core sees them. Guests often report none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Caches {
    pub level1_data: Option<u64>,
    pub level2: Option<u64>,
    /// The outermost cache, if there is one past level 2.
    pub last_level: Option<u64>,
}

impl Caches {
    pub(crate) fn read(folder: &Path) -> Self {
        let mut caches = Self::default();
        for index in fs::read_dir(folder).into_iter().flatten().flatten() {
            let field = |name: &str| read_trimmed(&index.path().join(name)).unwrap_or_default();
            if field("type") != "Instruction" {
                caches.add(field("level").parse().unwrap_or(0), &field("size"));
            }
        }
        caches
    }

    /// `size` is in the kernel's spelling.
    pub fn add(&mut self, level: u32, size: &str) {
        match level {
            1 => self.level1_data = parse_size(size),
            2 => self.level2 = parse_size(size),
            _ => self.last_level = self.last_level.max(parse_size(size)),
        }
    }
}

/// Replaces the table's line size, ways and instruction cache with those that sysfs gives.
pub(crate) fn with_geometry(mut core: CoreModel, folder: &Path) -> CoreModel {
    for index in fs::read_dir(folder).into_iter().flatten().flatten() {
        let field = |name: &str| read_trimmed(&index.path().join(name)).unwrap_or_default();
        let number = |name: &str| field(name).parse::<u32>().ok().filter(|&number| number > 0);
        let ways = number("ways_of_associativity");
        match (number("level"), field("type").as_str()) {
            (Some(1), "Instruction") => {
                core.instruction_cache_bytes = parse_size(&field("size")).unwrap_or(core.instruction_cache_bytes);
            }
            (Some(1), _) => {
                core.level1_ways = ways.unwrap_or(core.level1_ways);
                core.line_bytes = number("coherency_line_size").map_or(core.line_bytes, u64::from);
            }
            (Some(2), _) => core.level2_ways = ways.unwrap_or(core.level2_ways),
            _ => {}
        }
    }
    core
}

/// The kernel always prints KiB.
pub fn parse_size(text: &str) -> Option<u64> {
    text.strip_suffix('K')?.parse::<u64>().ok()?.checked_mul(1024).filter(|&bytes| bytes > 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_data_caches_and_leaves_missing_ones_unknown() {
        let root = tempfile::tempdir().unwrap();
        for (i, cache) in
            [["1", "Data", "48K"], ["1", "Instruction", "32K"], ["2", "Unified", "1280K"]].iter().enumerate()
        {
            let index = root.path().join(format!("index{i}"));
            fs::create_dir(&index).unwrap();
            for (name, value) in ["level", "type", "size"].iter().zip(cache) {
                fs::write(index.join(name), format!("{value}\n")).unwrap();
            }
        }
        let expected = Caches { level1_data: Some(48 << 10), level2: Some(1280 << 10), last_level: None };
        assert_eq!(Caches::read(root.path()), expected);

        fs::write(root.path().join("index0/coherency_line_size"), "128\n").unwrap();
        fs::write(root.path().join("index0/ways_of_associativity"), "0\n").unwrap();
        fs::write(root.path().join("index2/ways_of_associativity"), "20\n").unwrap();
        let typical = CoreModel::default();
        let expected = CoreModel { line_bytes: 128, level2_ways: 20, instruction_cache_bytes: 32 << 10, ..typical };
        assert_eq!(with_geometry(typical, root.path()), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_size_is_exact_or_unknown(kib: u64, shift in 0..64u32) {
            let kib = kib >> shift;
            let expected = u64::try_from(u128::from(kib) * 1024).ok().filter(|_| kib > 0);
            prop_assert_eq!(parse_size(&format!("{kib}K")), expected);
        }
    }
}
