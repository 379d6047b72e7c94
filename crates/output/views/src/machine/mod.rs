//! What a machine is made of, and what it was measured to do.

mod measured;
mod sections;

use sections::{joined, section, size};
use serde::Serialize;
use stallscope_inventory::{
    Cache, Channels, Device, Firmware, Inventory, Link, MemoryModule, Processors, Product, System,
};
use stallscope_machine::Measured;

use crate::data::document;
use crate::grid::{Cell, Grid, paragraphs};
use crate::lines::{bold, wrapped};
use crate::notes;
use crate::units::{bytes, count};

pub fn json(inventory: &Inventory, measured: Option<&Measured>) -> String {
    #[derive(Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        inventory: &'a Inventory,
        measured: Option<&'a Measured>,
    }
    document(Whole { inventory, measured })
}

pub fn text(inventory: &Inventory, measured: Option<&Measured>) -> String {
    let Inventory { processors, system, firmware, .. } = inventory;
    let title = joined(
        [processors.cpu_name.clone(), processors.microarchitecture.map(String::from), processors.cpu_id.clone()],
        ", ",
    );
    let facts = of_processors(processors).into_iter().chain(of_system(system)).chain(of_firmware(firmware));
    let facts = facts
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| wrapped(&text, &format!("  {name:12}"), &" ".repeat(14)));
    let devices = Vec::from_iter(inventory.pci_devices.iter().flatten().filter(|device| device.kind.is_some()));
    let sections = [
        if title.is_empty() { String::new() } else { bold(&title) } + &String::from_iter(facts),
        section("Caches", Grid::whole(&processors.caches, cache)),
        section("NUMA nodes", nodes(system)),
        section("Memory modules", modules(firmware.memory_modules.as_deref().unwrap_or_default())),
        section("PCI devices", Grid::whole(&devices, |it| device(it))),
    ];
    paragraphs(
        sections.into_iter().chain(measured.into_iter().flat_map(measured::sections)).chain([notes(&inventory.notes)]),
    )
}

fn of_processors(it: &Processors) -> Vec<(&'static str, String)> {
    let counted = [(it.packages, "package"), (it.cores, "core"), (it.cpus, "CPU")]
        .map(|(number, noun)| Some(count(number?, noun)));
    let smt =
        it.threads_per_core.map(|most| if most > 1 { format!("up to {most} threads a core") } else { "no SMT".into() });
    let types = it.core_types.iter().map(|it| Some(format!("{} {} (CPUs {})", it.cores, it.name, it.cpus)));
    vec![
        ("CPUs", joined([Some(joined(counted, ", ")), smt], "; ")),
        ("Core types", joined(types, ", ")),
        ("Offline", it.offline_cpus.clone().unwrap_or_default()),
    ]
}

fn of_system(it: &System) -> Vec<(&'static str, String)> {
    let limits = [
        it.cgroup.cpus.as_ref().map(|cpus| format!("CPUs {cpus}")),
        it.cgroup.nodes.as_ref().map(|nodes| format!("nodes {nodes}")),
        it.cgroup.quota_cpus.map(|cpus| format!("the time of {cpus:.2} CPUs")),
        it.cgroup.memory_bytes.map(|limit| format!("{} of memory", bytes(limit))),
    ];
    vec![
        ("Memory", joined([it.memory_bytes.map(bytes), it.numa_nodes.map(|nodes| count(nodes, "NUMA node"))], ", ")),
        ("Kernel", it.kernel.clone().unwrap_or_default()),
        ("Hypervisor", it.hypervisor.unwrap_or_default().into()),
        ("Limited to", joined(limits, "; ")),
    ]
}

