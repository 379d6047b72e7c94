//! Groups, multiplexing and sums.

use stallscope_pmu::{Split, Subject};
use stallscope_readings::Value::{Estimated, Measured, Missing, Partial};
use stallscope_readings::{Place, Reason};
use stallscope_testkit::FakeRoot;

use crate::stand_in::Behaviour;
use crate::{Job, command};

const EIGHT: &str = "cycles,branches,cache-misses,r1,instructions,branch-misses,cache-references,r2";

#[test]
fn multiplexed_counts_are_scaled_and_the_events_of_a_ratio_share_a_group() {
    let (root, usual) = (FakeRoot::amd(), Behaviour::default());
    let counted = command().count(&root, usual, EIGHT);
    assert_eq!(counted.passes, [[vec![0, 4], vec![1, 5], vec![2, 6], vec![3], vec![7]]]);
    assert_eq!(counted.values(), vec![Estimated(6000.0); 8]);
    assert!(counted.table.rows.iter().all(|row| (0.4..=0.6).contains(&row.count.coverage) && !row.count.is_thin()));
    let unscaled = Job { scales: false, ..command() }.count(&root, usual, EIGHT).values();
    assert_eq!(unscaled[..2], [Partial(3600.0), Partial(2400.0)]);
}

#[test]
fn an_estimate_from_a_sliver_of_the_time_is_thin() {
    let counted = command().count(&FakeRoot::amd(), Behaviour::default(), &["r1"; 100].join(","));
    assert!(counted.table.rows[0].count.is_thin());
}

#[test]
fn exact_takes_the_fewest_passes() {
    let counted =
        Job { exact: true, ..command() }.count(&FakeRoot::amd(), Behaviour::default(), &format!("{EIGHT},cs"));
    assert_eq!((counted.passes.len(), counted.values()), (2, vec![Measured(6000.0); 9]));
}

#[test]
fn a_group_that_opens_and_would_never_run_is_split_and_the_watchdog_named() {
    let root = FakeRoot::amd().file("proc/sys/kernel/nmi_watchdog", "1");
    let behaviour = Behaviour { free_counters: 0b111, ..Behaviour::default() };
    let counted = command().count(&root, behaviour, "{cycles,branches,instructions,branch-misses}");
    assert_eq!(counted.passes, [[[0, 2], [1, 3]]]);
    assert_eq!(counted.values(), vec![Estimated(6000.0); 4]);
    counted.expect_note("kernel.nmi_watchdog=0");
}

#[test]
fn a_hybrid_cpu_gives_one_total_that_is_not_extrapolated() {
    let presence = |pmu: &str| if pmu == "cpu_core" { 75 } else { 25 };
    let behaviour = Behaviour { presence, ..Behaviour::default() };
    let counted = command().count(&FakeRoot::hybrid(), behaviour, "cycles,cpu_atom/event=1/");
    assert_eq!(counted.values(), [Measured(6000.0), Partial(1500.0)]);
    counted.expect_note("25% on cpu_atom, 75% on cpu_core");

    let behaviour = Behaviour { presence: |pmu| if pmu == "cpu_core" { 100 } else { 0 }, ..behaviour };
    let counted = command().count(&FakeRoot::hybrid(), behaviour, "cycles,cpu_atom/event=1/");
    assert_eq!(counted.values(), [Measured(6000.0), Missing(Reason::OtherCores)]);
}

#[test]
fn uncore_boxes_are_summed_once_for_each_socket() {
    let (root, usual, list) = (FakeRoot::intel_server(), Behaviour::default(), "imc/cas_count_read/");
    let on = |cpus: &[u32], split| Job { subject: Subject::Cpus(cpus.into()), split, ..command() };
    assert_eq!(on(&[0, 1, 2, 3], Split::Whole).count(&root, usual, list).values(), [Measured(24000.0)]);
    assert_eq!(on(&[3], Split::Whole).count(&root, usual, list).values(), [Measured(12000.0)]);
    let sockets = on(&[0, 1, 2, 3], Split::Socket).count(&root, usual, list).table.rows;
    let sockets = Vec::from_iter(sockets.into_iter().map(|row| (row.place, row.count.value)));
    assert_eq!(sockets, [0, 1].map(|socket| (Place::Socket(socket), Measured(12000.0))));
    command().count(&root, usual, list).expect_note("counted for the whole machine");
}

#[test]
fn a_cgroup_whose_times_stand_still_is_scaled_all_the_same() {
    let job = Job { subject: Subject::Cpus(vec![0]), cgroup: Some("job"), ..command() };
    assert_eq!(job.count(&FakeRoot::amd(), Behaviour::default(), "cs,cycles").values(), vec![Measured(6000.0); 2]);
    assert_eq!(job.count(&FakeRoot::amd(), Behaviour::default(), EIGHT).values(), vec![Estimated(6000.0); 8]);
}
