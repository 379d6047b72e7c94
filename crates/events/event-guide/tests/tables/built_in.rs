//! What must hold with nothing fetched.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stallscope_catalog::{Catalog, Contents, EventInfo, Heading, Model, Table};
use stallscope_event_guide::Guide;
use stallscope_formulas::{Formula, MachineFacts, resolve_on};

use crate::catalog_of;

struct Everything(bool);

impl MachineFacts for Everything {
    fn literal(&self, name: &str) -> Option<f64> {
        [("smt_on", self.0.into()), ("slots", 4.0)].into_iter().find(|it| it.0 == name).map(|it| it.1)
    }

    fn has_event(&self, _: &str, _: &str) -> bool {
        self.0
    }
}

fn registers(cpu: &str, name: &str) -> Result<String, String> {
    let encoded = Guide::new(&catalog_of(cpu), None).encode(name).map_err(|error| error.to_string())?.remove(0);
    Ok(format!("{} {}", encoded.perfevtsel.unwrap_or(encoded.config), encoded.config1))
}

#[test]
fn every_event_encodes_and_decodes_and_every_metric_has_its_events() {
    for (model, cpu) in Model::all() {
        let catalog = Catalog::of_cpu(cpu);
        let guide = Guide::new(&catalog, None);
        for event in catalog.built_in_events() {
            let encoded = guide
                .encode(&event.name)
                .unwrap()
                .into_iter()
                .find(|one| !event.pmu.starts_with("cpu_") || one.pmu == event.pmu);
            let encoded = encoded.unwrap();
            if event.is_in_core() {
                let decoded = guide
                    .decode(encoded.perfevtsel.as_ref().unwrap_or(&encoded.config), Some(&encoded.config1))
                    .unwrap();
                assert!(decoded.iter().flat_map(|one| &one.names).any(|known| known.name == event.name), "{event:?}");
            }
        }
        for (metric, facts) in catalog.built_in_metrics().iter().flat_map(|metric| [(metric, true), (metric, false)]) {
            for name in Formula::of(metric, &guide.resolver(), &Everything(facts)).unwrap().inputs {
                let event = resolve_on(&guide.resolver(), &metric.pmu, &name);
                let event = event.unwrap_or_else(|error| panic!("{} of {}: {error}", metric.name, model.name));
                let is_mapped =
                    guide.resolver().raw_encodings(&event).iter().any(|raw| {
                        !metric.pmu.starts_with("cpu_") || raw.pmu == metric.pmu || !raw.pmu.starts_with("cpu")
                    });
                assert!(is_mapped || name == "duration_time", "{name} in {} of {}", metric.name, model.name);
            }
        }
    }
}

#[test]
fn libpfms_spellings_give_its_values() {
    for (cpu, name, expected) in [
        ("06-3E", "ivb_ep::OFFCORE_RESPONSE_0:ANY_IFETCH", "0x5301b7 0x10244"),
        ("06-3E", "offcore_response_1:dmnd_data_rd:dmnd_rfo:llc_miss_local", "0x5301bb 0x3f80400003"),
        ("06-3E", "MEM_UOPS_RETIRED:LOCK_LOADS", "0x5321d0 0x0"),
        ("skylake", "INST_RETIRED:ANY_P:u:c=1:i", "0x1d100c0 0x0"),
        ("skylake", "MEM_LOAD_RETIRED:L1_HIT:L2_HIT:k=1:u=0", "0x5203d1 0x0"),
        ("skylake", "cpu/L1D.REPLACEMENT,cmask=2/u", "0x2510151 0x0"),
        ("skylake", "UNHALTED_CORE_CYCLES", "0x53003c 0x0"),
        ("skylake", "MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=30", "0x5301cd 0x1e"),
        ("core2", "BUS_TRANS_ANY:ALL_AGENTS", "0x536070 0x0"),
        ("core2", "BUS_TRANS_ANY:ALL_AGENTS:BOTH_CORES", "0x53e070 0x0"),
        ("spr", "OFFCORE_RESPONSE_1:DEMAND_RFO:L3_MISS", "0x53012b 0x3fbfc00002"),
        ("alderlake", "adl_grt::OCR:DEMAND_DATA_RD_ANY_RESPONSE", "0x5301b7 0x10001"),
        ("zen4", "de_no_dispatch_per_slot.backend_stalls", "0x100531ea0 0x0"),
        ("neoverse-v2", "stall_backend_mem", "0x4005 0x0"),
    ] {
        assert_eq!(registers(cpu, name).as_deref(), Ok(expected), "{name}");
    }
}

