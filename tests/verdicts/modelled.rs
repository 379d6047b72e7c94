//! Sweeps to 64 threads on a modelled machine, whose memory gives 50 GB/s and no more than 10 to one thread.

use stallscope_evidence::*;
use stallscope_machine::{Bandwidth, Caches, Machine, Measured, Peak, Tier};
use stallscope_testkit::timelines::{self, Doing, Timeline};
use stallscope_verdict::scaling::Sweep;
use stallscope_verdict::study::Study;
use stallscope_verdict::{Cause, Detail, Doubt, NoVerdict};
use stallscope_views::{Report, ScalingReport, place_of};

const CEILING: f64 = 50.0;
const ALONE: f64 = 10.0;
const GIGABYTES: f64 = 20.0;
const COUNTS: [u32; 7] = [1, 2, 4, 8, 16, 32, 64];
const START: u64 = 0x1000;
/// vmovupd ymm0, [rsi+rax]; vfmadd231pd ymm0, ymm1, [rdx+rax]; vmovupd [rdi+rax], ymm0; add rax, 32; cmp rax, rcx; jne; ret
const TRIAD: &[u8] =
    b"\xc5\xfd\x10\x04\x06\xc4\xe2\xf5\xb8\x04\x02\xc5\xfd\x11\x04\x07\x48\x83\xc0\x20\x48\x39\xc8\x75\xe7\xc3";
const AFTER_ACCESSES: [u64; 3] = [5, 11, 16];
const TICK_NS: u64 = 10_000_000;

fn machine() -> Machine {
    let rate = |threads: u32| CEILING.min(ALONE * f64::from(threads));
    let bandwidth = COUNTS.map(|threads| Bandwidth {
        level: Tier::Memory,
        threads,
        read: rate(threads),
        triad: rate(threads),
        streaming_triad: None,
    });
    let peak = COUNTS.map(|threads| Peak { threads, gflops: 40.0 * f64::from(threads) });
    let measured = Measured { bandwidth: bandwidth.into(), peak: peak.into(), ..Measured::default() };
    Machine { measured: Some(measured), ..timelines::run(64).machine }
}

/// Each thread streams `gigabytes` through its own three arrays, at `rate` GB/s.
fn run(threads: u32, gigabytes: f64, rate: f64) -> Recording {
    const ARRAY_BYTES: u64 = 64 << 20;
    let (elapsed_ns, ids) = ((gigabytes / rate * 1e9) as u64, || (0..threads as usize).map(ThreadId::new));
    let sample = |step: u64, thread: ThreadId| {
        let (time_ns, site, mut registers) = (step * 2_000_000, step as usize % 3, [0; 16]);
        (registers[0], registers[1]) = ((time_ns as f64 * rate / 3.0) as u64 / 32 * 32 % ARRAY_BYTES, ARRAY_BYTES);
        for (array, register) in [2, 6, 7].into_iter().enumerate() {
            registers[register] = (1 << 40) + (3 * thread.index() + array) as u64 * 2 * ARRAY_BYTES;
        }
        let (ip, stack) = (START + AFTER_ACCESSES[site], StackId::new(site));
        Sample {
            running_ns: None,
            region: None,
            time_ns,
            thread,
            image: ImageId::new(0),
            context: Context::User,
            ip,
            registers: registers.into(),
            stack,
        }
    };
    let tick = |start_ns: u64| {
        let end_ns = elapsed_ns.min(start_ns + TICK_NS);
        let slice = |thread| Slice {
            thread,
            running_us: (end_ns - start_ns) / 1000,
            queued_us: 0,
            system_us: 0,
            faults: 0,
            state: State::Runnable,
        };
        Tick { end_ns, slices: ids().map(slice).collect() }
    };
    let source =
        SourceFrame { function: Some("relax".into()), file: Some("grid.c".into()), line: Some(7), outlined: true };
    Recording {
        regions: Vec::new(),
        off_cpu: None,
        ties: Default::default(),
        run: Run { machine: machine(), ..timelines::run(64) },
        modules: vec![Module {
            path: "/grid".into(),
            code: [(START, Code(TRIAD.into()))].into(),
            source: (START..START + TRIAD.len() as u64).map(|address| (address, vec![source.clone()])).collect(),
            ..Module::default()
        }],
        images: vec![Image::default()],
        threads: (1..=threads).map(|tid| Thread { pid: 1, tid, name: String::new() }).collect(),
        frames: AFTER_ACCESSES.map(|offset| Frame { module: ModuleId::new(0), address: START + offset }).into(),
        stacks: (0..3).map(|frame| [FrameId::new(frame)].into()).collect(),
        samples: (0..elapsed_ns / 2_000_000).flat_map(|step| ids().map(move |thread| sample(step, thread))).collect(),
        ticks: (0..elapsed_ns).step_by(TICK_NS as usize).map(tick).collect(),
        hardware: Hardware::default(),
    }
}

fn shared_out(threads: u32) -> Recording {
    run(threads, GIGABYTES / f64::from(threads), ALONE.min(CEILING / f64::from(threads)))
}

