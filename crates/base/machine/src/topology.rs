//! Which CPUs are online, and where each sits.

use std::collections::BTreeSet;
use std::path::Path;

use crate::{entry_names, read_trimmed};

/// Twice what Linux can be built for.
const MOST_CPUS: u32 = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub socket: i32,
    pub die: i32,
    pub core: i32,
    pub node: i32,
}

/// Reads a list such as `0,2-5`.
pub fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut ranges = Vec::new();
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        ranges.push((first <= last && last < MOST_CPUS).then_some((first, last))?);
    }
    ranges.sort_unstable();
    let mut cpus: Vec<u32> = Vec::new();
    for (first, last) in ranges {
        cpus.extend(cpus.last().map_or(first, |highest| first.max(highest + 1))..=last);
    }
    Some(cpus)
}

/// Reads a mask such as `00000001,0000ff00`.
fn parse_cpu_mask(text: &str) -> Option<Vec<u32>> {
    let digits = text.chars().rev().filter(|&digit| digit != ',').take(MOST_CPUS as usize / 4);
    let digits: Vec<u32> = digits.map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    Some((0..4 * digits.len() as u32).filter(|cpu| digits[*cpu as usize / 4] >> (cpu % 4) & 1 == 1).collect())
}

/// A set that the kernel gives as a list or, if it is old, only as a mask.
pub fn cpu_set(folder: &Path, list: &str, mask: &str) -> Option<Vec<u32>> {
    let listed = read_trimmed(&folder.join(list)).and_then(|text| parse_cpu_list(&text));
    listed.or_else(|| parse_cpu_mask(&read_trimmed(&folder.join(mask))?))
}

/// The CPUs of one core, in order. `cpu` is among them.
pub fn siblings(root: &Path, cpu: u32) -> Vec<u32> {
    let folder = root.join(format!("sys/devices/system/cpu/cpu{cpu}/topology"));
    cpu_set(&folder, "thread_siblings_list", "thread_siblings").filter(|all| all.contains(&cpu)).unwrap_or(vec![cpu])
}

/// The N of each entry that is `prefix` and then N, in order.
pub fn numbered_folders(folder: &Path, prefix: &str) -> Vec<u32> {
    let numbers = entry_names(folder).into_iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok());
    BTreeSet::from_iter(numbers).into_iter().collect()
}

pub fn format_cpu_list(cpus: &[u32]) -> String {
    let cpus = Vec::from_iter(BTreeSet::from_iter(cpus.iter().copied()));
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

pub fn online_cpus(root: &Path) -> Vec<u32> {
    // Sandboxes may hide sysfs.
    let from_proc = || {
        let stat = read_trimmed(&root.join("proc/stat")).unwrap_or_default();
        stat.lines().filter_map(|line| line.split(' ').next()?.strip_prefix("cpu")?.parse().ok()).collect()
    };
    let listed = read_trimmed(&root.join("sys/devices/system/cpu/online"));
    listed.and_then(|list| parse_cpu_list(&list)).unwrap_or_else(from_proc)
}

impl Position {
    /// A level that the kernel does not describe is number 0.
    pub fn read(root: &Path, cpu: u32) -> Self {
        let folder = root.join(format!("sys/devices/system/cpu/cpu{cpu}"));
        let id = |name: &str| read_trimmed(&folder.join("topology").join(name)).and_then(|id| id.parse().ok());
        let node = entry_names(&folder).iter().find_map(|name| name.strip_prefix("node")?.parse().ok());
        Self {
            socket: id("physical_package_id").unwrap_or(0),
            die: id("die_id").unwrap_or(0).max(0),
            core: id("core_id").unwrap_or(0),
            node: node.unwrap_or(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn lists_are_sorted_and_impossible_ones_refused() {
        assert_eq!(parse_cpu_list("7, 0-2,1-3"), Some(vec![0, 1, 2, 3, 7]));
        for text in ["", "3-1", "0,", "-1", "a", "0-99999999"] {
            assert_eq!(parse_cpu_list(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_list_reads_back(cpus in prop::collection::btree_set(0..64u32, 1..40)) {
            let cpus = Vec::from_iter(cpus);
            let mask = cpus.iter().fold(0u64, |mask, cpu| mask | 1 << cpu);
            prop_assert_eq!(parse_cpu_mask(&format!("{:x},{:08x}", mask >> 32, mask as u32)), Some(cpus.clone()));
            prop_assert_eq!(parse_cpu_list(&format_cpu_list(&cpus)), Some(cpus));
        }
    }
}
