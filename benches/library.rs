//! What the library costs a program: a read beside a bare `read(2)`, a region, and a span.

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use stallscope_counters::trace::Tracer;
use stallscope_counters::{Counters, is_measured, region};
use stallscope_event_syntax::{Encoding, Levels, Modifiers};
use stallscope_perf_sys::{Kernel, Linux, Request, Site};
use stallscope_testkit::{median, undisturbed};
use tracing_subscriber::prelude::*;

const ROUNDS: usize = 101;

fn nanoseconds<T>(calls: u32, mut call: impl FnMut() -> T) -> f64 {
    let started = Instant::now();
    (0..calls).for_each(|_| drop(black_box(call())));
    started.elapsed().as_nanos() as f64 / f64::from(calls)
}

fn print(name: &str, calls: u32, mut call: impl FnMut()) {
    let (time, steal) = undisturbed(|| median((0..ROUNDS).map(|_| nanoseconds(calls, &mut call))));
    println!("{name:44}{time:8.1} ns, steal {:.0}%", 100.0 * steal);
}

fn main() {
    if is_measured() {
        return print(&std::env::args().nth(1).unwrap(), 1000, || drop(region(black_box("step"))));
    }
    let (clock, modifiers) = (Encoding::cpu_clock(), Modifiers { levels: Some(Levels::USER), ..Modifiers::default() });
    let bare = Linux.open(&Request::new(&clock, modifiers), Site::THIS_THREAD, None).expect("perf events");
    bare.set_enabled(true).unwrap();
    let counters = Counters::open("cpu-clock:u").unwrap();
    let pair = |_| {
        let theirs = nanoseconds(5000, || nix::unistd::read(&bare, &mut [0; 24]).unwrap());
        [theirs, nanoseconds(5000, || counters.read(0).unwrap())]
    };
    let (pairs, steal) = undisturbed(|| Vec::from_iter((0..ROUNDS).map(pair)));
    let [theirs, ours] = [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side])));
    println!(
        "a read {ours:.0} ns, a bare read(2) {theirs:.0} ns: {:+.1}%, steal {:.0}%",
        100.0 * (ours / theirs - 1.0),
        100.0 * steal
    );

    print("a region, alone", 1_000_000, || drop(region(black_box("step"))));
    for tool in [&["diagnose"][..], &["stat", "-e", "task-clock"], &["stat"]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stallscope"));
        command.args(tool).arg(std::env::current_exe().unwrap()).arg(format!("a region, under {}", tool.join(" ")));
        print!("{}", String::from_utf8(command.output().unwrap().stdout).unwrap());
    }
    for (name, share) in [("a span that is not traced", 0.0), ("a span that is traced", 1.0)] {
        let tracer = Tracer::new("bench").sample(share).at_most_per_second(f64::INFINITY);
        let (layer, _exporter) = tracer.to_file("/dev/null").unwrap();
        let _subscriber = tracing_subscriber::registry().with(layer).set_default();
        print(name, 1000, || tracing::info_span!("step").in_scope(|| {}));
    }
}
