//! Memory and its NUMA nodes, the hypervisor, and what the cgroup allows.

use std::path::Path;

use serde::Serialize;
use stallscope_machine::{Cgroup, Platform, cpu_set, format_cpu_list, numbered_folders, parse_size, read_trimmed};

use crate::firmware::identity;

/// By a word of the DMI names, the kernel's release or its clock sources. The first that fits is taken.
const HYPERVISORS: &[(&str, &str)] = &[
    ("WSL2", "Hyper-V (WSL2)"),
    ("Amazon EC2", "Amazon EC2"),
    ("Google", "Google Compute Engine"),
    ("VMware", "VMware"),
    ("VirtualBox", "VirtualBox"),
    ("Virtual Machine", "Hyper-V"),
    ("xen", "Xen"),
    ("kvm", "KVM"),
    ("KVM", "KVM"),
    ("hyperv", "Hyper-V"),
    ("QEMU", "QEMU"),
];

#[derive(Debug, Default, Serialize)]
pub struct System {
    pub kernel: Option<String>,
    pub hypervisor: Option<&'static str>,
    pub memory_bytes: Option<u64>,
    pub numa_nodes: Option<usize>,
    pub nodes: Vec<Node>,
    pub cgroup: Allowance,
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub id: u32,
    /// Empty for a node of memory alone.
    pub cpus: String,
    pub memory_bytes: Option<u64>,
    /// To each of the nodes in turn, where 10 is local.
    pub distances: Vec<u32>,
    /// Of faster memory that caches this node's.
    pub cache_bytes: Option<u64>,
}

/// None where nothing is withheld.
#[derive(Debug, Default, Serialize)]
pub struct Allowance {
    pub cpus: Option<String>,
    pub nodes: Option<String>,
    pub quota_cpus: Option<f64>,
    pub memory_bytes: Option<u64>,
}

impl System {
    pub(crate) fn read(root: &Path, online: &[u32]) -> Self {
        let top = root.join("sys/devices/system/node");
        let ids = numbered_folders(&top, "node");
        let nodes = Vec::from_iter(ids.iter().map(|&id| Node::read(&top.join(format!("node{id}")), id, online)));
        let with_memory = Vec::from_iter(nodes.iter().filter(|it| it.memory_bytes != Some(0)).map(|it| it.id));
        let cgroup = Cgroup::of(root, "self");
        let [cpus, mems] = cgroup.cpus_and_nodes();
        let if_fewer = |allowed: Option<Vec<u32>>, all: &[u32]| {
            allowed.filter(|it| all.iter().any(|one| it.binary_search(one).is_err())).map(|it| format_cpu_list(&it))
        };
        let kernel = read_trimmed(&root.join("proc/sys/kernel/osrelease"))
            .or_else(|| Some(read_trimmed(&root.join("proc/version"))?.split(' ').nth(2)?.into()));
        Self {
            hypervisor: hypervisor(root, kernel.as_deref()),
            kernel,
            memory_bytes: total_memory(&root.join("proc/meminfo")).or_else(|| {
                nodes.first().and(nodes.iter().try_fold(0u64, |sum, it| sum.checked_add(it.memory_bytes?)))
            }),
            // A kernel without NUMA has one node, and no folder for it.
            numa_nodes: (!online.is_empty()).then_some(nodes.len().max(1)),
            cgroup: Allowance {
                cpus: if_fewer(cpus, online),
                nodes: if_fewer(mems, &with_memory),
                quota_cpus: cgroup.quota().map(|quota| quota.cpus),
                memory_bytes: cgroup.memory_limit(),
            },
            nodes,
        }
    }
}

impl Node {
    fn read(folder: &Path, id: u32, online: &[u32]) -> Self {
        let mut cpus = cpu_set(folder, "cpulist", "cpumap").unwrap_or_default();
        cpus.retain(|cpu| online.binary_search(cpu).is_ok());
        let distances = read_trimmed(&folder.join("distance")).unwrap_or_default();
        Self {
            id,
            cpus: format_cpu_list(&cpus),
            memory_bytes: total_memory(&folder.join("meminfo")),
            distances: distances.split_whitespace().map_while(|word| word.parse().ok()).collect(),
            cache_bytes: read_trimmed(&folder.join("memory_side_cache/index1/size")).and_then(|size| size.parse().ok()),
        }
    }
}

fn total_memory(meminfo: &Path) -> Option<u64> {
    match read_trimmed(meminfo)?.split_once("MemTotal:")?.1.split_whitespace().next()? {
        "0" => Some(0),
        kibibytes => parse_size(&format!("{kibibytes}K")),
    }
}

fn hypervisor(root: &Path, kernel: Option<&str>) -> Option<&'static str> {
    let clocks = read_trimmed(&root.join("sys/devices/system/clocksource/clocksource0/available_clocksource"));
    let clues = [identity(root, "sys_vendor"), identity(root, "product_name"), kernel.map(String::from), clocks];
    let clues = Vec::from_iter(clues.into_iter().flatten()).join(" ");
    let name = HYPERVISORS.iter().find(|(word, _)| clues.contains(word)).map_or("unknown", |(_, name)| name);
    Platform::read(root).is_virtual.then_some(name)
}
