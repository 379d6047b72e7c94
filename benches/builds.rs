//! How soon the answer comes after a job of many processes or threads, and our peak memory, beside `perf record`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use procfs::process::Process;
use stallscope_testkit::{build, is_installed, median, undisturbed};

const RUNS: usize = 3;
/// Each step of the build is a compiler's driver, the compiler and the assembler.
const MAKEFILE: &str = "all: $(addsuffix .o,$(shell seq 334))\n%.o: ; @cc -O2 -c unit.c -o $@\n";
const JOBS: [(&str, &str); 3] = [
    ("a build of 1,000 processes", "make -r -B -j2"),
    ("10,000 brief processes", "for i in $(seq 10000); do /bin/true; done"),
    ("2,000 threads", "./blocking crowd 2000"),
];

/// Returns the seconds from the job's end to the tool's, and the tool's peak in MB.
fn watched(tool: &str, job: &str, folder: &Path) -> [f64; 2] {
    let _ = fs::remove_file(folder.join("ended"));
    let mut words = tool.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["--", "sh", "-c", &format!("{job} && date +%s.%N >ended")]).current_dir(folder);
    let (mut child, mut peak_kb) = (command.stderr(Stdio::null()).spawn().unwrap(), 0);
    let process = Process::new(child.id() as i32).unwrap();
    while child.try_wait().unwrap().is_none() {
        peak_kb = peak_kb.max(process.status().ok().and_then(|status| status.vmhwm).unwrap_or(0));
        std::thread::sleep(Duration::from_millis(5));
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    [
        now - fs::read_to_string(folder.join("ended")).unwrap().trim().parse::<f64>().unwrap(),
        peak_kb as f64 * 1024.0 / 1e6,
    ]
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    build("tests/programs/blocking.c", "-O1 -g", folder);
    fs::write(folder.join("Makefile"), MAKEFILE).unwrap();
    fs::write(folder.join("unit.c"), "#include <stdio.h>\nint f(int n) { return n ? printf(\"%d\", f(n - 1)) : 0; }\n")
        .unwrap();
    let ours = |source| (source, format!("{} diagnose --source {source}", env!("CARGO_BIN_EXE_stallscope")));
    let peer = is_installed("perf").then(|| ("perf record", "perf record -N -g -o perf.data".to_owned()));
    for (name, job) in JOBS {
        for (tool_name, tool) in [ours("perf"), ours("ptrace")].iter().chain(&peer) {
            let (runs, steal) = undisturbed(|| [(); RUNS].map(|()| watched(tool, job, folder)));
            let [seconds, megabytes] = [0, 1].map(|which| median(runs.iter().map(|run| run[which])));
            println!(
                "{name:28}{tool_name:13}{seconds:5.2} s after the exit{megabytes:6.0} MB   steal {:.0}%",
                100.0 * steal
            );
        }
    }
}
