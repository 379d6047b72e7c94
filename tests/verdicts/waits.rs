//! Teams of 4 to 128 threads, each with a CPU of its own, whose waits are known exactly.

use stallscope_evidence::Wait;
use stallscope_testkit::timelines::Doing::{self, Block, Queue, Spin, Work};
use stallscope_testkit::timelines::Timeline;
use stallscope_verdict::{Cause, Detail, Diagnosis, diagnose};

const WIDTHS: [u32; 4] = [4, 16, 64, 128];
const MILLISECONDS: u64 = 600;
const AT_BARRIER: Doing = Block(Wait::Condition, "barrier");

fn judged(threads: u32, steps: impl Fn(u32) -> Vec<(u64, Doing)>) -> Diagnosis {
    by_roles_and_by_path(Timeline::new(threads, MILLISECONDS).threads(threads, steps))
}

/// A fork-join team shares its time in the same way on the critical path as without the facts of its waits.
fn by_roles_and_by_path(timeline: Timeline) -> Diagnosis {
    let [by_roles, by_path] = [timeline.record(), timeline.record_with_ties()].map(|it| diagnose(&it));
    let [one, other] = [&by_roles, &by_path].map(|it| it.leading().unwrap());
    assert!(one.class() == other.class() && (one.share - other.share).abs() < 0.03, "{one:#?} {other:#?}");
    assert!(by_roles.path.is_empty() && !by_path.path.is_empty());
    by_path
}

#[track_caller]
fn assert_verdict(diagnosis: &Diagnosis, cause: Cause, share: f64, function: Option<&str>) {
    let leading = diagnosis.leading().unwrap();
    let found = (leading.cause, leading.places.first().and_then(|place| place.location.function.as_deref()));
    let threads = diagnosis.run.threads;
    assert_eq!(found, (cause, function), "{threads:?} threads: {:#?}", diagnosis.findings);
    assert!((leading.share - share).abs() < 0.05, "{threads:?} threads: {} should be {share}", leading.share);
}

#[test]
fn a_team_that_never_waits_computes() {
    for threads in WIDTHS {
        assert_verdict(&judged(threads, |_| vec![(1, Work("relax"))]), Cause::Compute, 1.0, Some("relax"));
    }
}

#[test]
fn code_that_one_thread_runs_while_the_others_wait_is_serial_whether_they_sleep_or_spin() {
    for (threads, waiting) in WIDTHS.into_iter().flat_map(|it| [(it, AT_BARRIER), (it, Spin("barrier"))]) {
        let steps = |thread| vec![(210, if thread == 0 { Work("set_up") } else { waiting }), (90, Work("relax"))];
        assert_verdict(&judged(threads, steps), Cause::Serial, 0.7, Some("set_up"));
    }
}

#[test]
fn one_thread_with_more_of_the_same_work_is_imbalance() {
    for threads in WIDTHS {
        let steps = |thread| vec![(30, Work("relax")), (70, if thread == 1 { Work("relax") } else { AT_BARRIER })];
        assert_verdict(&judged(threads, steps), Cause::Imbalance, 0.7, Some("relax"));
    }
}

#[test]
fn half_of_the_team_waiting_costs_its_part_of_all_threads_but_one() {
    for threads in WIDTHS {
        let steps = |thread| vec![(20, Work("relax")), (80, if thread % 2 == 0 { Work("relax") } else { AT_BARRIER })];
        let diagnosis = judged(threads, steps);
        let found = diagnosis.findings.iter().find(|finding| finding.cause == Cause::Imbalance).unwrap().share;
        let due = 0.8 * f64::from(threads / 2) / f64::from(threads - 1);
        assert!((found - due).abs() < 0.02, "{threads} threads: {found} should be {due}");
    }
}

#[test]
fn threads_that_take_turns_at_a_lock_lose_all_of_the_time_to_it() {
    for threads in WIDTHS {
        let waiting = |turns: u32| (2 * u64::from(turns), Block(Wait::Lock, "deposit"));
        let steps = |thread| vec![waiting(thread), (2, Work("update")), waiting(threads - 1 - thread)];
        assert_verdict(&judged(threads, steps), Cause::Locks, 1.0, Some("deposit"));
    }
}

#[test]
fn workers_that_mostly_wait_for_the_disk_are_waiting() {
    for threads in WIDTHS {
        let reading = |milliseconds: u32| (milliseconds.into(), Block(Wait::Disk, "load"));
        let steps = |thread| vec![reading(thread % 4 * 5), (5, Work("parse")), reading(15 - thread % 4 * 5)];
        let diagnosis = judged(threads, steps);
        assert_verdict(&diagnosis, Cause::Waiting, 0.75, Some("load"));
        assert_eq!(diagnosis.verdict.detail, Some(Detail::Disk));
    }
}

#[test]
fn four_times_as_many_threads_as_cpus_are_starved() {
    for threads in WIDTHS {
        let steps = |thread| {
            vec![(u64::from(thread % 4) * 3, Queue), (3, Work("relax")), (u64::from(3 - thread % 4) * 3, Queue)]
        };
        let diagnosis = by_roles_and_by_path(Timeline::new(threads / 4, MILLISECONDS).threads(threads, steps));
        assert_verdict(&diagnosis, Cause::CpuStarved, 0.75, None);
    }
}

#[test]
fn helpers_that_sleep_take_nothing_from_a_busy_team() {
    for threads in WIDTHS {
        let team = Timeline::new(2 * threads, MILLISECONDS).threads(threads, |_| vec![(1, Work("relax"))]);
        let all = team.threads(threads, |_| vec![(1, Work("report")), (199, Block(Wait::Sleep, "report"))]);
        assert_verdict(&by_roles_and_by_path(all), Cause::Compute, 1.0, Some("relax"));
    }
}
