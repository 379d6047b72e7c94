//! Each way in which a value goes missing has its own reason, and costs no other value.

use libc::{EACCES, EMFILE, ENOENT, ENOSYS, ENXIO, EPERM};
use stallscope_event_syntax::Pool;
use stallscope_perf_sys::{Request, Site};
use stallscope_pmu::Subject;
use stallscope_readings::Value::{Measured, Missing};
use stallscope_readings::{Need, Reason, Value};
use stallscope_testkit::FakeRoot;

use crate::stand_in::Behaviour;
use crate::{Job, command};

const COUNTED: Value = Measured(6000.0);

fn refusing(refusal: fn(&Request, Site) -> Option<i32>) -> Behaviour {
    Behaviour { refusal, ..Behaviour::default() }
}

#[test]
fn a_vm_without_a_pmu_says_so_for_every_spelling() {
    let behaviour = refusing(|request, _| (request.encoding.pool == Pool::Core).then_some(ENOENT));
    let root = FakeRoot::guest().file("sys/class/dmi/id/sys_vendor", "Amazon EC2");
    let values = command().count(&root, behaviour, "cs,cycles,r1a8,cpu/event=0xd0/").values();
    let Missing(reason) = &values[1] else { panic!("{values:?}") };
    assert!(reason.brief() == "no PMU in this VM" && reason.fix().unwrap().contains(".metal"));
    assert_eq!(values, [&COUNTED, &values[1], &values[1], &values[1]].map(Value::clone));
}

#[test]
fn an_unmapped_member_gets_an_alternative_and_its_group_still_counts() {
    let behaviour = refusing(|request, _| (request.encoding.config[0] == 0x10100).then_some(ENXIO));
    let reason = Reason::NoMapping { pmu: "cpu".into(), alternative: Some("L1-dcache-load-misses".into()) };
    let values = command().count(&FakeRoot::amd(), behaviour, "{L1-dcache-store-misses,cycles,instructions}").values();
    assert_eq!(values, [Missing(reason), COUNTED, COUNTED]);
}

#[test]
fn one_errno_is_traced_to_the_sysctl_to_seccomp_or_to_the_kernel() {
    let paranoid = FakeRoot::amd().file("proc/sys/kernel/perf_event_paranoid", "3");
    let filtered = || FakeRoot::amd().file("proc/self/status", "Seccomp:\t2");
    for (root, behaviour, reason) in [
        (paranoid, refusing(|_, _| Some(EACCES)), Reason::Paranoid { level: 3, need: Need::OwnProcesses }),
        (filtered(), refusing(|_, _| Some(EPERM)), Reason::Seccomp),
        (filtered(), refusing(|_, _| Some(ENOSYS)), Reason::Seccomp),
        (FakeRoot::amd(), refusing(|_, _| Some(ENOSYS)), Reason::NoPerfEvents),
        (FakeRoot::amd(), refusing(|_, site| matches!(site, Site::Thread(7)).then_some(EACCES)), Reason::OutOfReach),
        (FakeRoot::amd(), refusing(|_, _| Some(EMFILE)), Reason::Descriptors { needed: 33, limit: 20 }),
    ] {
        assert_eq!(command().count(&root, behaviour, "cycles").values(), [Missing(reason)]);
    }
}

#[test]
fn an_ordinary_user_never_gets_a_false_zero_for_the_kernels_events() {
    let behaviour = refusing(|request, site| {
        (site.is_cpu_wide() || request.modifiers.levels.is_none_or(|levels| levels.kernel)).then_some(EACCES)
    });
    let denied = |need| Missing(Reason::Paranoid { level: 2, need });
    let values = command().count(&FakeRoot::amd(), behaviour, "cycles,cycles:k,cs").values();
    assert_eq!(values, [COUNTED, denied(Need::Kernel), denied(Need::Kernel)]);
    let everywhere = Job { subject: Subject::Cpus(vec![0]), ..command() };
    assert_eq!(everywhere.count(&FakeRoot::amd(), behaviour, "cycles").values(), [denied(Need::WholeCpus)]);
}

#[test]
fn a_zero_is_believed_only_from_an_event_that_can_count() {
    let root = FakeRoot::intel_server();
    let dead = Behaviour { rate: |encoding| u64::from(encoding.pool != Pool::Core) * 6000, ..Behaviour::default() };
    assert_eq!(command().count(&root, dead, "cycles,cs").values(), [Missing(Reason::DeadPmu), COUNTED]);

    let sparse = Behaviour { rate: |encoding| u64::from(encoding.kind == 0) * 6000, ..Behaviour::default() };
    let counted = command().count(&root, sparse, "cycles,r777,mem-loads");
    assert_eq!(counted.values(), [COUNTED, Missing(Reason::Silent), Measured(0.0)]);
    counted.expect_note("also reads 0 in a test loop");
}

#[test]
fn an_event_that_never_gets_a_counter_names_the_watchdog_if_there_is_one() {
    let behaviour = Behaviour { free_counters: 0, ..Behaviour::default() };
    for (setting, reason) in [("0", Reason::NeverScheduled), ("1", Reason::Watchdog)] {
        let root = FakeRoot::amd().file("proc/sys/kernel/nmi_watchdog", setting);
        assert_eq!(command().count(&root, behaviour, "cycles").values(), [Missing(reason)]);
    }
}
