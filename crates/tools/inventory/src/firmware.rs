//! The board, its firmware, slots and memory modules. Offsets are those of the SMBIOS specification.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;
use stallscope_machine::{entry_names, read_trimmed};

use crate::smbios::{NotSmbios, Structure, Table};
use crate::{Channels, MemoryModule};

/// What makers leave in a field instead of filling it.
const PLACEHOLDERS: &[&str] = &[
    "to be filled",
    "default string",
    "not specified",
    "undefined",
    "unknown",
    "none",
    "system manufacturer",
    "system product name",
    "system version",
    "system serial",
];
const MEMORY_TYPES: &[(u64, &str)] = &[
    (0x03, "DRAM"),
    (0x07, "RAM"),
    (0x0f, "SDRAM"),
    (0x12, "DDR"),
    (0x13, "DDR2"),
    (0x14, "DDR2 FB-DIMM"),
    (0x18, "DDR3"),
    (0x1a, "DDR4"),
    (0x1b, "LPDDR"),
    (0x1c, "LPDDR2"),
    (0x1d, "LPDDR3"),
    (0x1e, "LPDDR4"),
    (0x1f, "non-volatile"),
    (0x20, "HBM"),
    (0x21, "HBM2"),
    (0x22, "DDR5"),
    (0x23, "LPDDR5"),
    (0x24, "HBM3"),
    (0x25, "MRDIMM"),
];