fn sweep(counts: &[u32], run: impl Fn(u32) -> Recording) -> ScalingReport {
    let mut sweep = Sweep::default();
    sweep.cores = 64;
    for &threads in counts {
        let recording = run(threads);
        sweep.add(threads, recording.elapsed_ns() as f64 / 1e9, Study::of(&recording).account(threads, 0));
    }
    ScalingReport::new(sweep.judge().unwrap(), Default::default())
}

#[track_caller]
fn assert_near(found: f64, due: f64) {
    assert!((found / due - 1.0).abs() < 0.02, "{found} should be {due}");
}

fn diagnose(recording: &Recording) -> Report {
    stallscope_verdict::diagnose(recording).into()
}

#[test]
fn the_ceiling_is_found_with_its_knee_its_place_and_its_roofline() {
    let scaling = sweep(&COUNTS, shared_out);
    assert_eq!((scaling.verdict.cause, scaling.verdict.detail), (Cause::Memory, Some(Detail::Bandwidth)));
    assert_eq!((scaling.memory.is_limit, scaling.stops_paying_at), (Some(true), Some(8)));
    assert!(scaling.memory.summary.contains("50 of the 50 GB/s that 64 threads can get"), "{}", scaling.memory.summary);
    for point in &scaling.points {
        assert_near(point.speedup, f64::from(point.threads).min(CEILING / ALONE));
        assert_near(point.speedup + point.losses.iter().map(|loss| loss.speedup).sum::<f64>(), point.threads.into());
    }
    let loss = &scaling.points[6].losses[0];
    assert_near(loss.speedup, 59.0);
    assert_eq!(place_of(loss), "relax, grid.c:7, in a parallel region");
    assert_near(scaling.pop.unwrap().computation, 5.0 / 64.0);
    let roofed = &scaling.roofline.unwrap().loops[0];
    assert_near(roofed.flops_per_byte, 8.0 / 96.0);
    assert_near(roofed.gflops, CEILING / 12.0);
}

#[test]
fn below_the_ceiling_a_loop_that_streams_scales_well() {
    let scaling = sweep(&COUNTS[..3], shared_out);
    assert_eq!(
        (scaling.verdict.cause, scaling.memory.is_limit, scaling.stops_paying_at),
        (Cause::Nothing, Some(false), None)
    );
    assert!(scaling.memory.summary.contains("each thread waits for it"), "{}", scaling.memory.summary);
}

#[test]
fn streaming_that_every_thread_repeats_is_extra_work_and_not_memory() {
    let scaling = sweep(&COUNTS[..3], |threads| run(threads, GIGABYTES / 4.0, ALONE));
    assert_eq!((scaling.verdict.cause, scaling.memory.is_limit), (Cause::ExtraWork, Some(false)));
}

#[test]
fn a_trickle_for_each_thread_is_memory_when_together_they_use_it_up() {
    assert_eq!(diagnose(&shared_out(64)).verdict.detail, Some(Detail::Bandwidth));
}

#[test]
fn memory_on_one_of_two_nodes_is_numa_and_spread_memory_is_not() {
    for (second_node_bytes, detail) in [(1 << 20, Detail::Numa), (4 << 30, Detail::Bandwidth)] {
        let placed = |threads| {
            let mut recording = shared_out(threads);
            let placement = &mut recording.run.limits.placement;
            placement.runs_by_node = [(0, 100), (8, if threads > 1 { 100 } else { 0 })].into();
            placement.bytes_by_node = [(0, 4 << 30), (8, if threads > 1 { second_node_bytes } else { 0 })].into();
            recording
        };
        let (diagnosis, scaling) = (diagnose(&placed(16)), sweep(&[1, 16], placed));
        assert_eq!([diagnosis.verdict.detail, scaling.verdict.detail], [Some(detail); 2]);
        for advice in [&diagnosis.findings[0].advice, &scaling.points[1].losses[0].advice] {
            assert_eq!(advice.contains("first touches") && advice.contains("OMP_PROC_BIND"), detail == Detail::Numa);
        }
    }
}

/// Each run of 16 threads is made by `wide` from its number, and takes as long as memory's ceiling makes it.
fn doubts_of_sweep(wide: impl Fn(u32) -> Recording) -> Vec<Doubt> {
    let mut sweep = Sweep::default();
    sweep.cores = 64;
    for number in 0..3 {
        sweep.add(1, GIGABYTES / ALONE, Study::of(&shared_out(1)).account(1, 0));
        sweep.add(16, GIGABYTES / CEILING * (1.0 + 0.001 * f64::from(number)), Study::of(&wide(number)).account(16, 0));
    }
    let verdict = sweep.judge().unwrap().verdict;
    assert_eq!(verdict.cause, Cause::Memory);
    verdict.doubts
}