#[test]
fn a_wrong_name_says_what_is_wrong_with_it() {
    for (name, message) in [
        ("L1D.REPLACMENT", "did you mean `L1D.REPLACEMENT`?"),
        ("LSD.UOPS", "`stallscope catalog fetch`"),
        ("MEM_LOAD_RETIRED:L1_HITT", "did you mean `L1_HIT`?"),
        ("CYCLE_ACTIVITY:STALLS_TOTAL:STALLS_L3_MISS", "count it apart"),
        ("OFFCORE_RESPONSE_0:DMND_DATA:L3_MISS", "did you mean `DMND_DATA_RD`?"),
        ("OFFCORE_RESPONSE_0:ANY_RESPONSE:L3_MISS", "takes no supplier"),
        ("L1D:REPLACEMENT:c=256", "too wide for `cmask`"),
        ("hsw::L1D:REPLACEMENT", "this is for Intel Haswell"),
        ("BUS_TRANS_ANY.ALL_AGENTS", "says what comes closest"),
        ("L1D:REPLACEMENT:u=0", "counts in no mode"),
        ("memory_bound", "it is a metric"),
        ("L1-dcache-store-misses", "maps `L1-dcache-store-misses` to no event"),
    ] {
        assert!(registers("skylake", name).unwrap_err().contains(message), "{:?}", registers("skylake", name));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

    #[test]
    fn an_offcore_filter_decodes_to_a_name_that_encodes_to_it(requests in 1..0x1000u64, suppliers in 1..0x40u64, snoops in 1..0x80u64) {
        let (catalog, filter) = (catalog_of("ivytown"), format!("{:#x}", requests | suppliers << 17 | snoops << 31));
        let name = Guide::new(&catalog, None).decode("0x5301b7", Some(&filter)).unwrap().remove(0).names.remove(0).name;
        prop_assert_eq!(registers("ivytown", &name), Ok(format!("0x5301b7 {filter}")));
    }

    #[test]
    fn no_spelling_panics(name in "(skl|OCR|L1D|REPLACEMENT|OFFCORE_RESPONSE_0|L3_MISS|DMND_RFO|cpu|[:._=/ciuß1]|::){1,8}") {
        let catalog = catalog_of("skylake");
        let guide = Guide::new(&catalog, None);
        prop_assert!(guide.encode(&name).is_err() || name.contains(',') || guide.explain(&name).is_ok());
    }
}

#[test]
fn skymonts_fixed_counters_get_the_codes_that_the_kernel_knows() {
    let event = |(name, umask): (&str, u8)| EventInfo {
        name: name.into(),
        pmu: "cpu_atom".into(),
        terms: format!("event=0x0,umask={umask:#x}"),
        ..EventInfo::default()
    };
    let events = [("WASTED", 5), ("UNFETCHED", 6), ("RETIRED", 7)].map(event).into();
    let mut catalog = catalog_of("lunarlake");
    catalog.extra_tables = vec![Table::new(
        Heading { cpus: ".*".into(), ..Heading::default() },
        &Contents { events, ..Contents::default() },
    )];
    let code = |name| Guide::new(&catalog, None).encode(name).unwrap().remove(0).config;
    assert_eq!(["WASTED", "UNFETCHED", "RETIRED"].map(code), ["0x73", "0x19c", "0x2c2"]);
}
