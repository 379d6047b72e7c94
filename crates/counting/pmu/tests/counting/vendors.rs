//! What our commands ask of each vendor's driver, under that driver's rules.

use stallscope_event_syntax::{Encoding, Levels, TracefsGap};
use stallscope_formulas::select;
use stallscope_perf_abi::branch_bit;
use stallscope_perf_sys::{Counter, Kernel, Site};
use stallscope_pmu::{Host, SamplePlan, Split, Subject, Wish};
use stallscope_readings::Value::{Measured, Missing};
use stallscope_readings::{Reason, metric_rows};
use stallscope_testkit::FakeRoot;

use crate::drivers::{Amd, Arm, Branches, Driver, GOLDEN_COVE, ICE_LAKE, Intel, SKYLAKE, ZEN_4};
use crate::sampling::{names, plan};
use crate::stand_in::{Behaviour, SECOND, StandIn};
use crate::{Job, command};

const CPU: &str = "sys/bus/event_source/devices/cpu";
const MEMORY: fn() -> Wish = || Wish { memory: true, ..Wish::default() };

fn under(driver: Driver) -> Behaviour {
    Behaviour { driver: Some(driver), ..Behaviour::default() }
}

fn host_of(root: &FakeRoot, behaviour: Behaviour) -> Host<StandIn> {
    Host::new(StandIn::new(behaviour), root.path(), || Err(TracefsGap::Unmounted))
}

fn intel(model: u32) -> FakeRoot {
    FakeRoot::intel_server().with_cpu("GenuineIntel", 6, model)
}

fn zen(model: u32, ibs: &str) -> FakeRoot {
    FakeRoot::amd().with_cpu("AuthenticAMD", 25, model).pmu("ibs_op", 11, &format!("format/cnt_ctl=config:19 {ibs}"))
}

/// Whether no sampler of the plan has to take turns with another.
fn all_run_at_once(plan: &SamplePlan, behaviour: Behaviour) -> bool {
    let (kernel, mut groups) = (StandIn::new(behaviour), Vec::<Vec<_>>::new());
    for sampler in &plan.samplers {
        groups.extend(sampler.leads.then(Vec::new));
        let group = groups.last_mut().unwrap();
        group.push(kernel.open(&sampler.request(false), Site::THIS_THREAD, group.first()).unwrap());
    }
    groups.iter().for_each(|group| group[0].set_enabled(true).unwrap());
    groups.iter().all(|group| group[0].read().unwrap().unwrap().running_ns == SECOND)
}

#[test]
fn a_hybrid_family_without_small_cores_is_an_ordinary_cpu() {
    let root = FakeRoot::hybrid().with_cpu("GenuineIntel", 6, 0x97).with_slots("cpu_core");
    let root = root.file("sys/bus/event_source/devices/cpu_atom/cpus", "");
    let behaviour = under(Driver::Intel(Intel { empty_pmu: Some("cpu_atom"), ..GOLDEN_COVE }));
    let counted = Job { metrics: "TopdownL1", ..command() }.count(&root, behaviour, "cycles");
    assert_eq!((&counted.values()[0], counted.table.notes.len()), (&Measured(6000.0), 0));
    let labels = Vec::from_iter(counted.metrics.iter().map(|metric| &*metric.label));
    assert_eq!(labels, ["frontend_bound", "bad_speculation", "backend_bound", "retiring"]);
}

#[test]
fn the_default_events_never_take_turns() {
    let root = zen(0x11, "").file(&format!("{CPU}/events/ref-cycles"), "event=0x120");
    let root = root.file(&format!("{CPU}/events/stalled-cycles-frontend"), "event=0xa9");
    let chosen = |free_counters, is_for_scripts| {
        host_of(&root, Behaviour { free_counters, ..under(Driver::Amd(ZEN_4)) })
            .default_events(is_for_scripts)
            .join(",")
    };
    assert_eq!(chosen(0x3f, false), "cycles,ref-cycles,stalled-cycles-frontend,instructions,branches,branch-misses");
    // The watchdog holds a counter.
    assert_eq!(chosen(0x1f, false), "cycles,stalled-cycles-frontend,instructions,branches,branch-misses");
    assert_eq!(chosen(0x0f, true), chosen(0x1f, false));
}