#[test]
fn a_sweep_is_doubted_if_its_widest_run_lost_samples_or_half_of_its_runs_disagree() {
    assert_eq!(doubts_of_sweep(|_| shared_out(16)), []);
    let lossy = |_| {
        let mut recording = shared_out(16);
        recording.run.lost_samples = recording.samples.len() as u64;
        recording
    };
    assert_eq!(doubts_of_sweep(lossy), [Doubt::LostSamples]);
    let asleep = Timeline::new(64, 400).threads(16, |_| vec![(1, Doing::Block(Wait::Disk, "load"))]).record();
    let only_the_median_streams = |number| if number == 1 { shared_out(16) } else { asleep.clone() };
    assert_eq!(doubts_of_sweep(only_the_median_streams), [Doubt::DependsOnSamples(Cause::Waiting)]);
}

#[test]
fn times_that_scatter_give_no_verdict() {
    let mut sweep = Sweep::default();
    for (threads, seconds) in [(1, 2.0), (1, 3.0), (1, 2.2), (2, 1.0), (2, 1.6), (2, 2.4)] {
        sweep.add(threads, seconds, Study::of(&shared_out(threads)).account(threads, 0));
    }
    assert!(!sweep.is_steady(2) && matches!(sweep.judge().unwrap().verdict.withheld, Some(NoVerdict::TooNoisy { .. })));
}

#[test]
fn a_guests_missing_or_misleading_cache_sizes_give_way_to_measured_ones() {
    let found = Caches { level1_data: Some(32 << 10), level2: Some(768 << 10), last_level: Some(4 << 20) };
    for (virtualized, last_level) in [(true, 4 << 20), (false, 32 << 20)] {
        let mut machine = machine();
        (machine.cpu.virtualized, machine.caches.level1_data) = (virtualized, None);
        machine.adopt(Some(Measured { caches: found.clone(), ..Measured::default() }));
        assert_eq!(
            machine.caches,
            Caches { level1_data: Some(32 << 10), level2: Some(1 << 20), last_level: Some(last_level) }
        );
    }
}

#[test]
fn columns_that_are_walked_side_by_side_and_in_blocks_give_the_true_rate() {
    const RATE: f64 = 9.0;
    // The columns lie near each other or far apart, and a block is all of a column or a part.
    for (column, block) in
        [(16u64 << 10, 16u64 << 10), (48 << 10, 16 << 10), (1 << 20, 1 << 20), (512 << 10, 128 << 10)]
    {
        let mut recording = run(1, GIGABYTES, RATE);
        let (runs, template) = ((900 << 20) / (3 * column), recording.samples.clone());
        let mut times = Vec::from_iter((1..1000u64).flat_map(|i| [i * 1_913_000, i * 2_171_000]));
        times.sort_unstable();
        let samples = times.into_iter().zip(template.iter().cycle()).map(|(time_ns, sample)| {
            let (mut sample, done) =
                (Sample { time_ns, ..sample.clone() }, (time_ns as f64 * RATE / 3.0) as u64 / 32 * 32);
            let start = (1 << 40) + done / block % runs * 3 * column + done / block / runs * block % column;
            (sample.registers[0], sample.registers[1]) = (done % block, block);
            [2, 6, 7]
                .into_iter()
                .zip(0..)
                .for_each(|(register, next)| sample.registers[register] = start + next * column);
            sample
        });
        recording.samples = samples.collect();
        let found = diagnose(&recording).memory.bandwidth.as_ref().map(|it| it.gb_per_second);
        assert!(found.is_some_and(|found| (found / RATE - 1.0).abs() < 0.05), "{column}, {block}: {found:?}");
    }
}

/// One line that calls three functions of the C library, which take 50, 25 and 25% of the time.
fn calling_the_library() -> Recording {
    let mut recording = run(1, GIGABYTES, ALONE);
    let named = |name: &str| vec![SourceFrame { function: Some(name.into()), file: None, line: None, outlined: false }];
    let source = (0..).zip(["first", "second", "third"].map(named)).collect();
    recording.modules.push(Module { path: "/lib/libc.so.6".into(), source, ..Module::default() });
    recording.frames.extend((0..3).map(|address| Frame { module: ModuleId::new(1), address }));
    recording.stacks = (3..6).map(|leaf| [leaf, 0].map(FrameId::new).into()).collect();
    recording
        .samples
        .iter_mut()
        .zip([0, 0, 1, 2].iter().cycle())
        .for_each(|(it, &stack)| it.stack = StackId::new(stack));
    recording
}

#[test]
fn a_callee_is_given_with_its_own_share_and_not_its_lines() {
    let evidence = diagnose(&calling_the_library()).findings[0].evidence[0].clone();
    assert!(evidence.contains("in relax") && evidence.ends_with("50% of the time in first"), "{evidence}");
}

#[test]
fn a_run_that_was_starved_of_cpu_does_not_clear_memory() {
    let mut recording = calling_the_library();
    for slice in recording.ticks.iter_mut().flat_map(|tick| &mut tick.slices) {
        (slice.running_us, slice.queued_us) = (slice.running_us / 5, slice.running_us / 5 * 4);
    }
    let diagnosis = diagnose(&recording);
    assert_eq!(diagnosis.verdict.cause, Cause::CpuStarved);
    assert!(diagnosis.memory.summary.contains("not the first limit"), "{}", diagnosis.memory.summary);
}
