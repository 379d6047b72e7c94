//! Packages, cores, their types and their caches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use stallscope_catalog::CpuId;
use stallscope_machine::{
    Pmu, Position, cpu_set, cpuinfo_fields, format_cpu_list, numbered_folders, online_cpus, parse_cpu_list, parse_size,
    read_trimmed, siblings,
};

use crate::names;

const CPUS: &str = "sys/devices/system/cpu";

/// The counts are of what is online.
#[derive(Debug, Default, Serialize)]
pub struct Processors {
    pub cpu_name: Option<String>,
    pub cpu_id: Option<String>,
    pub microarchitecture: Option<&'static str>,
    pub cpus: Option<usize>,
    pub cores: Option<usize>,
    pub packages: Option<usize>,
    /// The most that any core has.
    pub threads_per_core: Option<usize>,
    pub offline_cpus: Option<String>,
    /// Empty unless there are several.
    pub core_types: Vec<CoreType>,
    pub caches: Vec<Cache>,
}

#[derive(Debug, Serialize)]
pub struct CoreType {
    pub name: String,
    pub cpus: String,
    pub cores: usize,
}

/// Caches of one kind and size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Cache {
    pub level: u32,
    /// `data`, `instruction` or `unified`.
    pub kind: String,
    pub bytes: Option<u64>,
    pub line_bytes: Option<u32>,
    pub ways: Option<u32>,
    pub instances: usize,
    /// The most that share one.
    pub cpus_each: usize,
}

fn folder(root: &Path, cpu: u32) -> PathBuf {
    root.join(format!("{CPUS}/cpu{cpu}"))
}

pub(crate) fn online(root: &Path) -> Vec<u32> {
    let listed = Some(online_cpus(root)).filter(|cpus| !cpus.is_empty());
    let mut cpus = listed.unwrap_or_else(|| numbered_folders(&root.join(CPUS), "cpu"));
    // Old kernels list an offline CPU with the rest.
    cpus.retain(|&cpu| read_trimmed(&folder(root, cpu).join("online")).as_deref() != Some("0"));
    cpus
}

impl Processors {
    pub(crate) fn read(root: &Path, online: &[u32], notes: &mut Vec<String>) -> Self {
        let id = CpuId::read(root);
        let mut offline = numbered_folders(&root.join(CPUS), "cpu");
        offline.retain(|cpu| online.binary_search(cpu).is_err());
        let is_placed = online.iter().any(|&cpu| folder(root, cpu).join("topology").is_dir());
        let known = |count: usize| is_placed.then_some(count);
        let cores = cores(root, online);
        let own_caches = Vec::from_iter(online.iter().map(|&cpu| caches_of(root, cpu, online)));
        if own_caches.iter().all(Vec::is_empty) {
            notes.push("The kernel reports no caches; `stallscope machine --measure` finds their sizes.".into());
        }
        Self {
            cpu_name: cpuinfo_fields(root).remove("model name"),
            cpu_id: names::short_id(&id),
            microarchitecture: names::microarchitecture(&id),
            cpus: Some(online.len()).filter(|&count| count > 0),
            cores: known(cores.len()),
            packages: known(BTreeSet::from_iter(online.iter().map(|&cpu| Position::read(root, cpu).socket)).len()),
            threads_per_core: cores.iter().map(Vec::len).max().and_then(known),
            offline_cpus: (!offline.is_empty()).then(|| format_cpu_list(&offline)),
            core_types: core_types(root, online, &own_caches),
            caches: merged(own_caches),
        }
    }
}

/// Core numbers repeat between dies, and AMD's Bulldozer calls the two cores of a module siblings.
fn cores(root: &Path, cpus: &[u32]) -> Vec<Vec<u32>> {
    let mut cores = BTreeMap::<_, Vec<u32>>::new();
    for &cpu in cpus {
        cores.entry((siblings(root, cpu)[0], Position::read(root, cpu).core)).or_default().push(cpu);
    }
    cores.into_values().collect()
}

