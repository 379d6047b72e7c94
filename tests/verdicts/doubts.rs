//! What keeps a verdict from high confidence, each on evidence that differs from a sure case in that alone.

use stallscope_evidence::{Code, Frame, FrameId, Module, ModuleId, Recording, SourceFrame, Wait};
use stallscope_testkit::timelines::Doing::{Block, Work};
use stallscope_testkit::timelines::Timeline;
use stallscope_verdict::{Cause, Confidence, Doubt, Policy, diagnose};
use stallscope_views::Report;

use crate::replay::recording;

fn computing() -> Recording {
    Timeline::new(2, 1000).threads(1, |_| vec![(1, Work("relax"))]).record()
}

#[track_caller]
fn only_doubt(recording: &Recording, cause: Cause) -> Doubt {
    let verdict = diagnose(recording).verdict;
    assert_eq!(
        (verdict.cause, verdict.confidence, verdict.doubts.len()),
        (cause, Confidence::Medium, 1),
        "{verdict:?}"
    );
    verdict.doubts[0]
}

/// Puts a function of another module at the bottom of every stack.
fn called_from(mut recording: Recording, path: &str, function: &str) -> Recording {
    let source = [(0, vec![SourceFrame { function: Some(function.into()), ..SourceFrame::default() }])].into();
    recording.frames.push(Frame { module: ModuleId::new(recording.modules.len()), address: 0 });
    recording.modules.push(Module { path: path.into(), source, ..Module::default() });
    let caller = FrameId::new(recording.frames.len() - 1);
    recording.stacks.iter_mut().for_each(|stack| *stack = [stack[0], caller].into());
    recording
}

#[test]
fn work_that_the_samples_show_has_no_doubt() {
    let verdict = diagnose(&computing()).verdict;
    assert_eq!((verdict.cause, verdict.confidence, verdict.doubts), (Cause::Compute, Confidence::High, vec![]));
}

#[test]
fn a_loop_far_slower_than_its_instructions_is_compute_only_for_want_of_another_cause() {
    // This is `inc rbx; jmp` back, which needs one cycle.
    let at_speed = |cycles_each: u64| {
        let mut recording = computing();
        for Code(bytes) in recording.modules[0].code.values_mut() {
            *bytes = b"\x48\xff\xc3\xeb\xfb".to_vec();
        }
        recording.samples.iter_mut().for_each(|sample| sample.registers[3] = sample.time_ns * 3 / cycles_each);
        recording
    };
    assert_eq!(diagnose(&at_speed(1)).verdict.confidence, Confidence::High);
    assert_eq!(only_doubt(&at_speed(40), Cause::Compute), Doubt::NothingElseFound);
}

#[test]
fn time_in_an_allocator_is_its_own_cause_but_not_time_in_the_programs_own_function_of_that_name() {
    assert_eq!(diagnose(&called_from(computing(), "/lib/libc.so.6", "__libc_malloc")).verdict.cause, Cause::Allocator);
    let own = diagnose(&called_from(computing(), "/program", "free_energy")).verdict;
    assert_eq!((own.cause, own.confidence), (Cause::Compute, Confidence::High));
}

#[test]
fn a_runtime_that_moves_tasks_between_threads_may_hide_why_a_cpu_is_idle() {
    let mut recording = called_from(computing(), "/program", "runtime.goexit");
    assert_eq!(only_doubt(&recording, Cause::Compute), Doubt::HiddenTasks);
    recording.run.limits.cpus = 1;
    assert_eq!(diagnose(&recording).verdict.confidence, Confidence::High);
}

#[test]
fn a_busy_thread_may_be_a_bystander_while_the_main_one_waits_for_a_peer() {
    let beside = |wait| {
        Timeline::new(2, 1000)
            .threads(2, |it| vec![(1, if it == 0 { Block(wait, "main") } else { Work("draw") })])
            .record()
    };
    assert_eq!(only_doubt(&beside(Wait::Reply), Cause::Compute), Doubt::MainThreadWaits);
    assert_eq!(diagnose(&beside(Wait::Join)).verdict.confidence, Confidence::High);
}

#[test]
fn a_thread_that_does_next_to_nothing_is_doubted_if_it_waits_for_a_lock_or_ran_the_same_code() {
    let beside = |steps: Vec<_>| {
        Timeline::new(2, 1000).threads(2, |it| if it == 0 { vec![(1, Work("relax"))] } else { steps.clone() }).record()
    };
    let briefly = |function| beside(vec![(4, Work(function)), (996, Block(Wait::Condition, "next"))]);
    assert_eq!(only_doubt(&beside(vec![(1, Block(Wait::Lock, "take"))]), Cause::Compute), Doubt::IdleWorker);
    assert_eq!(only_doubt(&briefly("relax"), Cause::Compute), Doubt::IdleWorker);
    assert_eq!(diagnose(&briefly("log")).verdict.confidence, Confidence::High);
}

