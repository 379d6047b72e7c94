//! Event lists as people type them, on several kinds of machine.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stallscope_catalog::Catalog;
use stallscope_event_syntax::{Absence, Event, Levels, Pool, Resolver, Source, TracefsGap};
use stallscope_machine::Pmu;
use stallscope_testkit::{FakeRoot, in_corpus};

fn resolve(root: &FakeRoot, list: &str) -> Result<Vec<Event>, String> {
    let (pmus, mut events) = (Pmu::all(root.path()), Vec::new());
    let catalog = &Catalog::of_machine(root.path());
    let resolver = Resolver { pmus: &pmus, find_tracefs: || Err(TracefsGap::Unmounted), catalog };
    resolver.extend(&mut events, list).map(|()| events).map_err(|error| error.to_string())
}

fn encoded(root: &FakeRoot, list: &str) -> String {
    let events = resolve(root, list).unwrap();
    events.iter().flat_map(Event::encodings).map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

#[test]
fn every_form_of_name_gives_the_kernels_numbers() {
    let root = FakeRoot::intel_server();
    for (typed, expected) in [
        ("cycles", "cpu type=0 config=0x0"),
        ("Branch-Instructions", "cpu type=0 config=0x4"),
        ("cs", "software type=1 config=0x3"),
        ("L1-dcache-load-misses", "cpu type=3 config=0x10000"),
        ("L2-store-misses", "cpu type=3 config=0x10102"),
        ("dTLB-misses", "cpu type=3 config=0x10003"),
        ("branch-load-misses", "cpu type=3 config=0x10005"),
        ("r1a8", "cpu type=4 config=0x1a8"),
        ("cpu/r1a8/", "cpu type=4 config=0x1a8"),
        ("cpu/event=0xd0,umask=0x21,name=lock_loads/", "cpu type=4 config=0x21d0"),
        ("cpu/config=0x5301b7,config1=0x10244,name=ANY_IFETCH/", "cpu type=4 config=0x5301b7 config1=0x10244"),
        ("cpu/event=192, cmask=1, inv, period=1000/u", "cpu type=4 config=0x18000c0"),
        ("mem-loads", "cpu type=4 config=0x1cd config1=0x3"),
        ("cpu/ldlat=30,mem-loads/P", "cpu type=4 config=0x1cd config1=0x1e"),
        ("mem:0x1000/8:w", "breakpoint type=5 config=0x0 config1=0x1000 config2=0x8"),
        ("uncore_imc_1/event=1/", "uncore_imc_1 type=21 config=0x1"),
        ("imc/cas_count_read/", "uncore_imc_0 type=20 config=0x304; uncore_imc_1 type=21 config=0x304"),
    ] {
        assert_eq!(encoded(&root, typed), expected, "{typed}");
    }
}

#[test]
fn a_field_can_be_split_over_the_config() {
    assert_eq!(encoded(&FakeRoot::amd(), "cpu/event=0x28f,umask=3/"), "cpu type=4 config=0x20000038f");
}

#[test]
fn a_hybrid_cpu_opens_a_generic_event_on_each_type_of_core() {
    let root = FakeRoot::hybrid();
    assert_eq!(encoded(&root, "cycles"), "cpu_atom type=0 config=0xa00000000; cpu_core type=0 config=0x400000000");
    assert_eq!(encoded(&root, "r3c"), "cpu_atom type=10 config=0x3c; cpu_core type=4 config=0x3c");
    assert_eq!(encoded(&root, "cpu_atom/branches/"), "cpu_atom type=0 config=0xa00000004");
}

#[test]
fn names_units_groups_and_modifiers_are_kept() {
    let list = "{cycles,instructions:k}:u,cpu/event=1,name='a,b'/D,imc/cas_count_read/,duration_time";
    let events = resolve(&FakeRoot::intel_server(), list).unwrap();
    let names = Vec::from_iter(events.iter().map(|event| &event.name));
    assert_eq!(names, ["cycles", "instructions:k", "a,b", "imc/cas_count_read/", "duration_time"]);
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.group)), [Some(0), Some(0), None, None, None]);
    assert_eq!(events[0].modifiers.levels, Some(Levels::USER));
    assert_eq!(events[1].modifiers.levels, Some(Levels { user: true, ..Levels::KERNEL }));
    assert!(events[2].modifiers.pinned);
    assert_eq!((events[3].pool(), &*events[3].unit, events[3].scale), (Pool::Uncore, "MiB", 64.0 / 1048576.0));
}

