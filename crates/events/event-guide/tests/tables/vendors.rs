//! Every entry of the vendors' tables, and ours against theirs.

use std::collections::HashMap;

use stallscope_catalog::{Catalog, CpuId, Layer, MetricInfo, Model, Table, key};
use stallscope_event_guide::Guide;
use stallscope_formulas::{Formula, Machine, check_syntax, resolve_on};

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
    let pairs = "frontend_bound bad_speculation backend_bound retiring memory_bound";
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
                code => (code % 251 + 100) as f64,
            };
            let in_percent = metric.unit.starts_with(['%', 'p']);
            Some(formula.value(&Vec::from_iter(formula.inputs.iter().map(count)))? * metric.scale.unwrap_or(1.0))
                .filter(|_| in_percent)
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
