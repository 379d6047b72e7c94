//! Internal to stallscope: what a machine is made of, from the /proc and /sys under a root folder, and SMBIOS.
//!
//! The serialized fields are the JSON of `stallscope machine`.
#![forbid(unsafe_code)]

mod channels;
mod cpus;
mod firmware;
mod memory_module;
mod names;
mod pci;
mod smbios;
mod system;

use std::path::Path;

pub use channels::Channels;
pub use cpus::{Cache, CoreType, Processors};
pub use firmware::{Firmware, Product, Slot};
pub use memory_module::MemoryModule;
pub use pci::{Device, Link};
use serde::Serialize;
pub use smbios::{LARGEST_TABLE, NotSmbios};
pub use system::{Allowance, Node, System};

#[derive(Debug, Default, Serialize)]
pub struct Inventory {
    #[serde(flatten)]
    pub processors: Processors,
    #[serde(flatten)]
    pub system: System,
    #[serde(flatten)]
    pub firmware: Firmware,
    pub pci_devices: Option<Vec<Device>>,
    /// Warnings, and why a part is missing.
    pub notes: Vec<String>,
}

impl Inventory {
    /// `root` stands for the machine, and `dump` for its SMBIOS tables. What neither gives is None.
    pub fn read(root: Option<&Path>, dump: Option<&[u8]>, with_serials: bool) -> Result<Self, NotSmbios> {
        let mut all = Self::default();
        if let Some(root) = root {
            let online = cpus::online(root);
            all.processors = Processors::read(root, &online, &mut all.notes);
            all.system = System::read(root, &online);
            all.pci_devices = pci::devices(root);
            all.notes.extend(all.pci_devices.iter().flatten().filter_map(Device::warning));
        }
        all.firmware = Firmware::read(root, dump, with_serials, &mut all.notes)?;
        // A guest's modules are made up.
        if all.system.hypervisor.is_none() {
            all.notes.extend(all.firmware.memory_channels.as_ref().and_then(Channels::warning));
        }
        Ok(all)
    }
}
