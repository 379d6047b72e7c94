//! Our codes against libpfm's, which has the older CPUs too.

use std::fs::{self, File};
use std::process::Command;

use stallscope_catalog::{Catalog, PartKind};
use stallscope_event_guide::Guide;
use stallscope_testkit::in_project;

use crate::{catalog_of, expect_explained, vendor_tables};

const PMUS: &str = "core snb snb_ep ivb ivb_ep hsw hsw_ep bdw bdw_ep skl skx clx icl icx spr";

/// Where libpfm knows the name too.
fn differences(names: impl Fn(&mut Catalog) -> Vec<String>, fewest: usize) -> Option<Vec<(String, String)>> {
    let scratch = tempfile::tempdir().unwrap();
    let (oracle, list) = (scratch.path().join("oracle"), scratch.path().join("names"));
    let mut build = Command::new("cc");
    build
        .arg(in_project("crates/events/event-guide/tests/tables/encode_with_libpfm.c"))
        .args(["-lpfm", "-o"])
        .arg(&oracle);
    let builds = cfg!(target_arch = "x86_64") && build.output().unwrap().status.success();
    if !stallscope_testkit::is_met(builds, "libpfm for x86-64 is not installed") {
        return None;
    }
    let (mut differences, mut compared) = (Vec::new(), 0);
    for pmu in PMUS.split(' ') {
        let mut catalog = catalog_of(pmu);
        let names = Vec::from_iter(
            names(&mut catalog).iter().map(|name| format!("{pmu}::{}", name.replacen('.', ":", 1).replace('.', "_"))),
        );
        fs::write(&list, names.join("\n")).unwrap();
        let output = Command::new(&oracle)
            .env("LIBPFM_ENCODE_INACTIVE", "1")
            .stdin(File::open(&list).unwrap())
            .output()
            .unwrap();
        let (guide, codes) = (Guide::new(&catalog, None), String::from_utf8(output.stdout).unwrap());
        for (name, theirs) in names.into_iter().zip(codes.lines()).filter(|(_, codes)| *codes != "-") {
            let encoded = guide.encode(&name).unwrap().remove(0);
            let ours = format!("{} {}", encoded.perfevtsel.unwrap(), encoded.config1);
            compared += 1;
            differences.extend((ours != theirs).then(|| (name, format!("{theirs}, and ours is {ours}"))));
        }
    }
    assert!(compared >= fewest, "{compared}");
    Some(differences)
}

#[test]
fn the_built_in_codes_and_offcore_bits_are_libpfms() {
    let names = |catalog: &mut Catalog| {
        let events =
            catalog.built_in_events().iter().filter(|event| event.is_in_core() && !event.name.starts_with("OFFCORE"));
        let parts = catalog.offcore_parts("cpu").unwrap().into_iter().flat_map(|part| {
            let supplier = if part.kind == PartKind::Snoop { "NO_SUPP:" } else { "" };
            let request = if part.kind == PartKind::Request { "" } else { "DMND_RFO:" };
            part.names.into_iter().map(move |name| format!("OFFCORE_RESPONSE_1:{request}{supplier}{name}"))
        });
        events.map(|event| event.name.clone()).chain(parts).collect()
    };
    differences(names, 900).inspect(|differences| expect_explained("libpfm", differences));
}

#[test]
fn so_are_the_vendors_codes() {
    let Some(tables) = vendor_tables() else { return };
    let names = |catalog: &mut Catalog| {
        catalog.extra_tables = tables.into();
        let is_ours = |name: &str| catalog.built_in_events().iter().any(|event| event.name == name);
        let events = catalog.events().unwrap().into_iter().filter(|event| event.is_in_core() && !is_ours(&event.name));
        Vec::from_iter(std::collections::BTreeSet::from_iter(events.map(|event| event.name)))
    };
    differences(names, 900).inspect(|differences| expect_explained("libpfm-vendors", differences));
}
