//! Snapshots and dumps of real machines, against hwloc's and dmidecode's readings of them.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use stallscope_machine::{entry_names, parse_cpu_list};
use stallscope_testkit::in_corpus;

use crate::support::Scratch;

fn files(folder: &str, ending: &str) -> Vec<PathBuf> {
    let Some(folder) = in_corpus(&format!("machines/{folder}")) else { return Vec::new() };
    let all =
        Vec::from_iter(entry_names(&folder).iter().filter(|name| name.ends_with(ending)).map(|name| folder.join(name)));
    assert!(!all.is_empty());
    all
}

fn list<'a>(answer: &'a Value, name: &str) -> &'a [Value] {
    answer[name].as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn snapshots_agree_with_hwloc() {
    for archive in files("hwloc", ".tar.bz2") {
        let (scratch, name) = (Scratch::with(&[]), archive.display().to_string().replace(".tar.bz2", ""));
        let ours = scratch
            .answer(&format!("tar -xf '{}' && stallscope machine --format json --sysroot */", archive.display()));
        let reading =
            ["console", "xml"].iter().find_map(|ending| fs::read_to_string(format!("{name}.{ending}")).ok()).unwrap();
        let objects = |kind: &str| {
            let starts = [format!("{kind} L#"), format!("<object type=\"{}\"", kind.replace("L1d", "L1"))];
            Vec::from_iter(
                reading.lines().map(str::trim_start).filter(|line| starts.iter().any(|start| line.starts_with(start))),
            )
        };
        // hwloc leaves out what the cgroup withholds, and we show it beside the whole.
        if let Some(cpus) = ours["cgroup"]["cpus"].as_str() {
            let allowed =
                [cpus, ours["cgroup"]["nodes"].as_str().unwrap()].map(|text| parse_cpu_list(text).unwrap().len());
            let whole = [("cpus", "cpuset"), ("numa_nodes", "nodeset")].map(|(field, set)| {
                format!("complete_{set}=\"{:#010x}\"", (1u64 << ours[field].as_u64().unwrap()) - 1)
            });
            assert!(
                allowed == ["PU", "NUMANode"].map(|kind| objects(kind).len())
                    && whole.iter().all(|set| reading.contains(set)),
                "{name}"
            );
            continue;
        }
        // Where one CPU's mask contradicts the others', hwloc drops its package and cache, and keeps its node.
        let has_conflict = reading.contains("\n  L3Cache");
        let theirs = ["PU", "Core", if has_conflict { "NUMANode" } else { "Package" }, "NUMANode"]
            .map(|kind| objects(kind).len());
        assert_eq!(
            json!(["cpus", "cores", "packages", "numa_nodes"].map(|field| &ours[field])),
            json!(theirs),
            "{name}"
        );
        for (kind, level, own_kind) in [
            ("L1dCache", 1, "data"),
            ("L1iCache", 1, "instruction"),
            ("L2Cache", 2, "unified"),
            ("L3Cache", 3, "unified"),
        ] {
            let caches = Vec::from_iter(
                list(&ours, "caches").iter().filter(|it| it["level"] == level && it["kind"] == own_kind),
            );
            let mut covered = 0;
            for cache in caches {
                let bytes = cache["bytes"].as_u64().unwrap();
                let sizes = [
                    format!("size=\"{bytes}\""),
                    format!("size={}KiB", bytes >> 10),
                    format!("size={}MiB", (bytes + (1 << 19)) >> 20),
                ];
                let alike = objects(kind).iter().filter(|line| sizes.iter().any(|size| line.contains(size))).count();
                assert!(cache["instances"] == alike || has_conflict && level == 3, "{name}: {cache}");
                covered += alike;
            }
            assert_eq!(covered, objects(kind).len(), "{name}: {kind}");
        }
        let kinds = reading.matches("CPU kind #").count() + reading.matches("<cpukind ").count();
        assert_eq!(list(&ours, "core_types").len(), if kinds > 1 { kinds } else { 0 }, "{name}");
        assert_eq!(list(&ours, "memory_modules").len(), reading.matches("subtype=\"MemoryModule\"").count(), "{name}");
        for line in objects("PCI") {
            let device = list(&ours, "pci_devices")
                .iter()
                .find(|it| line.contains(&format!("busid={} id={}", it["address"], it["id"]).replace('"', "")));
            let link = device.expect(line)["link"]["gb_per_second"].as_f64().map(|rate| format!("link={rate:.2}GB/s"));
            assert!(link.map_or(!line.contains("link="), |link| line.contains(&link)), "{line}");
        }
    }
}

