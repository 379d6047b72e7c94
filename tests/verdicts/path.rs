//! The critical path on recorded evidence, whole and with parts of it taken away or made absurd.

use stallscope_evidence::{Awaited, BlockedCall, Futex, Neighbour, Recording, State, ThreadId};
use stallscope_verdict::{Cause, Confidence, Detail, Diagnosis, Doubt, diagnose};
use stallscope_views::{Report, text};

use crate::replay::recording;

fn said(diagnosis: Diagnosis) -> String {
    text(&Report::from(diagnosis)).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn function(diagnosis: &Diagnosis) -> Option<String> {
    diagnosis.leading()?.location().function
}

#[test]
fn an_edge_from_timing_is_a_doubt_and_one_from_a_waker_or_a_futex_is_not() {
    for (source, is_guessed) in [("kernel", false), ("ptrace", false), ("timer", true)] {
        let diagnosis = diagnose(&recording(&format!("bystander-slow-feeder.{source}")));
        assert_eq!(function(&diagnosis).as_deref(), Some("feed"), "{source}");
        assert_eq!(diagnosis.verdict.doubts.contains(&Doubt::GuessedWait), is_guessed, "{source}");
    }
}

#[test]
fn with_its_switch_records_lost_a_guess_is_never_confident() {
    let mut evidence = recording("bystander-slow-feeder.timer");
    evidence.ties.switches.clear();
    assert!(diagnose(&evidence).verdict.doubts.contains(&Doubt::GuessedWait));
}

#[test]
fn a_peer_in_the_job_is_followed_and_one_outside_it_is_the_network() {
    let mut evidence = recording("bystander-slow-peer.timer");
    let inside = diagnose(&evidence);
    assert_eq!((inside.verdict.detail, function(&inside).as_deref()), (Some(Detail::Sleep), Some("answer")));
    assert!(said(inside).contains("The job waits for it at ask, loopback.h"));
    for object in evidence.ties.calls.iter_mut().flat_map(|call| &mut call.objects) {
        if let Awaited::Socket { ends, .. } = object {
            ends.peers.clear();
        }
    }
    let outside = diagnose(&evidence);
    assert_eq!((outside.verdict.detail, function(&outside).as_deref()), (Some(Detail::Network), Some("ask")));
}

#[test]
fn processes_with_one_pid_stay_apart() {
    let mut evidence = recording("supervisor-slow.timer");
    let before = diagnose(&evidence);
    evidence.threads.iter_mut().filter(|thread| thread.pid != 0).for_each(|it| (it.pid, it.tid) = (7, 7));
    let after = diagnose(&evidence);
    assert_eq!((after.processes.len(), after.verdict.detail), (2, Some(Detail::Disk)));
    assert_eq!(function(&after), function(&before));
}

#[test]
fn a_kernel_that_hides_the_calls_gives_no_deadlock_and_no_confidence() {
    let mut evidence = recording("ring-slow.timer");
    evidence.ties.calls.fill(BlockedCall { is_hidden: true, ..BlockedCall::default() });
    let diagnosis = diagnose(&evidence);
    assert_eq!((diagnosis.verdict.cause, diagnosis.verdict.confidence), (Cause::Waiting, Confidence::Low));
    let said = said(diagnosis);
    assert!(said.contains("this kernel does not show") && !said.contains("eadlock"), "{said}");
}

#[test]
fn the_condition_variables_and_semaphores_of_musl_are_no_locks_and_its_mutexes_are() {
    for (value, is_on_own_stack, is_lock) in
        [(2, true, false), (1 << 31, false, false), (u32::MAX, false, false), (1 << 31 | 16, false, true)]
    {
        let mut evidence = recording("bystander-slow-feeder.timer");
        evidence.modules.iter_mut().for_each(|module| module.source.clear());
        for object in evidence.ties.calls.iter_mut().flat_map(|call| &mut call.objects) {
            if let Awaited::Futex(futex) = object {
                *futex = Futex { operation: 128, value, is_on_own_stack, ..*futex };
            }
        }
        assert_eq!(diagnose(&evidence).verdict.cause == Cause::Locks, is_lock, "{value:#x}");
    }
}

#[test]
fn a_pool_with_too_few_jobs_is_told_so() {
    for name in ["pool-slow-singly.kernel", "pool-slow-whole.timer"] {
        assert!(said(diagnose(&recording(name))).contains("a pool that has too few jobs"), "{name}");
    }
}

#[test]
fn neighbours_are_blamed_for_the_cpus_that_the_program_would_have_used_and_not_for_its_own_crowding() {
    let with_neighbour = |mut evidence: Recording| {
        evidence.run.limits.neighbours = vec![Neighbour { pids: vec![9], command: vec!["backup".into()], cpus: 1.5 }];
        diagnose(&evidence)
    };
    let mut starved = recording("stages-slow-14.timer");
    for slice in starved.ticks.iter_mut().flat_map(|tick| &mut tick.slices) {
        (slice.queued_us, slice.running_us) = (slice.queued_us + slice.running_us * 3 / 4, slice.running_us / 4);
    }
    let diagnosis = with_neighbour(starved);
    assert_eq!(diagnosis.verdict.detail, Some(Detail::Neighbour));
    assert_eq!(diagnosis.leading().unwrap().location().command.as_deref(), Some("backup"));
    assert_eq!(with_neighbour(recording("crowd-slow.timer")).verdict.detail, Some(Detail::Oversubscribed));
}

#[test]
fn absurd_times_peers_and_calls_give_shares_and_a_path_that_still_add_up() {
    let mut random = fastrand::Rng::with_seed(1);
    let whole = ["bystander-slow-peer.timer", "supervisor-slow.ptrace", "pool-slow-singly.kernel"].map(recording);
    for round in 0..60 {
        let mut evidence = whole[round % whole.len()].clone();
        let (threads, calls, elapsed_ns) = (evidence.threads.len(), evidence.ties.calls.len(), evidence.elapsed_ns());
        evidence.samples.truncate(50);
        for (index, it) in evidence.ties.lifetimes.iter_mut().enumerate().skip(1) {
            (it.start_ns, it.end_ns) =
                (random.u64(..elapsed_ns) >> random.u8(..9), random.bool().then(|| random.u64(..2 * elapsed_ns)));
            [it.leader, it.starter] = [(); 2].map(|()| random.bool().then(|| ThreadId::new(random.usize(..index))));
        }
        for object in evidence.ties.calls.iter_mut().flat_map(|call| &mut call.objects) {
            if let Awaited::Socket { ends, .. } = object {
                ends.peers = vec![ThreadId::new(random.usize(..threads))];
            }
        }
        for slice in evidence.ticks.iter_mut().flat_map(|tick| &mut tick.slices).filter(|_| round % 2 == 0) {
            slice.state = State::InCall(stallscope_evidence::WaitId::new(random.usize(..calls)), slice.state.stack());
        }
        evidence.run.ending = stallscope_evidence::Ending::Killed(9);
        assert_eq!(evidence.check(), Ok(()));
        let diagnosis = diagnose(&evidence);
        assert!((0.0..=1.0).contains(&diagnosis.findings.iter().map(|it| it.share).sum::<f64>()), "{round}");
        assert!(diagnosis.path.iter().flat_map(|step| [step.from_seconds, step.to_seconds]).is_sorted(), "{round}");
    }
}

#[test]
fn a_semaphore_that_processes_share_is_a_lock_at_whatever_addresses() {
    const PRIVATE: i32 = 128;
    let mut recording = crate::replay::recording("runtime-slow-idlers.ptrace");
    assert_eq!(diagnose(&recording).verdict.cause, Cause::Waiting);
    for object in recording.ties.calls.iter_mut().flat_map(|call| &mut call.objects) {
        if let stallscope_evidence::Awaited::Futex(futex) = object {
            futex.operation &= !PRIVATE;
        }
    }
    assert_eq!(diagnose(&recording).verdict.cause, Cause::Locks);
}

#[test]
fn a_read_that_is_slow_for_other_reasons_is_not_put_down_to_its_faults() {
    let mut recording = crate::replay::recording("reload-slow.kernel");
    // The same time now goes to a tenth of the pages, all of which still fault.
    recording.ticks.iter_mut().flat_map(|tick| &mut tick.slices).for_each(|slice| slice.faults /= 10);
    recording.ties.lifetimes.iter_mut().flat_map(|it| &mut it.transfers).for_each(|it| it.reads.bytes /= 10);
    assert_eq!(diagnose(&recording).verdict.cause, Cause::Syscalls);
}