#[test]
fn another_machines_event_is_absent_and_not_an_error() {
    let events = resolve(&FakeRoot::guest(), "cpu/event=0xd0,umask=0x21,name=lock_loads/,sched:sched_switch").unwrap();
    assert_eq!(events[0].name, "lock_loads");
    assert_eq!(events[0].source, Source::Absent(Absence::Pmu { name: "cpu".into(), is_core: true }));
    assert_eq!(events[1].source, Source::Absent(Absence::Tracefs(TracefsGap::Unmounted)));
}

#[test]
fn an_error_marks_the_spot_and_offers_the_nearest_name() {
    let root = FakeRoot::intel_server();
    for (typed, spot, message) in [
        ("cycles,instrctions", "instrctions", "did you mean `instructions`?"),
        ("cache_misses", "cache_misses", "did you mean `cache-misses`?"),
        ("cpu/evnt=1/", "evnt", "did you mean `event`?"),
        ("cpo/event=1/", "cpo", "did you mean `cpu`?"),
        ("cpu/event=0x1d0/", "0x1d0", "has 8 bits: at most 0xff"),
        ("cpu/event=d0/", "d0", "did you mean `0xd0`?"),
        ("r1ffffffffffffffff", "r1ffffffffffffffff", "64 bits"),
        ("cpu/event=1", "", "`/` to close"),
        ("{cycles,{cs}}", "{", "expected an event"),
        ("cycles,,cs", ",", "expected an event"),
        ("{cycles}:uz", "z", "not a modifier"),
        ("cycles:u:k", "k", "after one colon"),
        ("mem:0x10/9", "9", "1 to 8 bytes"),
    ] {
        let error = resolve(&root, typed).unwrap_err();
        let [said, shown, marks, ..] = error.lines().collect::<Vec<_>>()[..] else { panic!("{error}") };
        let marked: String = shown.chars().zip(marks.chars()).filter(|pair| pair.1 == '^').map(|pair| pair.0).collect();
        assert!(said.contains(message) && marked == spot, "{error}");
    }
    assert!(resolve(&root, &["cs"; 9000].join(",")).unwrap_err().contains("more than 8192 events"));
}

#[test]
fn a_real_intel_sysfs_takes_the_codes_of_the_manual() {
    let Some(devices) = in_corpus("machines/event_source/go-perfevent-intel") else { return };
    let root = FakeRoot::guest();
    std::os::unix::fs::symlink(devices.join("cpu"), root.path().join("sys/bus/event_source/devices/cpu")).unwrap();
    assert_eq!(encoded(&root, "mem-stores"), "cpu type=4 config=0x82d0");
    let offcore = "cpu/event=0xb7,umask=1,offcore_rsp=0x10244/";
    assert_eq!(encoded(&root, offcore), "cpu type=4 config=0x1b7 config1=0x10244");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_list_resolves_or_has_its_spot_marked(
        list in r#"(cpu|imc|mem|cycles|event|name|r1|0x|L1-d|[-,:/={}'" *\[u7é\n]){0,12}"#,
    ) {
        if let Err(error) = resolve(&FakeRoot::intel_server(), &list) {
            prop_assert!(error.lines().nth(2).unwrap().ends_with('^'), "{}", error);
        }
    }

    #[test]
    fn terms_mean_the_same_in_any_order_and_radix(event: u8, umask: u8, cmask: u8) {
        let config = u32::from_le_bytes([event, umask, 0, cmask]);
        let list = format!("cpu/event={event:#x},umask={umask},cmask={cmask:#X}/, cpu/cmask={cmask},umask={umask:#x},event={event}/");
        let expected = format!("cpu type=4 config={config:#x}");
        prop_assert_eq!(encoded(&FakeRoot::intel_server(), &list), format!("{expected}; {expected}"));
    }
}