#[test]
fn top_down_is_sampled_on_general_counters_or_read_beside_another_event() {
    let (root, behaviour) = (intel(0x6a).with_slots("cpu"), under(Driver::Intel(ICE_LAKE)));
    let (host, mut events) = (host_of(&root, behaviour), Vec::new());
    host.schedule_samples(&select(&host.catalog, &["ipc".into(), "TopdownL1".into()]).unwrap(), false, &mut events)
        .unwrap();
    let sampled = host.plan_sampling(&Wish { events, ..Wish::default() }).unwrap();
    assert!(sampled.notes.is_empty() && names(&sampled).contains(&"TOPDOWN.SLOTS_P"), "{sampled:?}");

    for list in ["{slots,cycles,topdown-retiring}:S", "{cycles,topdown-retiring}:S"] {
        let read = plan(&root, behaviour, list, Wish::default()).unwrap();
        let samples = Vec::from_iter(read.samplers.iter().map(|it| it.layout.period > 0));
        assert_eq!((names(&read), samples), (vec!["slots", "cycles", "topdown-retiring"], vec![false, true, false]));
    }
    assert!(plan(&root, behaviour, "topdown-retiring", Wish::default()).unwrap_err().contains("{slots,cycles,"));
}

#[test]
fn a_guest_that_lists_top_down_events_and_lacks_them_gets_general_counters() {
    for has_slots in [false, true] {
        let behaviour = under(Driver::Intel(Intel { has_slots, slot_shares: 0, ..ICE_LAKE }));
        let counted = Job { metrics: "TopdownL1", ..command() }.count(&intel(0x6a).with_slots("cpu"), behaviour, "cs");
        assert!(counted.metrics[0].formula.as_ref().unwrap().inputs.contains(&"TOPDOWN.SLOTS_P".into()));
        assert_eq!(counted.table.failures().count(), 0);
    }
}

#[test]
fn big_and_little_arm_cores_count_cycles_on_any_kernel() {
    let behaviour = Behaviour { presence: |_| 50, ..under(Driver::Arm(Arm { takes_pmu_in_config: false })) };
    assert_eq!(
        command().count(&FakeRoot::big_little(), behaviour, "cycles,instructions").values(),
        vec![Measured(6000.0); 2]
    );
    let sampled = plan(&FakeRoot::big_little(), behaviour, "", Wish::default()).unwrap();
    assert_eq!(names(&sampled)[..2], ["armv8_cortex_a55/cycles:P/", "armv8_cortex_a76/cycles:P/"]);
}

#[test]
fn ibs_filters_in_software_where_it_can_and_else_says_what_it_needs() {
    let user_mode = Wish { levels: Some(Levels::USER), ..MEMORY() };
    let recent = under(Driver::Amd(Amd { filters_in_software: true, is_root: false, ..ZEN_4 }));
    let filtered = plan(&zen(0x11, "format/swfilt=config2:0"), recent, "", user_mode.clone()).unwrap();
    assert_eq!((filtered.samplers[1].encoding().config[2], filtered.notes.len()), (1, 0));
    for (driver, wish, why) in [
        (ZEN_4, user_mode, "cannot tell user from kernel mode"),
        (Amd { follows_threads: false, ..ZEN_4 }, MEMORY(), "(Linux 6.2 can follow threads), so add -a"),
    ] {
        let refused = plan(&zen(0x11, ""), under(Driver::Amd(driver)), "", wish).unwrap();
        assert!(refused.notes.concat().contains(why), "{refused:?}");
    }
}

#[test]
fn the_samplers_of_loads_stores_and_cycles_do_not_compete() {
    let aliases = [("mem-loads-aux", "event=0x03,umask=0x82"), ("mem-stores", "event=0xcd,umask=0x2")];
    let server =
        aliases.iter().fold(intel(0x8f), |root, (name, terms)| root.file(&format!("{CPU}/events/{name}"), terms));
    for (root, driver, samplers) in [(server, Driver::Intel(GOLDEN_COVE), 4), (zen(0x11, ""), Driver::Amd(ZEN_4), 2)] {
        let sampled = plan(&root, under(driver), "", MEMORY()).unwrap();
        assert!(sampled.samplers.len() == samplers && all_run_at_once(&sampled, under(driver)), "{sampled:?}");
    }
}

#[test]
fn precision_is_kept_beside_other_events() {
    for (root, driver, list) in [
        (zen(0x11, ""), Driver::Amd(ZEN_4), "cycles:pp,instructions"),
        (intel(0x5e), Driver::Intel(SKYLAKE), "{cycles,instructions}:Spp"),
    ] {
        let sampled = plan(&root, under(driver), list, Wish::default()).unwrap();
        let precisions = Vec::from_iter(sampled.samplers.iter().map(|it| it.layout.precision));
        assert_eq!((precisions, sampled.notes), (vec![2, 0], Vec::new()));
    }
}

#[test]
fn zen_3_records_branches_with_an_event_of_its_own() {
    let root = zen(0x01, "").file(&format!("{CPU}/events/branch-brs"), "event=0xc4");
    let behaviour = under(Driver::Amd(Amd { branches: Branches::Sampled, ..ZEN_4 }));
    let sampled = plan(&root, behaviour, "", Wish { branches: branch_bit::ANY, ..Wish::default() }).unwrap();
    let filters = Vec::from_iter(sampled.samplers.iter().map(|it| it.layout.branch_filter));
    assert_eq!((filters, sampled.notes), (vec![0, branch_bit::ANY], Vec::new()));
}

