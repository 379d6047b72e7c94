//! The machine or the cgroup that is surveyed: its processes and its pressure.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use procfs::CpuPressure;
use stallscope_machine::{cgroup_mounts, read_proc};
use stallscope_process::Error;

pub(super) enum Scope {
    Machine,
    /// These are its folders, in each hierarchy that has it.
    Cgroup(Vec<PathBuf>),
}

impl Scope {
    /// `name` is a path below the top of the hierarchy, or a folder.
    pub fn of_cgroup(name: &str) -> Result<Self, Error> {
        let mounts = cgroup_mounts("/".as_ref(), "/proc/self".as_ref());
        let path = Path::new(name);
        let below = mounts.iter().find_map(|mount| path.strip_prefix(&mount.point).ok());
        let below = below.or(path.strip_prefix("/").ok()).unwrap_or(path);
        let folders =
            Vec::from_iter(mounts.iter().map(|it| it.point.join(below)).filter(|it| it.join("cgroup.procs").exists()));
        Some(folders)
            .filter(|folders| !folders.is_empty())
            .map(Self::Cgroup)
            .ok_or_else(|| Error::NoCgroup(name.into()))
    }

    /// Returns None for the machine. A cgroup's include those of the cgroups below it.
    pub fn members(&self) -> Option<HashSet<u32>> {
        let Self::Cgroup(folders) = self else { return None };
        let (mut waiting, mut members) = (folders.clone(), HashSet::new());
        while let Some(folder) = waiting.pop() {
            members.extend(listed_in(&folder));
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            waiting.extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
        }
        Some(members)
    }

    /// Returns for how many microseconds some thread has been stalled on the CPU, on memory and on I/O.
    pub fn stalled_us(&self) -> Option<[u64; 3]> {
        // All three files begin with the same line.
        let total = |path: PathBuf| read_proc::<CpuPressure>(path).map(|pressure| pressure.some.total);
        let [cpu, memory, io] = ["cpu", "memory", "io"].map(|resource| match self {
            Self::Machine => total(Path::new("/proc/pressure").join(resource)),
            // A cgroup of the same name may stand empty in the unified hierarchy, while an older one has the processes.
            Self::Cgroup(folders) => folders.iter().find_map(|folder| {
                let is_empty =
                    fs::read_to_string(folder.join("cgroup.events")).is_ok_and(|it| it.contains("populated 0"));
                total(folder.join(format!("{resource}.pressure"))).filter(|_| !is_empty || folders.len() == 1)
            }),
        });
        Some([cpu?, memory?, io?])
    }
}

fn listed_in(folder: &Path) -> Vec<u32> {
    let list = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
    list.lines().filter_map(|pid| pid.parse().ok()).filter(|&pid| pid != 0).collect()
}
