//! The events of metrics, on counters with the constraints of real CPUs.

use libc::EACCES;
use stallscope_readings::{Reason, Value, metric_rows};
use stallscope_testkit::{FakeRoot, in_corpus};

use crate::drivers::{Driver, GOLDEN_COVE, SKYLAKE, ZEN_4};
use crate::stand_in::Behaviour;
use crate::{Counted, Job, command};

const BUILT_IN: &str = "TopdownL1 TopdownL2 TopdownL3 Cache TLB Branch Flops Summary";

fn machines() -> [(FakeRoot, Behaviour, &'static str); 4] {
    let intel = |root: FakeRoot, model| root.with_cpu("GenuineIntel", 6, model);
    let (skylake, golden_cove) = (Driver::Intel(SKYLAKE), Driver::Intel(GOLDEN_COVE));
    let with = |driver| Behaviour { driver: Some(driver), rate: |_| 6_000_000, ..Behaviour::default() };
    let tma = "tma_L1_group tma_L2_group tma_L3_group tma_L4_group";
    [
        (intel(FakeRoot::intel_server(), 0x5e).file("sys/devices/system/cpu/smt/active", "1"), with(skylake), tma),
        (intel(FakeRoot::intel_server(), 0x8f).with_slots("cpu"), with(golden_cove), tma),
        (intel(FakeRoot::hybrid(), 0x97).with_slots("cpu_core"), with(golden_cove), tma),
        (
            FakeRoot::amd().with_cpu("AuthenticAMD", 25, 0x61),
            with(Driver::Amd(ZEN_4)),
            "l2_cache tlb branch_prediction decoder",
        ),
    ]
}

impl Counted {
    /// The stand-in never runs a group that does not fit.
    #[track_caller]
    fn expect_all_to_run(&self) {
        let reasons = Vec::from_iter(self.table.failures().map(|(_, reason)| reason));
        assert!(
            reasons.iter().all(|reason| matches!(reason, Reason::NoSuchPmu { .. } | Reason::NoCommand)),
            "{reasons:?}"
        );
        let broken = Vec::from_iter(self.metrics.iter().filter_map(|metric| metric.formula.as_ref().err()));
        assert!(broken.len() * 20 <= self.metrics.len() && self.metrics.len() > 15, "{broken:#?}");
    }

    fn groups_of(&self, name: &str) -> usize {
        let metric = self.metrics.iter().find(|metric| metric.info.name == name).unwrap();
        self.passes.concat().iter().filter(|group| metric.events.iter().any(|event| group.contains(event))).count()
    }
}

#[test]
fn the_built_in_metrics_fit_each_cpus_counters() {
    for (root, behaviour, _) in machines() {
        let counted = Job { metrics: BUILT_IN, ..command() }.count(&root, behaviour, "task-clock");
        counted.expect_all_to_run();
        assert!(counted.metrics.iter().all(|metric| metric.formula.is_ok()));
        assert_eq!(["dtlb_mpki", "ipc", "retiring", "frontend_bound"].map(|name| counted.groups_of(name)), [1; 4]);
        assert!(counted.passes.concat().len() < counted.metrics.len() * 2 / 3, "{:?}", counted.passes);
    }
}

#[test]
fn the_vendors_metrics_fit_them_too() {
    let Some(folder) = in_corpus("vendor/linux-pmu-events") else { return };
    let tables = stallscope_vendor_tables::read_folder(&folder, None).unwrap();
    for (root, behaviour, metrics) in machines() {
        Job { metrics, tables: tables.clone(), ..command() }.count(&root, behaviour, "task-clock").expect_all_to_run();
    }
}

#[test]
fn top_down_takes_one_group_that_slots_leads_and_a_vm_without_slots_uses_general_counters() {
    let [_, (root, behaviour, _), ..] = machines();
    let job = Job { metrics: "TopdownL1 memory_bound", ..command() };
    assert_eq!(job.count(&root, behaviour, "task-clock").passes.concat().len(), 2);
    let typed = command().count(&root, behaviour, "topdown-retiring,cs,topdown-be-bound");
    assert_eq!((typed.table.rows.len(), typed.table.failures().count()), (4, 0));

    let guest = job.count(&FakeRoot::intel_server().with_cpu("GenuineIntel", 6, 0x8f), behaviour, "task-clock");
    assert!(guest.metrics[0].formula.as_ref().unwrap().inputs.contains(&"TOPDOWN.SLOTS_P".into()));
    assert_eq!(guest.table.failures().count(), 0);
}

#[test]
fn bandwidth_is_from_the_memory_controllers_or_else_a_labelled_estimate() {
    let (root, job) =
        (FakeRoot::intel_server().with_cpu("GenuineIntel", 6, 0x55), Job { metrics: "memory_bandwidth", ..command() });
    let allowed = Behaviour { rate: |_| 10_000_000, ..Behaviour::default() };
    let denied = Behaviour { refusal: |_, site| site.is_cpu_wide().then_some(EACCES), ..allowed };
    // Reads and writes, on two controllers in each of two sockets.
    for (behaviour, label, lines) in [(allowed, "memory_bandwidth", 8.0), (denied, "memory_bandwidth_estimate", 1.0)] {
        let Counted { metrics, table, .. } = job.count(&root, behaviour, "task-clock");
        let rate = metric_rows(&metrics, &table).remove(0).value.unwrap();
        assert!(metrics[0].label == label && (rate - lines * 0.64).abs() < 1e-9, "{rate}");
    }
}

#[test]
fn an_event_that_a_hypervisor_filters_out_gives_no_share_and_nor_does_an_impossible_count() {
    let [(root, behaviour, _), ..] = machines();
    let filtered = Behaviour { rate: |encoding| if encoding.config[0] == 0x19c { 0 } else { 1000 }, ..behaviour };
    let inflated = Behaviour { rate: |encoding| if encoding.config[0] == 0x19c { 90_000 } else { 1000 }, ..behaviour };
    for (behaviour, why) in [(filtered, "never counts"), (inflated, "2250% is impossible")] {
        let Counted { metrics, table, .. } =
            Job { metrics: "frontend_bound", ..command() }.count(&root, behaviour, "cs");
        assert!(metric_rows(&metrics, &table)[0].value.as_ref().unwrap_err().contains(why));
    }
}

#[test]
fn on_a_hybrid_cpu_slots_is_the_big_cores_and_a_rate_is_of_the_time_on_its_type_of_core() {
    let [.., (root, behaviour, _), _] = machines();
    let root = root.file("sys/bus/event_source/devices/cpu_atom/events/topdown-retiring", "event=0xc2");
    let presence = |pmu: &str| if pmu == "cpu_core" { 99 } else { 1 };
    let typed = command().count(&root, Behaviour { presence, ..behaviour }, "topdown-retiring");
    assert_eq!(typed.values()[0], Value::Measured(6e6));

    let job = Job { metrics: "TopdownL2 TopdownL3 Cache TLB Flops", ..command() };
    let Counted { metrics, table, .. } = job.count(&root, Behaviour { presence, ..behaviour }, "cs");
    let rows = metric_rows(&metrics, &table);
    let row = |label: &str| rows.iter().find(|row| metrics[row.metric].label == label).unwrap();
    // One event of each width: 1 + 1 + 2 + 4 + 4 + 8 operations.
    let (flops, due) = (row("flops [cpu_core]"), 0.99 * 20.0 * 6e6);
    assert!(flops.coverage < 0.6 && (flops.value.clone().unwrap() / due - 1.0).abs() < 1e-3, "{flops:?}");
    assert!(row("l1d_mpki [cpu_atom]").is_thin && !flops.is_thin);
}