#[test]
fn spe_samples_loads_and_stores_and_counts_nothing() {
    let formats =
        "format/ts_enable=config:0 format/jitter=config:16 format/load_filter=config:33 format/store_filter=config:34";
    let root = FakeRoot::big_little().pmu("arm_spe_0", 12, &format!("cpumask=0-3 {formats}"));
    let behaviour = under(Driver::Arm(Arm { takes_pmu_in_config: true }));
    let sampled = plan(&root, behaviour, "", MEMORY()).unwrap();
    let spe = sampled.samplers.iter().find(|it| it.encoding().pmu == "arm_spe_0").unwrap();
    assert_eq!((spe.encoding().config[0], spe.layout.period % 256, sampled.notes.len()), (0x6_0001_0001, 0, 0));
    assert_eq!(command().count(&root, behaviour, "arm_spe//").values(), [Missing(Reason::OnlySamples)]);
}

#[test]
fn a_clients_uncore_has_its_own_name_for_a_threshold() {
    let event = stallscope_catalog::EventInfo {
        name: "UNC_ARB_BUSY".into(),
        pmu: "arb".into(),
        terms: "event=0x80,thresh=0x1".into(),
        ..Default::default()
    };
    let heading = stallscope_catalog::Heading { cpus: ".*".into(), ..Default::default() };
    let table = stallscope_catalog::Table::new(
        heading,
        &stallscope_catalog::Contents { events: vec![event], ..Default::default() },
    );
    for name in ["cmask", "threshold"] {
        let root =
            intel(0x5e).pmu("uncore_arb", 30, &format!("cpumask=0 format/event=config:0-7 format/{name}=config:24-28"));
        let mut host = host_of(&root, Behaviour::default());
        host.catalog.extra_tables.push(table.clone());
        assert_eq!(host.event("UNC_ARB_BUSY").unwrap().encodings()[0].config[0], 0x100_0080);
    }
}

#[test]
fn one_cpu_gets_only_the_boxes_that_serve_it() {
    let root = FakeRoot::amd().pmu("amd_l3", 12, "cpumask=0,2 format/event=config:0-7");
    let root = root.pmu("cstate_core", 13, "cpumask=0-3 format/event=config:0-7");
    let root = root.file("sys/devices/system/cpu/cpu3/cache/index3/shared_cpu_list", "2-3");
    let job = Job { subject: Subject::Cpus(vec![3]), split: Split::Cpu, ..command() };
    let rows = job.count(&root, Behaviour::default(), "amd_l3/event=1/,cstate_core/event=1/").table.rows;
    let counted = rows.iter().filter(|row| row.count.number().is_some()).map(|row| format!("{:?}", row.place));
    assert_eq!(Vec::from_iter(counted), ["Cpu(2)", "Cpu(3)"]);
}

#[test]
fn a_rare_events_zero_is_not_believed_in_a_guest_that_filters_others() {
    let job = Job { metrics: "store_stalls l2_miss_stalls", ..command() };
    let only_stores: fn(&Encoding) -> u64 = |encoding| if encoding.config[0] == 0x40a6 { 0 } else { 6000 };
    let all_raw: fn(&Encoding) -> u64 = |encoding| if encoding.kind == 0 { 6000 } else { 0 };
    for (flags, rate, is_believed) in
        [("hypervisor", only_stores, true), ("hypervisor", all_raw, false), ("fpu", all_raw, true)]
    {
        let root = intel(0).file(
            "proc/cpuinfo",
            &format!("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 94\nflags : fpu {flags}"),
        );
        let counted = job.count(&root, Behaviour { rate, ..under(Driver::Intel(SKYLAKE)) }, "cs");
        assert_eq!(metric_rows(&counted.metrics, &counted.table)[0].value.is_ok(), is_believed, "{flags}");
    }
}

#[test]
fn an_unknown_intel_cpu_that_lists_top_down_gets_its_first_level() {
    let behaviour = under(Driver::Intel(GOLDEN_COVE));
    let counted = Job { metrics: "TopdownL1", ..command() }.count(&intel(0xfe).with_slots("cpu"), behaviour, "cs");
    let shares = Vec::from_iter(metric_rows(&counted.metrics, &counted.table).into_iter().map(|row| row.value));
    assert_eq!(shares, vec![Ok(0.25); 4]);
    assert!(select(&host_of(&intel(0xfe), behaviour).catalog, &["TopdownL1".into()]).is_err());
}
