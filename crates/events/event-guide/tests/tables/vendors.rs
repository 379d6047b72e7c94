//! Every entry of the vendors' tables, and ours against theirs.

use std::collections::HashMap;

use stallscope_catalog::{Catalog, CpuId, Layer, MetricInfo, Model, Table, key};
use stallscope_event_guide::Guide;
use stallscope_formulas::{Formula, Machine, Tree, as_built_in, borrowed_for_diagnosis, check_syntax, resolve_on};
use stallscope_testkit::FakeRoot;

use crate::{bits, expect_explained, vendor_tables};

/// A catalog for each table, with that table alone.
fn each_table(tables: &[Table]) -> impl Iterator<Item = (String, Catalog)> {
    tables.iter().map(|table| {
        let midr = u32::from_str_radix(&table.heading.cpus[2..10], 16)
            .map(|part| CpuId::Arm { midr: part | table.heading.revision });
        let others = midr.into_iter().chain(CpuId::parse("AuthenticAMD-26-50"));
        let every_intel = (0..256).map(|model| CpuId::parse(&format!("06-{model:x}")).unwrap());
        let mut cpus = others.chain(Model::all().map(|(_, cpu)| cpu)).chain(every_intel);
        let mut catalog = Catalog::of_cpu(cpus.find(|cpu| table.heading.covers(cpu)).unwrap());
        catalog.extra_tables = vec![table.clone()];
        (format!("{} {:?}", catalog.model().name, table.heading.layer), catalog)
    })
}

#[test]
fn every_event_encodes_and_agrees_with_every_other_source() {
    let Some(tables) = vendor_tables() else { return };
    let (mut first, mut differences, mut compared) = (HashMap::new(), Vec::new(), 0);
    for (source, catalog) in each_table(tables) {
        for event in catalog.events().unwrap() {
            let own = (bits(&catalog, &event).unwrap(), event.pmu.clone());
            let core = if event.is_in_core() { event.pmu.clone() } else { String::new() };
            let (layer, other) =
                first.entry((catalog.cpu().to_string(), core, key(&event.name))).or_insert((event.layer, own.clone()));
            compared += usize::from(*layer != event.layer);
            if *other != own && *layer != event.layer {
                let lacks = |mask: u64| *other == ([own.0[0] | other.0[0] & mask, own.0[1]], own.1.clone());
                let kinds = [(0xffff_ffff_0000_0000, " lacks the upper unit mask"), (1 << 21, " lacks bit 21")];
                let kind = kinds.into_iter().find(|(mask, _)| lacks(*mask)).map_or("", |(_, words)| words);
                differences
                    .push((format!("{source} {}{kind}", event.name), format!("{own:x?}, and {other:x?} in {layer:?}")));
            }
        }
    }
    assert!(compared > 14_000, "{compared}");
    expect_explained("codes", &differences);
}

#[test]
fn every_built_in_event_is_in_the_vendors_tables_and_as_precise() {
    let Some(tables) = vendor_tables() else { return };
    let mut differences = Vec::new();
    for (source, catalog) in each_table(tables).filter(|(_, catalog)| catalog.model().is_known()) {
        let theirs =
            Vec::from_iter(catalog.events().unwrap().into_iter().filter(|event| event.layer != Layer::BuiltIn));
        for ours in catalog
            .built_in_events()
            .iter()
            .filter(|event| !event.needs_listing && !event.name.starts_with("OFFCORE_RESPONSE_"))
        {
            match theirs.iter().find(|event| key(&event.name) == key(&ours.name) && event.pmu == ours.pmu) {
                None => differences.push((format!("{source} {}", ours.name), "is missing".into())),
                Some(theirs) if theirs.layer == Layer::Perfmon && theirs.is_precise != ours.is_precise => {
                    differences.push((format!("{source} {}", ours.name), format!("precise: {}", theirs.is_precise)));
                }
                Some(_) => {}
            }
        }
    }
    expect_explained("names", &differences);
}

