//! What `record` asks of PMUs that we do not have, and what it says when they refuse.

use stallscope_event_syntax::TracefsGap;
use stallscope_perf_abi::{branch_bit, sample_bit};
use stallscope_perf_sys::Request;
use stallscope_pmu::{CallGraph, Host, SamplePlan, Wish};
use stallscope_testkit::FakeRoot;

use crate::stand_in::{Behaviour, StandIn};

pub fn plan(root: &FakeRoot, behaviour: Behaviour, list: &str, mut wish: Wish) -> Result<SamplePlan, String> {
    let host = Host::new(StandIn::new(behaviour), root.path(), || Err(TracefsGap::Unmounted));
    match list {
        "" => wish.time = true,
        _ => host.resolver().extend(&mut wish.events, list).unwrap(),
    }
    host.plan_sampling(&Wish { inherit: true, ..wish })
}

pub fn names(plan: &SamplePlan) -> Vec<&str> {
    plan.samplers.iter().map(|sampler| sampler.event.name.as_str()).collect()
}

fn asks_for(request: &Request, bit: u64) -> bool {
    request.layout.is_some_and(|layout| layout.sample_type & bit != 0)
}

#[test]
fn precision_falls_to_what_the_cpu_has() {
    let refusal =
        |request: &Request, _: stallscope_perf_sys::Site| (request.layout?.precision > 2).then_some(libc::EOPNOTSUPP);
    let (root, behaviour) = (FakeRoot::intel_server(), Behaviour { refusal, ..Default::default() });
    let highest = plan(&root, behaviour, "", Wish::default()).unwrap();
    assert_eq!((highest.samplers[0].layout.precision, highest.notes.len()), (2, 0));
    let asked = plan(&root, behaviour, "cycles:ppp", Wish::default()).unwrap();
    assert!(asked.notes[0].contains("has precision 2"), "{asked:?}");
}

#[test]
fn stacks_from_branch_records_fall_back_to_frame_pointers() {
    let (root, wish) = (FakeRoot::intel_server(), Wish { call_graph: Some(CallGraph::Branches), ..Wish::default() });
    let granted = plan(&root, Behaviour::default(), "", wish.clone()).unwrap();
    assert_ne!(granted.samplers[0].layout.branch_filter & branch_bit::CALL_STACK, 0);

    let refusal = |request: &Request, _: stallscope_perf_sys::Site| {
        asks_for(request, sample_bit::BRANCH_STACK).then_some(libc::EOPNOTSUPP)
    };
    let refused = plan(&root, Behaviour { refusal, ..Default::default() }, "", wish).unwrap();
    assert!(
        asks_for(&refused.samplers[0].request(false), sample_bit::CALLCHAIN)
            && refused.samplers[0].layout.precision == 3
    );
    assert!(refused.notes[0].contains("frame pointers"), "{refused:?}");
}

#[test]
fn memory_sampling_is_each_vendors_own() {
    let wish = Wish { memory: true, ..Wish::default() };
    let intel = plan(&FakeRoot::intel_server(), Behaviour::default(), "", wish.clone()).unwrap();
    assert_eq!(names(&intel), ["cycles:P", "cpu/mem-loads,ldlat=30/P"]);
    assert_eq!(intel.samplers[1].encoding().config[..2], [0x1cd, 30]);
    let has_data = |plan: &SamplePlan| {
        Vec::from_iter(plan.samplers.iter().map(|it| asks_for(&it.request(false), sample_bit::DATA_SRC)))
    };
    assert_eq!(has_data(&intel), [false, true]);

    let root =
        FakeRoot::intel_server().file("sys/bus/event_source/devices/cpu/events/mem-loads-aux", "event=0x03,umask=0x82");
    let led = plan(&root, Behaviour::default(), "", wish.clone()).unwrap();
    let roles =
        Vec::from_iter(led.samplers[1..].iter().map(|it| (it.encoding().config[0], it.leads, it.layout.period)));
    assert_eq!(roles, [(0x8203, true, 0), (0x1cd, false, 4000)]);

    let amd =
        plan(&FakeRoot::amd().pmu("ibs_op", 11, "format/cnt_ctl=config:19"), Behaviour::default(), "", wish.clone())
            .unwrap();
    assert_eq!((names(&amd), has_data(&amd)), (vec!["cycles", "ibs_op/cnt_ctl=1/"], vec![false, true]));
    let neither = plan(&FakeRoot::amd(), Behaviour::default(), "", wish).unwrap();
    assert!(neither.notes[0].contains("PEBS, IBS or SPE"), "{neither:?}");
}

#[test]
fn a_hybrid_cpu_gets_a_group_for_each_type_of_core_and_one_tracker() {
    let plan = plan(&FakeRoot::hybrid(), Behaviour::default(), "{cycles,instructions}:S", Wish::default()).unwrap();
    let roles =
        plan.samplers.iter().map(|it| (it.encoding().pmu.as_str(), it.leads, it.layout.period > 0, it.layout.tracks));
    let expected = [
        ("cpu_atom", true, true, false),
        ("cpu_atom", false, false, false),
        ("cpu_core", true, true, false),
        ("cpu_core", false, false, false),
        ("software", true, false, true),
    ];
    assert_eq!(Vec::from_iter(roles), expected);
}

#[test]
fn an_event_that_only_counts_is_left_out_with_its_reason() {
    let refusal = |request: &Request, _: stallscope_perf_sys::Site| {
        (request.layout.is_some() && request.encoding.config[0] == 0x77).then_some(libc::EOPNOTSUPP)
    };
    let (root, behaviour) = (FakeRoot::intel_server(), Behaviour { refusal, ..Default::default() });
    let rest = plan(&root, behaviour, "{cycles,r77,instructions}", Wish::default()).unwrap();
    assert_eq!(names(&rest), ["cycles", "instructions"]);
    assert!(rest.notes[0].starts_with("r77 cannot be sampled: it can be counted"), "{rest:?}");
    assert_eq!(plan(&root, behaviour, "r77", Wish::default()).err().as_ref(), Some(&rest.notes[0]));
}
