//! How fast `query` loads a million spans, what `serve` costs, and what summing waits costs and how exact it is.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use stallscope_testkit::{build, is_installed, median, seconds_of, undisturbed};

const STALLSCOPE: &str = env!("CARGO_BIN_EXE_stallscope");
const SPANS_A_REQUEST: u64 = 10;
const SCRAPES: u32 = 30;

/// As the layer writes them, with requests that interleave and a service that is late.
fn write_spans(path: &Path, requests: u64) {
    let (mut out, mut random) = (BufWriter::new(File::create(path).unwrap()), fastrand::Rng::with_seed(1));
    let traces = Vec::from_iter((0..requests).map(|_| random.u128(..)));
    for (service, own) in [("front", 0..6), ("stock", 6..SPANS_A_REQUEST)] {
        for (batch, traces) in (0..).zip(traces.chunks(100)) {
            let span = |index: u64, trace: &u128| {
                let start = 1_700_000_000_000_000_000 + batch * 10_000_000 + index * 100_000;
                let length = if index == 0 {
                    2_000_000 + (trace % 1_000_000) as u64
                } else if index == 5 {
                    600_000
                } else {
                    90_000
                };
                let figures = [
                    "cpu_ns",
                    "self.cpu_ns",
                    "off_cpu_ns",
                    "suspended_ns",
                    "counter.instructions",
                    "self.counter.instructions",
                ];
                let figures = figures.map(|key| json!({"key": format!("stallscope.{key}"), "value": {"intValue": (trace % 50_000).to_string()}}));
                let own = json!({"key": "customer", "value": {"stringValue": format!("c{}", trace % 1000)}});
                let id = |index: u64| format!("{:016x}", (*trace as u64 >> 8 << 8) + 1 + index);
                let parent = if index == 0 { String::new() } else { id(if index < 6 { 0 } else { 5 }) };
                json!({"traceId": format!("{trace:032x}"), "spanId": id(index), "parentSpanId": parent, "name": format!("step {index}"), "kind": 1,
                    "startTimeUnixNano": start.to_string(), "endTimeUnixNano": (start + length).to_string(),
                    "attributes": Vec::from_iter(figures.into_iter().chain([own]))})
            };
            let spans =
                Vec::from_iter(own.clone().flat_map(|index| traces.iter().map(move |trace| span(index, trace))));
            let resource = json!({"attributes": [{"key": "service.name", "value": {"stringValue": service}}]});
            writeln!(out, "{}", json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}))
                .unwrap();
        }
    }
    out.into_inner().unwrap().sync_all().unwrap();
}

fn import(folder: &Path) {
    let (spans, database) = (folder.join("spans.jsonl"), folder.join("spans.db"));
    write_spans(&spans, 1_000_000 / SPANS_A_REQUEST);
    let query = |flags: &[&str]| {
        seconds_of(Command::new(STALLSCOPE).args(["query", "--db", "spans.db"]).args(flags).current_dir(folder))
    };
    let (seconds, steal) = undisturbed(|| {
        let _ = fs::remove_file(&database);
        query(&["-i", "spans.jsonl", "SELECT 1"])
    });
    let [from, to] = [&spans, &database].map(|path| path.metadata().unwrap().len() / 1_000_000);
    let usage = nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_CHILDREN).unwrap();
    println!(
        "a million spans, {from} MB to {to} MB: {seconds:.1} s, {} MB of memory, steal {:.0}%",
        usage.max_rss() / 1000,
        100.0 * steal
    );
    println!("--slowest on them: {:.1} s", query(&["--slowest"]));
}

fn serve() {
    let mut server =
        Command::new(STALLSCOPE).args(["serve", "--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.find_map(|line| Some(line.split_once("http://")?.1.split_once('/')?.0.to_owned())).unwrap();
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(server.id() as i32)).unwrap();
    let ((share, series), steal) = undisturbed(|| {
        let (started, before, mut page) = (Instant::now(), clock.now().unwrap(), String::new());
        for _ in 0..SCRAPES {
            std::thread::sleep(Duration::from_secs(1));
            let mut client = TcpStream::connect(&address).unwrap();
            page.clear();
            client.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").and_then(|()| client.read_to_string(&mut page)).unwrap();
        }
        let used = Duration::from(clock.now().unwrap() - before);
        (used.as_secs_f64() / started.elapsed().as_secs_f64(), page.matches("\nstallscope_").count())
    });
    println!("serve, {series} series every second: {:.3}% of a core, steal {:.0}%", 100.0 * share, 100.0 * steal);
    server.kill().and_then(|()| server.wait()).unwrap();
}

fn waits(folder: &Path) {
    let (program, report) = (build("tests/programs/waits.c", "-O1 -g", folder), folder.join("waits.json"));
    let (output, steal) =
        undisturbed(|| Command::new(STALLSCOPE).args(["diagnose", "-o"]).args([&report, &program]).output().unwrap());
    let off_cpu = &serde_json::from_slice::<Value>(&fs::read(report).unwrap()).unwrap()["off_cpu"];
    let stacks = off_cpu["stacks"].as_array().unwrap();
    for (function, own) in
        ["nap", "slumber", "await_reply"].iter().zip(String::from_utf8(output.stdout).unwrap().split_whitespace())
    {
        let there = stacks.iter().filter(|stack| stack["location"]["function"] == *function);
        let error = there.map(|stack| stack["blocked_seconds"].as_f64().unwrap()).sum::<f64>()
            / own.parse::<f64>().unwrap()
            - 1.0;
        println!(
            "blocked in {function}, by {}: {:+.2}% from its own clock, steal {:.0}%",
            off_cpu["basis"],
            100.0 * error,
            100.0 * steal
        );
    }
    if !is_installed("perf") {
        return;
    }
    let tools = [
        &[][..],
        &[STALLSCOPE, "record", "-o", "/dev/null"],
        &[STALLSCOPE, "record", "--off-cpu", "-o", "/dev/null"],
        &[STALLSCOPE, "diagnose"],
        &["perf", "record", "-o", "perf.data", "-g", "-e", "context-switches", "-c", "1"],
    ];
    let round_trip_us = |tool: &&[&str]| {
        let mut command = Command::new("env");
        command.args(*tool).args([
            "taskset",
            "-c",
            "0",
            "perf",
            "bench",
            "--format=simple",
            "sched",
            "pipe",
            "-l",
            "100000",
        ]);
        10.0 * String::from_utf8(command.current_dir(folder).output().unwrap().stdout)
            .unwrap()
            .trim()
            .parse::<f64>()
            .unwrap()
    };
    let (rounds, steal) = undisturbed(|| [(); 7].map(|()| tools.each_ref().map(round_trip_us)));
    println!("a round trip through two pipes on one CPU, steal {:.0}%", 100.0 * steal);
    for (index, tool) in tools.iter().enumerate() {
        println!(
            "  {:5.2} µs  {}",
            median(rounds.iter().map(|round| round[index])),
            tool.join(" ").replace(STALLSCOPE, "stallscope")
        );
    }
}

fn main() {
    let (scratch, only) = (tempfile::tempdir().unwrap(), std::env::args().nth(1).filter(|word| !word.starts_with('-')));
    let parts: [(&str, &dyn Fn()); 3] =
        [("import", &|| import(scratch.path())), ("serve", &serve), ("waits", &|| waits(scratch.path()))];
    parts.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name)).for_each(|(_, run)| run());
}