#[test]
fn composed_offcore_filters_are_the_vendors() {
    let Some(tables) = vendor_tables() else { return };
    let (mut differences, mut composed) = (Vec::new(), 0);
    for (source, catalog) in each_table(tables).filter(|(source, _)| source.ends_with("Linux")) {
        let bare = Catalog::of_cpu(catalog.cpu().clone());
        for event in catalog.events().unwrap().iter().filter(|event| event.terms.contains("offcore_rsp")) {
            let Ok(ours) = resolve_on(&Guide::new(&bare, None).resolver(), &event.pmu, &event.name) else { continue };
            let Some(ours) = ours.encodings().iter().find(|one| one.pmu == event.pmu) else { continue };
            let theirs = bits(&catalog, event).unwrap();
            composed += 1;
            if ours.config[..2] != theirs {
                differences.push((
                    format!("{source} {}", event.name),
                    format!("{theirs:x?}, and we compose {:x?}", &ours.config[..2]),
                ));
            }
        }
    }
    assert!(composed > 400, "{composed}");
    expect_explained("offcore", &differences);
}

#[test]
fn every_metric_parses_and_finds_its_events() {
    let Some(tables) = vendor_tables() else { return };
    let (mut differences, mut parsed) = (Vec::new(), 0);
    for (source, catalog) in each_table(tables) {
        let guide = Guide::new(&catalog, None);
        let resolver = &guide.resolver();
        let mut known = HashMap::new();
        for metric in catalog.metrics().unwrap().iter().filter(|metric| metric.layer != Layer::BuiltIn) {
            [&metric.expression, &metric.suspect]
                .into_iter()
                .filter(|text| !text.is_empty())
                .for_each(|text| check_syntax(text).unwrap());
            parsed += 1;
            for name in Formula::of(metric, resolver, &Machine { resolver, root: None, counts_whole_cpus: true })
                .unwrap()
                .inputs
            {
                known.entry(name.clone()).or_insert_with(|| {
                    let error = resolve_on(resolver, &metric.pmu, &name).err();
                    differences.extend(error.map(|error| {
                        (format!("{source} {name}"), error.to_string().lines().next().unwrap().to_owned())
                    }));
                });
            }
        }
    }
    assert!(parsed > 4_500, "{parsed}");
    expect_explained("inputs", &differences);
}

#[test]
fn our_top_down_formulas_give_the_vendors_values() {
    let Some(tables) = vendor_tables() else { return };
    let pairs = "frontend_bound bad_speculation backend_bound retiring memory_bound fetch_latency branch_mpki";
    let (mut differences, mut compared) = (Vec::new(), 0);
    for (source, catalog) in each_table(tables).filter(|(_, catalog)| catalog.model().is_known()) {
        let (guide, all) = (Guide::new(&catalog, None), catalog.metrics().unwrap());
        let resolver = &guide.resolver();
        // Each code gets a count of its own, and cycles and slots outnumber the rest.
        let value = |metric: &MetricInfo| {
            let formula =
                Formula::of(metric, resolver, &Machine { resolver, root: None, counts_whole_cpus: true }).ok()?;
            let count = |name: &String| match resolver.raw_encodings(&resolve_on(resolver, &metric.pmu, name).unwrap())
                [0]
            .config[0]
            {
                0x3c | 0x76 | 0x11 => 1000.0,
                0x400 => 6000.0,
                0x4a3 | 0x400_04a3 => 900.0,
                // The front end's latency is only a part of its slots.
                0x400_019c | 0x500_019c | 0x600_019c | 0x8600 | 0x7271 | 0x1_0600_01a0 | 0x1_0800_01a0 => 15.0,
                0x100d | 0x10ad => 10.0,
                code => (code % 251 + 100) as f64,
            };
            let is_comparable = metric.is_in_percent() || metric.name == "branch_mpki";
            Some(formula.value(&Vec::from_iter(formula.inputs.iter().map(count)))? * metric.scale.unwrap_or(1.0))
                .filter(|_| is_comparable)
        };
        for ours in catalog.built_in_metrics().iter().filter(|metric| pairs.split(' ').any(|name| name == metric.name))
        {
            let is_same = |other: &&MetricInfo| {
                ours.also.iter().chain([&ours.name]).any(|name| name.eq_ignore_ascii_case(&other.name))
            };
            let theirs =
                all.iter().filter(|other| other.layer != Layer::BuiltIn && other.pmu == ours.pmu).find(is_same);
            let Some((own, other)) = value(ours).zip(theirs.and_then(value)) else { continue };
            compared += 1;
            if (own - other).abs() > 1e-6 {
                differences.push((format!("{source} {}", ours.name), format!("{other}, and ours is {own}")));
            }
        }
    }
    assert!(compared > 80, "{compared}");
    expect_explained("formulas", &differences);
}

