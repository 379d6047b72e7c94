//! A process's CPU quota and memory limit, under cgroup v1 or v2.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::Process;
use stallscope_evidence::Quota;

/// The folders of a process's cgroup and its ancestors, innermost first.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Cgroup {
    cpu: Vec<PathBuf>,
    memory: Vec<PathBuf>,
}

impl Cgroup {
    pub fn of(pid: u32) -> Self {
        Self { cpu: folders(pid, "cpu").unwrap_or_default(), memory: folders(pid, "memory").unwrap_or_default() }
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
fn folders(pid: u32, controller: &str) -> Option<Vec<PathBuf>> {
    let process = Process::new(pid as i32).ok()?;
    let groups = process.cgroups().ok()?.0;
    let version1 = groups.iter().find(|group| group.controllers.iter().any(|name| name == controller));
    let path = Path::new(&version1.or(groups.iter().find(|group| group.hierarchy == 0))?.pathname);

    let views = [(Process::myself().ok()?, PathBuf::from("/")), (process, format!("/proc/{pid}/root").into())];
    views.into_iter().find_map(|(viewer, root)| {
        viewer.mountinfo().ok()?.into_iter().find_map(|mount| {
            let is_it = if version1.is_some() {
                mount.fs_type == "cgroup" && mount.super_options.contains_key(controller)
            } else {
                mount.fs_type == "cgroup2"
            };
            let below = path.strip_prefix(&mount.root).ok().filter(|below| is_it && !below.starts_with(".."))?;
            let top = root.join(mount.mount_point.strip_prefix("/").ok()?);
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
        let quota =
            |count| Cgroup { cpu: folders[..count].iter().map(|f| f.path().into()).collect(), memory: vec![] }.quota();
        assert_eq!(quota(2), None);
        assert_eq!(quota(3).unwrap().cpus, 1.5);
        assert_eq!(quota(4), Some(Quota { cpus: 0.5, periods: 9, throttled_periods: 7 }));
    }
}