fn of_firmware(it: &Firmware) -> Vec<(&'static str, String)> {
    let product = |product: &Option<Product>| {
        let Some(Product { vendor, name, version, date, serial }) = product else { return String::new() };
        let serial = serial.as_ref().map(|serial| format!("(serial {serial})"));
        let vendor = &vendor.clone().filter(|vendor| !name.as_ref().is_some_and(|name| name.starts_with(vendor)));
        joined([vendor, name, version, date, &serial].map(Option::clone), " ")
    };
    let slots = it.slots.as_deref().unwrap_or_default();
    let free = Vec::from_iter(slots.iter().filter(|slot| slot.in_use == Some(false)));
    let names = Some(joined(free.iter().take(12).map(|slot| slot.name.clone()), ", "))
        .filter(|names| !names.is_empty() && free.len() <= 12);
    let slots = slots.first().map(|_| format!("{} free of {}", free.len(), slots.len()));
    let filled = it.memory_modules.as_ref().zip(it.empty_memory_slots.as_ref());
    let filled =
        filled.map(|(used, empty)| format!("{} of {} filled", used.len(), count(used.len() + empty.len(), "slot")));
    let peak = it.memory_channels.as_ref().map(|Channels { used, peak_gb_per_second: peak, .. }| match used {
        Some(used) => format!("a peak of {peak:.1} GB/s from {}", count(*used, "channel")),
        None => format!("at most {peak:.1} GB/s, if each module has a channel of its own"),
    });
    vec![
        ("System", product(&it.product)),
        ("Board", product(&it.board)),
        ("Firmware", product(&it.firmware)),
        ("Card slots", joined([slots, names], ": ")),
        ("Modules", joined([filled, peak], "; ")),
    ]
}

fn cache(it: &Cache) -> [(&'static str, Cell); 6] {
    let amount = |text: Option<String>| Cell::Amount(text.unwrap_or("-".into()));
    [
        ("Level", Cell::Text(format!("L{} {}", it.level, it.kind))),
        ("Size", amount(it.bytes.map(size))),
        ("Count", Cell::Count(it.instances as u64)),
        ("CPUs each", Cell::Count(it.cpus_each as u64)),
        ("Ways", amount(it.ways.map(|ways| ways.to_string()))),
        ("Line", amount(it.line_bytes.map(|line| line.to_string()))),
    ]
}

fn nodes(system: &System) -> Grid {
    let is_telling = system.nodes.len() > 1 || system.nodes.iter().any(|node| node.cache_bytes.is_some());
    Grid::whole(if is_telling { &system.nodes } else { &[] }, |it| {
        let cache = it.cache_bytes.map(|size| format!("({} cache)", bytes(size)));
        [
            ("Node", Cell::Count(it.id.into())),
            ("Memory", Cell::Amount(joined([it.memory_bytes.map(bytes), cache], " "))),
            ("Distances", Cell::Text(joined(it.distances.iter().map(|it| Some(it.to_string())), " "))),
            ("CPUs", Cell::Text(it.cpus.clone())),
        ]
    })
}

fn modules(all: &[MemoryModule]) -> Grid {
    Grid::whole(all, |it| {
        let rated = it.rated_speed.filter(|&rated| Some(rated) != it.speed).map(|rated| format!("of {rated}"));
        let serial = it.serial.as_ref().map(|serial| format!("(serial {serial})"));
        [
            ("Slot", it.locator.as_ref().into()),
            ("Size", Cell::Amount(it.bytes.map_or("-".into(), bytes))),
            ("Type", it.kind.into()),
            ("MT/s", Cell::Amount(joined([it.speed.map(|speed| speed.to_string()), rated], " "))),
            ("Ranks", Cell::Amount(it.ranks.map_or("-".into(), |ranks| ranks.to_string()))),
            ("Part", Cell::Text(joined([it.vendor.clone(), it.part.clone(), serial], " "))),
        ]
    })
}

fn device(it: &Device) -> [(&'static str, Cell); 5] {
    let link = |it: Link| format!("{} GT/s x{}, {:.1} GB/s", it.gigatransfers, it.lanes, it.gb_per_second);
    let driver = it.driver.as_ref().map(|driver| format!("({driver})"));
    [
        ("Address", Cell::Text(it.address.clone())),
        ("Kind", it.kind.into()),
        ("Node", it.node.into()),
        ("Link", it.link.map(link).into()),
        ("Device", Cell::Text(joined([Some(it.name.clone().unwrap_or(it.id.clone())), driver], " "))),
    ]
}