#[derive(Debug, Default, Serialize)]
pub struct Firmware {
    pub product: Option<Product>,
    pub board: Option<Product>,
    pub firmware: Option<Product>,
    pub slots: Option<Vec<Slot>>,
    /// Those that are installed.
    pub memory_modules: Option<Vec<MemoryModule>>,
    pub empty_memory_slots: Option<Vec<String>>,
    pub memory_channels: Option<Channels>,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Product {
    pub vendor: Option<String>,
    pub name: Option<String>,
    pub version: Option<String>,
    pub date: Option<String>,
    pub serial: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Slot {
    pub name: Option<String>,
    pub lanes: Option<u32>,
    pub in_use: Option<bool>,
}

impl Firmware {
    pub(crate) fn read(
        root: Option<&Path>,
        dump: Option<&[u8]>,
        with_serials: bool,
        notes: &mut Vec<String>,
    ) -> Result<Self, NotSmbios> {
        let own = root.filter(|_| dump.is_none()).and_then(|root| own_table(root, notes));
        let table = match dump.or(own.as_deref()).map(Table::parse) {
            Some(Err(error)) if dump.is_some() => return Err(error),
            Some(Err(_)) => {
                notes.push("The SMBIOS table is broken, so memory modules and slots are unknown.".into());
                None
            }
            table => table.and_then(Result::ok),
        };
        notes.extend(table.as_ref().and_then(|table| table.breaks_at).map(|offset| {
            format!("The SMBIOS table is broken from byte {offset} on, so modules and slots may be missing.")
        }));
        let mut all = table.map(|table| Self::of_table(&table)).unwrap_or_default();
        // These few fields need no root.
        let public = |names: [&str; 5]| Product::of(names.map(|name| identity(root.filter(|_| dump.is_none())?, name)));
        all.product =
            all.product.or_else(|| public(["sys_vendor", "product_name", "product_version", "", "product_serial"]));
        all.board = all.board.or_else(|| public(["board_vendor", "board_name", "board_version", "", "board_serial"]));
        all.firmware = all.firmware.or_else(|| public(["bios_vendor", "", "bios_version", "bios_date", ""]));
        if !with_serials {
            all.product.iter_mut().chain(&mut all.board).for_each(|product| product.serial = None);
            all.memory_modules.iter_mut().flatten().for_each(|module| module.serial = None);
        }
        Ok(all)
    }

    fn of_table(table: &Table) -> Self {
        let product = |kind: u8, offsets: [usize; 5]| {
            let first = table.of_kind(kind).next()?;
            Product::of(offsets.map(|offset| first.text(offset).filter(|_| offset > 0)))
        };
        // Video and flash memory are in arrays of their own.
        let other_arrays = table.of_kind(16).filter(|array| matches!(array.number(5, 1), Some(4..=7)));
        let other_arrays = std::collections::BTreeSet::from_iter(other_arrays.map(|array| array.number(2, 2)));
        let devices = table.of_kind(17).filter(|device| !other_arrays.contains(&device.number(4, 2)));
        let all = Vec::from_iter(devices.map(MemoryModule::of));
        let (empty, installed): (Vec<_>, Vec<_>) = all.iter().cloned().partition(|module| module.bytes == Some(0));
        let slots = Vec::from_iter(table.of_kind(9).map(Slot::of));
        Self {
            product: product(1, [4, 5, 6, 0, 7]),
            board: product(2, [4, 5, 6, 0, 7]),
            firmware: product(0, [4, 0, 5, 8, 0]),
            slots: (!slots.is_empty() || table.of_kind(0).next().is_some()).then_some(slots),
            memory_channels: Channels::of(&all).filter(|_| table.breaks_at.is_none()),
            empty_memory_slots: all
                .first()
                .map(|_| empty.into_iter().map(|it| it.locator.unwrap_or_default()).collect()),
            memory_modules: all.first().map(|_| installed),
        }
    }
}

fn own_table(root: &Path, notes: &mut Vec<String>) -> Option<Vec<u8>> {
    let entries = root.join("sys/firmware/dmi/entries");
    let mut names = entry_names(&entries);
    names.sort_by_key(|name| Vec::from_iter(name.split('-').map(|number| number.parse::<u32>().ok())));
    names.retain(|name| !name.starts_with("127-"));
    // Before Linux 4.2 there is only a file for each structure.
    let read = fs::read(root.join("sys/firmware/dmi/tables/DMI")).or_else(|error| {
        let each = names.iter().map(|name| fs::read(entries.join(name).join("raw")));
        if names.is_empty() { Err(error) } else { each.collect::<Result<Vec<_>, _>>().map(|all| all.concat()) }
    });
    let why = |error: &std::io::Error| match error.kind() {
        ErrorKind::PermissionDenied => {
            "Only root may read the SMBIOS table, which has the memory modules and slots. Use sudo, or --smbios with the file of `dmidecode --dump-bin`."
        }
        _ => "There is no SMBIOS table, so memory modules and slots are unknown.",
    };
    read.inspect_err(|error| notes.push(why(error).into())).ok()
}

pub(crate) fn identity(root: &Path, name: &str) -> Option<String> {
    ["sys/class/dmi/id", "sys/devices/virtual/dmi/id"].iter().find_map(|top| read_trimmed(&root.join(top).join(name)))
}

fn meaningful(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty() && !PLACEHOLDERS.iter().any(|it| text.to_lowercase().starts_with(it)))
}

impl Product {
    fn of(texts: [Option<String>; 5]) -> Option<Self> {
        let [vendor, name, version, date, serial] = texts.map(meaningful);
        Some(Self { vendor, name, version, date, serial }).filter(|product| *product != Self::default())
    }
}

impl Slot {
    fn of(slot: Structure) -> Self {
        let lanes = slot.number(6, 1).and_then(|width| [1, 2, 4, 8, 12, 16, 32].get((width as usize).checked_sub(8)?));
        let in_use = slot.number(7, 1).filter(|usage| matches!(usage, 3 | 4)).map(|usage| usage == 4);
        Self { name: slot.text(4), lanes: lanes.copied(), in_use }
    }
}

impl MemoryModule {
    fn of(device: Structure) -> Self {
        // All ones stand for "unknown", or for "see the longer field".
        let figure = |offset: usize, longer: Option<usize>| {
            match device.number(offset, 2)? {
                0xffff => device.number(longer?, 4),
                short => Some(short),
            }
            .filter(|&figure| figure > 0)
        };
        let bytes = device.number(0x0c, 2).and_then(|size| match size {
            0xffff => None,
            0x7fff => Some((device.number(0x1c, 4)? & 0x7fff_ffff) << 20),
            0x8000.. => Some((size & 0x7fff) << 10),
            _ => Some(size << 20),
        });
        let rated_speed = figure(0x15, Some(0x54));
        Self {
            locator: device.text(0x10),
            bank: meaningful(device.text(0x11)),
            bytes,
            kind: MEMORY_TYPES.iter().find(|(code, _)| Some(*code) == device.number(0x12, 1)).map(|(_, name)| *name),
            speed: figure(0x20, Some(0x58)).or(rated_speed),
            rated_speed,
            data_bits: figure(0x0a, None),
            ranks: device.number(0x1b, 1).map(|attributes| attributes & 0xf).filter(|&ranks| ranks > 0),
            vendor: meaningful(device.text(0x17)),
            part: meaningful(device.text(0x1a)),
            serial: meaningful(device.text(0x18)),
        }
    }
}
