//! A process's CPU quota, CPU set and memory limit, under cgroup v1 or v2.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{cgroup_mounts, parse_cpu_list, read_trimmed};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub cpus: f64,
    pub periods: u64,
    pub throttled_periods: u64,
}

impl Quota {
    /// Returns it with the counts since an earlier reading.
    pub fn since(&self, earlier: &Self) -> Self {
        let periods = self.periods.saturating_sub(earlier.periods);
        Self {
            cpus: self.cpus,
            periods,
            throttled_periods: self.throttled_periods.saturating_sub(earlier.throttled_periods),
        }
    }
}

/// The folders of a process's cgroup and its ancestors, innermost first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cgroup {
    cpu: Vec<PathBuf>,
    cpuset: Vec<PathBuf>,
    memory: Vec<PathBuf>,
}

impl Cgroup {
    /// `process` is a PID, or `self`.
    pub fn of(root: &Path, process: &str) -> Self {
        let [cpu, cpuset, memory] =
            ["cpu", "cpuset", "memory"].map(|controller| folders(root, process, controller).unwrap_or_default());
        Self { cpu, cpuset, memory }
    }

    /// The CPUs and the NUMA nodes that it may use.
    pub fn cpus_and_nodes(&self) -> [Option<Vec<u32>>; 2] {
        ["cpus", "mems"].map(|kind| {
            let names =
                [format!("cpuset.{kind}.effective"), format!("cpuset.effective_{kind}"), format!("cpuset.{kind}")];
            self.cpuset.iter().find_map(|folder| names.iter().find_map(|name| parse_cpu_list(&read(folder, name))))
        })
    }

    pub fn memory_limit(&self) -> Option<u64> {
        // Version 1 writes a huge number for no limit.
        const NONE_ABOVE: u64 = 1 << 60;
        let limit = |folder: &PathBuf| {
            ["memory.max", "memory.limit_in_bytes"].iter().find_map(|name| read(folder, name).trim().parse().ok())
        };
        self.memory.iter().filter_map(limit).filter(|&bytes| bytes < NONE_ABOVE).min()
    }

    /// The tightest quota, with its counts since the cgroup was made.
    pub fn quota(&self) -> Option<Quota> {
        self.cpu.iter().filter_map(|folder| quota_in(folder)).min_by(|a, b| a.cpus.total_cmp(&b.cpus))
    }

    /// How often a memory limit has forced reclaim.
    pub fn memory_limit_hits(&self) -> u64 {
        let hits = |folder: &PathBuf| {
            let events = read(folder, "memory.events");
            field(&events, "max") + field(&events, "high") + read(folder, "memory.failcnt").trim().parse().unwrap_or(0)
        };
        self.memory.iter().map(hits).sum()
    }
}

/// Tries our own mounts, which show the ancestors too, then those inside the process's container.
fn folders(root: &Path, process: &str, controller: &str) -> Option<Vec<PathBuf>> {
    let own = root.join("proc").join(process);
    // Each line has a hierarchy's number, its controllers, and a path that may hold any byte.
    let lines = fs::read(own.join("cgroup")).unwrap_or_default();
    let groups = Vec::from_iter(lines.split(|&byte| byte == b'\n').filter_map(|line| {
        let [_, controllers, path] = Vec::from_iter(line.splitn(3, |&byte| byte == b':'))[..] else { return None };
        Some((String::from_utf8_lossy(controllers), Path::new(OsStr::from_bytes(path))))
    }));
    let version1 = groups.iter().find(|(controllers, _)| controllers.split(',').any(|name| name == controller));
    let listed =
        version1.or(groups.iter().find(|(controllers, _)| controllers.is_empty())).map(|(_, path)| path.into());
    // Snapshots may have only this older file.
    let path: PathBuf = listed.or_else(|| read_trimmed(&own.join("cpuset")).map(PathBuf::from))?;

    let views = [(root.join("proc/self"), root.to_owned()), (own.clone(), own.join("root"))];
    views.into_iter().find_map(|(viewer, top)| {
        cgroup_mounts(root, &viewer).into_iter().find_map(|mount| {
            let is_it = mount.options.iter().any(|it| it == controller) || mount.is_unified && version1.is_none();
            let below = path.strip_prefix(&mount.shows).ok().filter(|below| is_it && !below.starts_with(".."))?;
            let top = top.join(mount.point.strip_prefix("/").ok()?);
            top.join(below).is_dir().then(|| below.ancestors().map(|level| top.join(level)).collect())
        })
    })
}

fn quota_in(folder: &Path) -> Option<Quota> {
    let limits =
        [read(folder, "cpu.max"), read(folder, "cpu.cfs_quota_us"), read(folder, "cpu.cfs_period_us")].join(" ");
    // "max" and -1 both mean that there is no quota.
    let mut numbers = limits.split_whitespace().map(|number| number.parse::<u64>().ok().filter(|&number| number > 0));
    let (quota, period) = (numbers.next()??, numbers.next()??);
    let stat = read(folder, "cpu.stat");
    Some(Quota {
        cpus: quota as f64 / period as f64,
        periods: field(&stat, "nr_periods"),
        throttled_periods: field(&stat, "nr_throttled"),
    })
}

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap_or_default()
}

fn field(table: &str, name: &str) -> u64 {
    table.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        folder
    }

    #[test]
    fn the_tightest_ancestor_counts_under_either_version() {
        let folders = [
            folder(&[("cpu.max", "max 100000\n")]),
            folder(&[("cpu.cfs_quota_us", "-1\n"), ("cpu.cfs_period_us", "100000\n")]),
            folder(&[("cpu.cfs_quota_us", "150000\n"), ("cpu.cfs_period_us", "100000\n")]),
            folder(&[("cpu.max", "50000 100000\n"), ("cpu.stat", "usage_usec 1\nnr_periods 9\nnr_throttled 7\n")]),
        ];
        let quota = |count| {
            Cgroup { cpu: folders[..count].iter().map(|f| f.path().into()).collect(), ..Cgroup::default() }.quota()
        };
        assert_eq!(quota(2), None);
        assert_eq!(quota(3).unwrap().cpus, 1.5);
        assert_eq!(quota(4), Some(Quota { cpus: 0.5, periods: 9, throttled_periods: 7 }));
    }
}