#[test]
fn time_in_a_stripped_interpreter_may_be_its_collector() {
    let stripped = |path: &str| {
        let mut recording = computing();
        (recording.modules[0].path, recording.modules[0].source) = (path.into(), Default::default());
        recording
    };
    assert_eq!(only_doubt(&stripped("/usr/bin/python3.11"), Cause::Compute), Doubt::UnnamedRuntime);
    assert_eq!(diagnose(&stripped("/usr/bin/xz")).verdict.confidence, Confidence::High);
}

#[test]
fn imbalance_between_processes_is_a_guess() {
    let steps = |thread| {
        vec![(20, Work("pack")), (80, if thread == 0 { Work("pack") } else { Block(Wait::Condition, "next") })]
    };
    let mut recording = Timeline::new(2, 1000).threads(2, steps).record();
    assert_eq!(diagnose(&recording).verdict.confidence, Confidence::High);
    recording.threads[1].pid = 2;
    assert_eq!(only_doubt(&recording, Cause::Imbalance), Doubt::UnlikeWorkers);
}

#[test]
fn a_verdict_that_half_of_the_samples_would_change_is_doubted() {
    assert_eq!(only_doubt(&recording("lopsided-slow.timer"), Cause::Imbalance), Doubt::DependsOnSamples(Cause::Serial));
}

#[test]
fn a_thread_near_the_bar_for_a_worker_counts_in_part() {
    let waiting = |percent: u64| {
        let light = vec![(percent, Work("read")), (100 - percent, Block(Wait::Condition, "hand_over"))];
        let pipeline =
            Timeline::new(2, 1000).threads(2, |it| if it == 0 { vec![(1, Work("filter"))] } else { light.clone() });
        let findings = diagnose(&pipeline.record()).findings;
        findings.iter().filter(|finding| finding.cause.is_wait()).map(|finding| finding.share).sum::<f64>()
    };
    let shares = Vec::from_iter((5..30).map(waiting));
    assert!(shares[0] == 0.0 && shares[24] > 0.6, "{shares:?}");
    assert!(shares.windows(2).all(|pair| (pair[1] - pair[0]).abs() < 0.2), "{shares:?}");
}

#[test]
fn a_verdict_that_a_nearby_policy_would_change_is_doubted() {
    // A fault is all that is known to cost time here, and how much it costs is a choice of ours.
    let with_faults_for = |part: f64| {
        let mut recording = computing();
        (recording.run.source, recording.samples) = (stallscope_evidence::Source::Os, Vec::new());
        for slice in recording.ticks.iter_mut().flat_map(|tick| &mut tick.slices) {
            slice.system_us = slice.running_us;
            slice.faults = (part * slice.running_us as f64 / Policy::USUAL.small_fault_us) as u64;
        }
        recording
    };
    assert_eq!(only_doubt(&with_faults_for(0.65), Cause::PageFaults), Doubt::DependsOnPolicy(Cause::Syscalls));
    assert_eq!(diagnose(&with_faults_for(1.0)).verdict.confidence, Confidence::High);
}

#[test]
fn the_recorded_clock_decides_whether_a_loop_is_slow() {
    let mut slowed = recording("shapes-slow.timer");
    assert_eq!(diagnose(&slowed).verdict.cause, Cause::Branches);
    slowed.run.machine.core.as_mut().unwrap().gigahertz = 0.5;
    assert_eq!(diagnose(&slowed).verdict.cause, Cause::Compute);
}

#[test]
fn doubts_are_printed_under_the_verdict_and_listed_in_json() {
    let mut recording = called_from(computing(), "/lib/libcuda.so.1", "cuLaunchKernel");
    recording.run.lost_samples = 900;
    let report = Report::from(diagnose(&recording));
    let expected =
        ["a GPU's runtime is in the hot stacks, and what the device does is not seen", "many samples were lost"];
    let printed =
        Vec::from_iter(stallscope_views::verdict(&report).lines().skip(1).map(str::trim).map(String::from)).join(" ");
    assert!(printed.starts_with(&format!("Doubts: {}.", expected.join("; "))), "{printed}");
    let json: serde_json::Value = serde_json::from_str(&stallscope_views::json(&report)).unwrap();
    assert_eq!(json["verdict"]["doubts"], serde_json::json!(expected));
}