/// Each with the first CPU that shares it.
fn caches_of(root: &Path, cpu: u32, online: &[u32]) -> Vec<(Cache, u32)> {
    let top = folder(root, cpu).join("cache");
    let cache = |index: u32| {
        let folder = top.join(format!("index{index}"));
        let field = |name: &str| read_trimmed(&folder.join(name));
        let number = |name: &str| field(name)?.parse().ok().filter(|&number| number > 0);
        let mut sharers = cpu_set(&folder, "shared_cpu_list", "shared_cpu_map").unwrap_or_default();
        // For Bulldozer, old kernels leave out that a module shares all but its data caches.
        if field("type")? != "Data" {
            sharers = BTreeSet::from_iter(sharers.into_iter().chain(siblings(root, cpu))).into_iter().collect();
        }
        sharers.retain(|cpu| online.binary_search(cpu).is_ok());
        let cache = Cache {
            level: number("level")?,
            kind: field("type")?.to_lowercase(),
            bytes: field("size").and_then(|size| parse_size(&size)),
            line_bytes: number("coherency_line_size"),
            ways: number("ways_of_associativity"),
            instances: 1,
            cpus_each: sharers.len().max(1),
        };
        Some((cache, sharers.first().copied().unwrap_or(cpu)))
    };
    numbered_folders(&top, "index").into_iter().filter_map(cache).collect()
}

fn merged(by_cpu: Vec<Vec<(Cache, u32)>>) -> Vec<Cache> {
    let mut all = Vec::from_iter(BTreeSet::from_iter(by_cpu.into_iter().flatten()).into_iter().map(|(cache, _)| cache));
    all.dedup_by(|next, kept| {
        let is_alike = Cache { instances: kept.instances, cpus_each: kept.cpus_each, ..next.clone() } == *kept;
        if is_alike {
            (kept.instances, kept.cpus_each) = (kept.instances + 1, kept.cpus_each.max(next.cpus_each));
        }
        is_alike
    });
    all
}

/// Arm names each core's design. On x86 the PMUs tell the types apart, and else the data caches do.
fn core_types(root: &Path, online: &[u32], caches: &[Vec<(Cache, u32)>]) -> Vec<CoreType> {
    let (designs, pmus) = (arm_designs(root), Pmu::all(root));
    let of_pmu = |name: &str| {
        let listed = || parse_cpu_list(&read_trimmed(&root.join("sys/devices").join(name).join("cpus"))?);
        pmus.iter().find(|pmu| pmu.name == name).and_then(Pmu::cpus).or_else(listed)
    };
    let first_level = |own: &[(Cache, u32)]| own.iter().find(|(it, _)| it.kind == "data").and_then(|(it, _)| it.bytes);
    let (big, largest) = (of_pmu("cpu_core"), caches.iter().filter_map(|own| first_level(own)).max());
    let mut types = BTreeMap::<String, Vec<u32>>::new();
    for (&cpu, own) in online.iter().zip(caches) {
        let is_big = big.as_ref().map_or(first_level(own).is_none_or(|it| Some(it) == largest), |it| it.contains(&cpu));
        let name =
            designs.get(&cpu).cloned().unwrap_or_else(|| if is_big { "performance" } else { "efficiency" }.into());
        types.entry(name).or_default().push(cpu);
    }
    let several = types.len() > 1;
    let each = types.into_iter().rev().filter(|_| several);
    each.map(|(name, cpus)| CoreType { name, cores: cores(root, &cpus).len(), cpus: format_cpu_list(&cpus) }).collect()
}

fn arm_designs(root: &Path) -> BTreeMap<u32, String> {
    let text = read_trimmed(&root.join("proc/cpuinfo")).unwrap_or_default();
    let design = |paragraph: &str| {
        let field =
            |name: &str| paragraph.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim()));
        let hex = |name: &str| u32::from_str_radix(field(name)?.strip_prefix("0x")?, 16).ok();
        let id = CpuId::Arm { midr: hex("CPU implementer")? << 24 | 0xf << 16 | hex("CPU part")? << 4 };
        Some((field("processor")?.parse().ok()?, names::microarchitecture(&id).map_or(id.to_string(), String::from)))
    };
    text.split("\n\n").filter_map(design).collect()
}