#[test]
fn the_tscs_frequency_is_one_cpus_and_intels_top_down_means_its_ticks() {
    let Some(tables) = vendor_tables() else { return };
    let (_, catalog) = each_table(tables).find(|(source, _)| source == "sapphirerapids Perfmon").unwrap();
    let root =
        FakeRoot::intel_server().file("proc/cpuinfo", "bogomips : 4000").file("sys/devices/system/cpu/online", "0-191");
    let guide = Guide::new(&catalog, None);
    let machine = Machine { resolver: &guide.resolver(), root: Some(root.path()), counts_whole_cpus: false };
    // One CPU runs for 10 s at 3 GHz, with a TSC of 2 GHz.
    let count = |name: &String| {
        if name == "duration_time" {
            1e10
        } else if name.contains("REF_TSC") {
            2e10
        } else {
            3e10
        }
    };
    let value = |name: &str| {
        let metric = catalog.metric_within(Layer::Perfmon, "cpu", name).unwrap().unwrap();
        let formula = Formula::of(&metric, machine.resolver, &machine).unwrap();
        formula.value(&Vec::from_iter(formula.inputs.iter().map(count))).unwrap()
    };
    assert_eq!(
        ["cpu_operating_frequency", "Info_System_Core_Frequency", "Info_System_CPUs_Utilized"].map(value),
        [3.0, 3.0, 1.0]
    );
}

#[test]
fn diagnose_borrows_the_shares_that_are_not_built_in() {
    let Some(tables) = vendor_tables() else { return };
    let borrowed = |cpu: &str| {
        let mut catalog = crate::catalog_of(cpu);
        catalog.extra_tables = tables.to_vec();
        Vec::from_iter(borrowed_for_diagnosis(&catalog).iter().filter_map(|metric| as_built_in(metric, 0.25)))
    };
    let of_zen_6 = borrowed("AuthenticAMD-26-50");
    assert!(
        ["frontend_bound", "retiring", "memory_bound"].iter().all(|name| of_zen_6.contains(&(name.to_string(), 0.25))),
        "{of_zen_6:?}"
    );
    assert_eq!(borrowed("sapphirerapids"), []);
}

#[test]
fn each_vendors_top_down_metrics_form_a_tree() {
    let Some(tables) = vendor_tables() else { return };
    let mut seen = HashMap::new();
    for (source, catalog) in each_table(tables) {
        let tree = Tree::of(&catalog).unwrap();
        let is_memory = |name: &str| name.ends_with("dram_bound") || name == "L3_Miss_Bound";
        let in_memory = tree.nodes.iter().find(|node| is_memory(&node.info.name));
        let first_level = tree.nodes.iter().filter(|node| node.level == 1).count();
        seen.insert(source, (first_level, tree.depth(), in_memory.and_then(|node| node.event_to_sample(&catalog))));
    }
    let precise = |name: &str| Some(format!("{name}:P"));
    assert_eq!(seen["sapphirerapids Linux"], (4, 6, precise("MEM_LOAD_RETIRED.L3_MISS")));
    assert_eq!(seen["sapphirerapids Perfmon"], (4, 6, precise("MEM_LOAD_RETIRED.L3_MISS")));
    assert_eq!(seen["icelakex Perfmon"].0, 4);
    assert_eq!(seen["alderlake Linux"], (8, 6, Some("cpu_core/MEM_LOAD_RETIRED.L3_MISS/P".into())));
    assert_eq!([&seen["zen4 Linux"], &seen["neoverse-v3 ArmTelemetry"]], [&(5, 2, None), &(4, 4, None)]);
}
