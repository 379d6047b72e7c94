//! `record` and `report` beside perf's: time, memory, start-up, and the slowdown of the program.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use stallscope_perf_data::{Described, Header, Stream, Writer, kind, records};
use stallscope_testkit::{build, median, seconds_of, undisturbed};

const STALLSCOPE: &str = env!("CARGO_BIN_EXE_stallscope");
const FEWEST_SAMPLES: u64 = 700_000;
const RUNS: usize = 9;

fn command(line: &str) -> Command {
    let mut words = line.split_whitespace().map(|word| if word == "stallscope" { STALLSCOPE } else { word });
    let mut command = Command::new(words.next().unwrap());
    command.args(words).env_remove("DEBUGINFOD_URLS");
    command
}

/// From GNU time.
fn peak_megabytes(line: &str) -> f64 {
    seconds_of(&mut command(&format!("/usr/bin/time -o timed -f %M {line}")));
    fs::read_to_string("timed").unwrap().trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

fn samples_in(path: &str) -> u64 {
    let report = command(&format!("stallscope report -i {path} --format json --percent-limit 100")).output().unwrap();
    serde_json::from_slice::<serde_json::Value>(&report.stdout).unwrap()["samples"].as_u64().unwrap()
}

/// The same stacks, with every sample `times` times.
fn repeat_samples(from: &str, to: &str, times: usize) {
    let mut file = File::open(from).unwrap();
    let header = Header::read(&mut file).unwrap();
    let event = &header.events.all[0];
    let described = [Described { attr: event.attr.encode(), name: event.name.clone(), ids: Vec::new() }];
    let features = (2..=4).filter_map(|number| {
        let section = header.section(number)?.ok()?;
        let mut bytes = vec![0; (section.end - section.start) as usize];
        std::os::unix::fs::FileExt::read_exact_at(&file, &mut bytes, section.start).ok().map(|()| (number, bytes))
    });
    let mut writer = Writer::create(File::create(to).unwrap(), &described, features.collect(), None).unwrap();
    let (mut stream, mut chunk) = (Stream::new(file, header.data), Vec::new());
    while stream.next_chunk(&mut chunk).unwrap() {
        let samples = records(&chunk).filter(|raw| raw.kind == kind::SAMPLE);
        let samples =
            Vec::from_iter(samples.flat_map(|raw| stallscope_perf_data::encode::record(raw.kind, raw.misc, raw.body)));
        writer.append_round(&mut [chunk.clone(), samples.repeat(times - 1)].concat()).unwrap();
    }
}

/// Runs them in turn, and gives the median of each.
fn interleaved(title: &str, runs: usize, lines: &[&str], measure: impl Fn(&str) -> f64) -> Vec<f64> {
    let (rounds, steal) =
        undisturbed(|| Vec::from_iter((0..runs).map(|_| Vec::from_iter(lines.iter().map(|line| measure(line))))));
    println!("{title}, median of {runs}, steal {:.0}%", 100.0 * steal);
    (0..lines.len()).map(|index| median(rounds.iter().map(|round| round[index]))).collect()
}

fn time_and_memory(title: &str, runs: usize, lines: &[&str]) {
    for (line, seconds) in lines.iter().zip(interleaved(title, runs, lines, |line| seconds_of(&mut command(line)))) {
        println!("  {:7.0} ms {:6.1} MB   {line}", 1e3 * seconds, peak_megabytes(line));
    }
}

/// The compiler is C++ without frame pointers, so nearly every chain of it is another.
fn distinct_stacks() {
    fs::write(
        "heavy.cpp",
        "#include <regex>\nbool test(const char *text) { return std::regex_match(text, std::regex(text)); }",
    )
    .unwrap();
    fs::write("compile", "for n in 1 2; do (for _ in 1 2 3; do g++ -O2 -c heavy.cpp -o $n.o; done) & done; wait")
        .unwrap();
    seconds_of(&mut command("perf record -N -e cpu-clock -g -F 25000 -o distinct.data sh compile"));
    let reports = ["stallscope report -i distinct.data", "perf report --stdio --no-children -g none -i distinct.data"];
    time_and_memory(&format!("{} samples of a C++ compiler", samples_in("distinct.data")), RUNS, &reports);
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&scratch).unwrap();
    build("benches/tangle.c", "-O1 -g -fno-omit-frame-pointer", Path::new(scratch.path()));
    let rounds_a_second = (2e6 / seconds_of(&mut command("./tangle 2000000"))) as u64;

    let (mut seconds, mut samples) = (12.0, 0);
    while samples < FEWEST_SAMPLES {
        let rounds = (seconds * rounds_a_second as f64) as u64;
        seconds_of(&mut command(&format!("perf record -N -e cpu-clock -g -F 25000 -o perf.data ./tangle {rounds}")));
        samples = samples_in("perf.data");
        seconds *= 1.1 * FEWEST_SAMPLES as f64 / samples as f64;
    }
    let reports = ["stallscope report", "perf report --stdio", "perf report --stdio --no-children -g none"];
    time_and_memory(&format!("{samples} samples with call chains"), RUNS, &reports);
    time_and_memory("their page", 3, &["stallscope report -o page.html"]);
    repeat_samples("perf.data", "ten.data", 10);
    time_and_memory(
        &format!("{} samples of the same stacks", samples_in("ten.data")),
        3,
        &["stallscope report -i ten.data", "stallscope report -i ten.data -o page.html"],
    );
    println!("  the page has {:.1} MB", fs::metadata("page.html").unwrap().len() as f64 / 1e6);
    fs::remove_file("ten.data").unwrap();

    distinct_stacks();

    let starts = ["stallscope record -o a true", "perf record -o b true", "perf record -B -N --no-bpf-event -o b true"];
    time_and_memory("start-up", 2 * RUNS + 1, &starts);

    let tools = [
        "",
        "perf record -B -N --no-bpf-event -o b",
        "stallscope record -o a",
        "stallscope record --no-registers -o a",
    ];
    for (flags, tools) in
        [("-F 4000 -g", &tools[..]), ("-F 20000 -g", &tools), ("-F 4000 --call-graph dwarf", &tools[..3])]
    {
        let elapsed = |tool: &str| {
            let before = if tool.is_empty() { String::new() } else { format!("{tool} -e cpu-clock {flags}") };
            let output = command(&format!("{before} ./tangle {}", rounds_a_second / 2)).output().unwrap();
            String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
        };
        let times = interleaved(&format!("slowdown with {flags}"), 3 * RUNS, tools, elapsed);
        tools
            .iter()
            .zip(&times)
            .skip(1)
            .for_each(|(tool, time)| println!("  {:5.1}%   {tool}", 100.0 * (time / times[0] - 1.0)));
    }
}