#[test]
fn dumps_agree_with_dmidecode_and_keep_their_serials_back() {
    for dump in files("smbios/u-root", ".bin") {
        let (scratch, reading) =
            (Scratch::with(&[]), fs::read_to_string(dump.with_extension("dmidecode.txt")).unwrap());
        let line = format!("stallscope machine --format json --smbios '{}'", dump.display());
        let (ours, plain) = (scratch.answer(&format!("{line} --serials")), scratch.answer(&line));
        let sections = |title: &str| {
            Vec::from_iter(
                reading
                    .split("\n\n")
                    .filter(|it| it.lines().nth(1) == Some(title))
                    .map(|it| Vec::from_iter(it.lines().map(str::trim))),
            )
        };
        // What we leave out must be a placeholder there.
        let agrees = |section: &[&str], name: &str, value: &Value, unit: &str| {
            let theirs =
                section.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim();
            let is_blank =
                ["", "Unknown", "Not Specified", "None", "Undefined"].contains(&theirs) || theirs.contains("O.E.M");
            assert!(
                if value.is_null() { is_blank } else { format!("{value}{unit}").replace('"', "") == theirs },
                "{dump:?}: {name} is {theirs}, not {value}"
            );
        };
        let (empty, modules): (Vec<_>, Vec<_>) =
            sections("Memory Device").into_iter().partition(|it| it.contains(&"Size: No Module Installed"));
        let counts = ["memory_modules", "empty_memory_slots", "slots"].map(|name| list(&ours, name).len());
        assert_eq!(counts, [modules.len(), empty.len(), sections("System Slot Information").len()], "{dump:?}");
        for (section, module) in modules.iter().zip(list(&ours, "memory_modules")) {
            agrees(section, "Size", &json!(module["bytes"].as_u64().unwrap() >> 30), " GB");
            agrees(section, "Speed", &module["rated_speed"], " MT/s");
            for (name, field) in [
                ("Locator", "locator"),
                ("Type", "kind"),
                ("Part Number", "part"),
                ("Rank", "ranks"),
                ("Serial Number", "serial"),
            ] {
                agrees(section, name, &module[field], "");
            }
        }
        agrees(&sections("BIOS Information")[0], "Version", &ours["firmware"]["version"], "");
        agrees(&sections("Base Board Information")[0], "Product Name", &ours["board"]["name"], "");
        assert!(!plain.to_string().contains("\"serial\":\""), "{dump:?}");
    }
}

#[test]
fn bare_tables_are_read_and_every_cpuinfo_names_its_design() {
    let scratch = Scratch::with(&[]);
    for file in files("smbios/dmidecode-rs", ".bin") {
        let ran = scratch.run(&format!("stallscope machine --smbios '{}'", file.display()));
        match fs::read(&file).unwrap().starts_with(b"_SM") {
            true => _ = ran.expect(1, "entry point without its table"),
            false => assert!(
                ran.expect(0, "").stdout.contains("Memory modules") && !ran.stdout.contains("broken"),
                "{ran:#?}"
            ),
        }
    }
    for file in files("cpuinfo", "") {
        let answer = scratch.answer(&format!(
            "mkdir -p proc; cat '{}' >proc/cpuinfo; stallscope machine --format json --sysroot .",
            file.display()
        ));
        let plain = |text: &str| text.to_lowercase().replace([' ', '-', '_'], "");
        // One file is named for the compiler's target, and not for the CPU in it.
        let label = if answer["cpu_id"] == "06-C6" { "arrowlake".into() } else { file.display().to_string() };
        let label = label
            .rsplit('-')
            .next()
            .unwrap()
            .trim_end_matches("_avx512")
            .trim_end_matches("_s")
            .replace("ampere1", "ampereone");
        assert!(
            plain(&answer["microarchitecture"].to_string()).contains(&plain(&label)),
            "{file:?}: {}",
            answer["microarchitecture"]
        );
    }
}
