//! Our peak memory and file size on a replayed hour of 128 threads, and on a live run of ten
//! minutes, or as many seconds as the command line gives, beside `perf record`.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use procfs::process::Process;
use stallscope_evidence::{Recording, Slice, State, Thread, Tick};
use stallscope_perf_data::Map;
use stallscope_profile::{RawSample, Recorder, perf_data};
use stallscope_testkit::{in_project, is_installed};

const STALLSCOPE: &str = env!("CARGO_BIN_EXE_stallscope");
const THREADS: usize = 128;
const TICK_MS: u64 = 12;

/// A compiler is a hard case: a large binary, a flat profile, deep stacks and many processes.
fn compile(folder: &Path) -> String {
    format!("c++ -O2 -c {} -o {}/out.o", in_project("workloads/probe.cpp").display(), folder.display())
}

fn peak_mb(process: &Process) -> Option<f64> {
    Some(process.status().ok()?.vmhwm? as f64 * 1024.0 / 1e6)
}

fn size_mb(path: &Path) -> f64 {
    fs::metadata(path).unwrap().len() as f64 / 1e6
}

/// Every thread replays the seed's samples at 1 kHz. Stacks are filled with its code addresses,
/// so that each unwinds to the full depth and hardly two are alike.
fn replay_hour(seed: Recording) -> Recording {
    let (pid, mut recorder) = (std::process::id(), Recorder::new(seed.run.machine.cpu.arch, Default::default()));
    let image = seed.samples[seed.samples.len() / 2].image;
    for mapping in &seed.images[image.index()].mappings {
        let path = seed.module(mapping.module).path.clone();
        let Ok(file) = fs::metadata(&path) else { continue };
        let (start, end, file_offset) = (mapping.start, mapping.end, mapping.file_offset);
        recorder.map_code(pid, &Map { start, end, file_offset, inode: file.ino(), path, ..Map::default() });
    }
    let samples: Vec<_> = seed.samples.iter().filter(|sample| sample.image == image).collect();
    let mixed = |n: usize| samples[(n.wrapping_mul(n).wrapping_mul(0x9e37_79b9) >> 16) % samples.len()];
    let stacks: Vec<u8> = (0..1 << 17).flat_map(|n| (mixed(n).ip + 1).to_le_bytes()).collect();
    let threads: Vec<_> = (0..THREADS as u32)
        .map(|n| recorder.add_thread(Thread { pid, tid: pid + n, name: "replay".into() }, Default::default()))
        .collect();

    let mut count = 0;
    for time_ns in (1..=3_600_000).map(|ms| ms * 1_000_000) {
        let wanted = if recorder.wants_samples_at(time_ns) { &threads[..] } else { &[] };
        for &thread in wanted {
            count += 1;
            let (sample, stack) = (samples[count % samples.len()], &stacks[count % 100_003 * 8..][..8192]);
            let (context, ip, registers) = (sample.context, sample.ip, sample.registers.clone());
            recorder.sample(RawSample { time_ns, running_ns: None, pid, thread, context, ip, registers, stack });
        }
        if time_ns % (TICK_MS * 1_000_000) == 0 {
            let (running_us, state) = (TICK_MS * 1000, State::Runnable);
            let slice = |&thread| Slice { thread, running_us, queued_us: 0, system_us: 0, faults: 0, state };
            recorder.tick(Tick { end_ns: time_ns, slices: threads.iter().map(slice).collect() });
        }
    }
    let mut run = seed.run.clone();
    (run.limits.cpus, run.usage) = (THREADS as u32, None);
    recorder.finish(run, None)
}

fn watch_live(name: &str, watcher: &[&str], seconds: u64, folder: &Path) {
    let job =
        format!("work() {{ while [ $SECONDS -lt {seconds} ]; do {}; done; }}; work & work; wait", compile(folder));
    let mut command = Command::new(watcher[0]);
    command.args(&watcher[1..]).args(["--", "bash", "-c", &job]).current_dir(folder).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let (process, mut peak) = (Process::new(child.id() as i32).unwrap(), 0.0);
    while let Some(so_far) = peak_mb(&process) {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    println!(
        "{name}, {seconds} s of two compilers: peak {peak:.0} MB, file {:.0} MB",
        size_mb(&folder.join("live.data"))
    );
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, seed, saved) = (scratch.path(), scratch.path().join("seed.data"), scratch.path().join("hour.data"));
    let mut record = Command::new(STALLSCOPE);
    record.args(["diagnose", "--save"]).arg(&seed).args(["--", "sh", "-c", &compile(folder)]);
    stallscope_testkit::seconds_of(&mut record);

    let recording = replay_hour(perf_data::read(File::open(seed).unwrap()).unwrap());
    let started = Instant::now();
    let samples = stallscope_verdict::diagnose(&recording).run.samples;
    let judging = started.elapsed().as_secs_f64();
    perf_data::write(&recording, File::create(&saved).unwrap()).unwrap();
    let (peak, file) = (peak_mb(&Process::myself().unwrap()).unwrap(), size_mb(&saved));
    println!(
        "an hour of {THREADS} threads: peak {peak:.0} MB, file {file:.0} MB, {samples} samples judged in {judging:.1} s"
    );

    let seconds = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(600);
    watch_live("stallscope", &[STALLSCOPE, "diagnose", "--save", "live.data"], seconds, folder);
    if is_installed("perf") {
        // Its file grows too fast for the full length.
        let perf: Vec<&str> = "perf record -e cpu-clock -F 1000 --call-graph dwarf -o live.data".split(' ').collect();
        watch_live("perf record", &perf, seconds.min(30), folder);
    }
}
