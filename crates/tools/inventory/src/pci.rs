//! PCI devices, their links and their NUMA nodes.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde::Serialize;
use stallscope_machine::{entry_names, read_trimmed};

const NAME_LISTS: [&str; 2] = ["/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids"];
/// By class and subclass, or by class alone. Other devices are parts of the chipset.
const KINDS: &[(&str, &str)] = &[
    ("0104", "RAID"),
    ("0106", "SATA"),
    ("0108", "NVMe"),
    ("01", "storage"),
    ("0200", "Ethernet"),
    ("0207", "InfiniBand"),
    ("02", "network"),
    ("0302", "GPU"),
    ("03", "display"),
    ("0502", "CXL memory"),
    ("0b40", "coprocessor"),
    ("0c04", "Fibre Channel"),
    ("0c06", "InfiniBand"),
    ("12", "accelerator"),
];

#[derive(Debug, Serialize)]
pub struct Device {
    pub address: String,
    /// `VENDOR:DEVICE`, in hex.
    pub id: String,
    pub class: String,
    /// None for bridges and other parts of the chipset.
    pub kind: Option<&'static str>,
    pub name: Option<String>,
    pub driver: Option<String>,
    pub node: Option<u32>,
    pub link: Option<Link>,
    pub best_link: Option<Link>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Link {
    pub gigatransfers: f64,
    pub lanes: u32,
    /// In each direction.
    pub gb_per_second: f64,
}

pub(crate) fn devices(root: &Path) -> Option<Vec<Device>> {
    let top = Some(root.join("sys/bus/pci/devices")).filter(|top| top.is_dir())?;
    let list = NAME_LISTS.iter().find_map(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    let names = names_in(&list);
    let device = |address: String| {
        let folder = top.join(&address);
        let hex = |name: &str| Some(read_trimmed(&folder.join(name))?.strip_prefix("0x")?.to_owned());
        let (vendor, device, class) = (hex("vendor")?, hex("device")?, hex("class")?.get(..4)?.to_owned());
        let name = [(&*vendor, ""), (&*vendor, &*device)].map(|key| names.get(&key).copied());
        let driver = fs::read_link(folder.join("driver")).ok();
        Some(Device {
            id: format!("{vendor}:{device}"),
            kind: KINDS.iter().find(|(start, _)| class.starts_with(start)).map(|(_, kind)| *kind),
            name: name[0].map(|_| Vec::from_iter(name.into_iter().flatten()).join(" ")),
            driver: driver.and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned())),
            node: read_trimmed(&folder.join("numa_node")).and_then(|node| node.parse().ok()),
            link: Link::read(&folder, "current", 0x12),
            best_link: Link::read(&folder, "max", 0x0c),
            address,
            class,
        })
    };
    Some(entry_names(&top).into_iter().filter_map(device).collect())
}

/// By vendor and device. A vendor's own name has an empty device.
fn names_in(list: &str) -> HashMap<(&str, &str), &str> {
    let mut vendor = "";
    let lines = list.lines().filter_map(|line| line.split_once("  "));
    let keyed = lines.map(|(id, name)| {
        let device = id.strip_prefix('\t');
        vendor = if device.is_some() { vendor } else { id };
        ((vendor, device.unwrap_or("")), name)
    });
    keyed.collect()
}

impl Link {
    /// Before Linux 4.13 it is only in a register of the PCI Express capability.
    fn read(folder: &Path, which: &str, register: usize) -> Option<Self> {
        let field = |name: &str| read_trimmed(&folder.join(format!("{which}_link_{name}")));
        let listed = || Some((field("speed")?.split(' ').next()?.parse().ok()?, field("width")?.parse().ok()?));
        let (gigatransfers, lanes): (f64, u32) =
            listed().or_else(|| in_config(&fs::read(folder.join("config")).ok()?, register))?;
        let payload = if gigatransfers < 8.0 { 8.0 / 10.0 } else { 128.0 / 130.0 };
        let gb_per_second = gigatransfers * payload * f64::from(lanes) / 8.0;
        (1..=32).contains(&lanes).then_some(Self { gigatransfers, lanes, gb_per_second })
    }
}

fn in_config(config: &[u8], register: usize) -> Option<(f64, u32)> {
    const EXPRESS: u8 = 0x10;
    let next = |at: usize| config.get(at).map(|&pointer| usize::from(pointer & !3)).filter(|&pointer| pointer >= 0x40);
    let mut capabilities = std::iter::successors(next(0x34), |&at| next(at + 1)).take(48);
    let at = capabilities.find(|&at| config.get(at) == Some(&EXPRESS))? + register;
    let word = u16::from_le_bytes([*config.get(at)?, *config.get(at + 1)?]);
    let speed = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0].get(usize::from(word & 0xf).checked_sub(1)?)?;
    Some((*speed, u32::from(word >> 4 & 0x3f)))
}

impl Device {
    /// Idle links slow down to save power, so only lost lanes are worth a word.
    pub(crate) fn warning(&self) -> Option<String> {
        let (kind, now, best) = (self.kind?, self.link?.lanes, self.best_link?.lanes);
        (now < best)
            .then(|| format!("The {kind} device at {} uses {now} of its {best} lanes; check its slot.", self.address))
    }
}
