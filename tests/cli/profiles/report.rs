use stallscope_perf_data::{Map, context, encode, flag, kind, misc, sample_bit};
use stallscope_testkit::{MadeUp, MadeUpSample, is_installed};

use super::{PID, Program, listed};

/// 100 samples: 60 through `heavy`, which recurses, then 30 through `light`, then 10 in another thread.
pub fn usual() -> Program {
    let program = Program::new();
    let mut file = program.started(MadeUp::clock(sample_bit::CALLCHAIN));
    // Later samples come first, as when another CPU's ring is drained first.
    for index in (50..100).chain(0..50) {
        file.sample(&match index {
            ..60 => program.sample(index, &["leaf", "heavy", "heavy", "main"]),
            60..90 => program.sample(index, &["leaf", "light", "main"]),
            _ => MadeUpSample { tid: PID + 1, ..program.sample(index, &["light"]) },
        });
    }
    program.save(&file);
    program
}

#[test]
fn self_and_total_count_recursion_once() {
    let report = usual().json("stallscope report");
    assert_eq!([&report["schema"], &report["samples"], &report["lost"]], [1, 100, 0]);
    let rows = listed(&report["rows"], &["function", "samples", "share", "total"]);
    assert_eq!(rows, "leaf 90 0.9 0.9, light 10 0.1 0.4, main 0 0.0 0.9, heavy 0 0.0 0.6");
    assert!(report["rows"][0]["module"].as_str().unwrap().ends_with("/calls"));
}

#[test]
fn sorts_and_filters_divide_the_samples() {
    let program = usual();
    let rows = |flags: &str, fields: &[&str]| {
        listed(&program.json(&format!("stallscope report --no-children {flags}"))["rows"], fields)
    };
    assert_eq!(rows("--sort thread", &["tid", "name", "share"]), "77 calls 0.9, 78 helper 0.1");
    assert_eq!(rows("-s process,dso", &["pid", "samples"]), "77 100");
    assert_eq!(rows("--sort line --tid 78", &["function", "line", "share"]), "light 15 1.0");
    assert_eq!(rows("--comms calls --time 80%-100%", &["function", "samples"]), "leaf 10");
    assert_eq!(rows("--time 0-1ms", &["samples"]), "5");
    assert_eq!(rows("--time 1.0225,", &["function", "samples"]), "light 10");
    assert!(program.text("stallscope report --pid 5").contains("No sample passes the filters"));
    program.scratch.run("stallscope report --sort cpu").expect(1, "do not have their CPU");
}

#[test]
fn callers_and_callees_are_trees() {
    let program = usual();
    let tree = |flags: &str| {
        listed(&program.json(&format!("stallscope report {flags}"))["rows"], &["depth", "function", "share"])
    };
    assert_eq!(tree("--callers leaf"), "1 heavy 0.6, 2 heavy 0.6, 3 main 0.6, 1 light 0.3, 2 main 0.3");
    assert_eq!(tree("--callees light"), "1 leaf 0.3");
    assert!(program.text("stallscope report -g").contains("calls leaf 60.0% <- heavy"));
    program.scratch.run("stallscope report --callers lif").expect(1, "the hottest are leaf, light");
    program.scratch.run("stallscope report --callers ea").expect(1, "fits several functions, such as leaf, heavy");
}

#[test]
fn exports_hold_every_stack() {
    let program = usual();
    program.scratch.run("stallscope report -o out.folded && stallscope report -o out.pb.gz").expect(0, "");
    assert_eq!(
        program.scratch.read("out.folded"),
        "calls;main;heavy;heavy;leaf 60\ncalls;main;light;leaf 30\nhelper;light 10\n"
    );
    if is_installed("go") {
        let top = program.text("go tool pprof -top -lines -tagfocus thread=calls out.pb.gz");
        assert!(top.contains("Type: cpu-clock") && top.contains("22.50ms 90.00% 90.00% 22.50ms 90.00% leaf"), "{top}");
        assert!(top.contains("15ms 60.00% heavy") && top.contains("calls.c:13"), "{top}");
    }
}

#[test]
fn samples_come_in_order_of_time_as_perf_prints_them() {
    let program = usual();
    let csv = program.scratch.run("cat perf.data | stallscope report -i - --samples --format csv").stdout;
    let times = Vec::from_iter(csv.lines().skip(1).map(|line| line.split(',').next().unwrap()));
    assert!(times.len() == 100 && times.is_sorted() && csv.lines().nth(1).unwrap().ends_with("main;heavy;heavy;leaf"));
    if is_installed("perf") {
        let lines = |text: String| Vec::from_iter(text.lines().filter(|it| it.contains("cpu-clock")).map(String::from));
        let mut perfs = lines(program.scratch.run("perf script").stdout);
        perfs.sort_by_key(|line| line.split_whitespace().nth(2).map(String::from));
        assert_eq!(lines(program.scratch.run("stallscope report --samples").stdout), perfs);
    }
    program.scratch.run("stallscope report --samples | head -c 1").expect(0, "");
}

#[test]
fn a_sample_is_named_by_what_was_mapped_at_its_time() {
    let program = Program::new();
    let mut file = program.started(MadeUp::clock(0));
    let in_child = |index| MadeUpSample { pid: 90, tid: 90, ..program.sample(index, &["leaf"]) };
    [program.sample(1, &["leaf"]), program.sample(30, &["leaf"]), in_child(31), in_child(32)]
        .iter()
        .for_each(|it| file.sample(it));
    file.map(program.sample(20, &[]).time_ns, PID, &Map { path: "/gone/plugin.so".into(), ..program.mapping() });
    file.fork(program.sample(10, &[]).time_ns, PID, 90);
    program.save(&file);
    let rows = listed(
        &program.json("stallscope report --sort process,function")["rows"],
        &["pid", "name", "label", "samples"],
    );
    assert_eq!(rows, "90 calls leaf 2, 77 calls [plugin.so] 1, 77 calls leaf 1");
}

#[test]
fn events_and_their_ratios_are_columns() {
    let program = Program::new();
    let mut file = program.started(MadeUp::default().event("cycles", (0, 0), 0).event("instructions", (0, 1), 0));
    for (function, event, samples) in
        [("leaf", 0, 60), ("leaf", 1, 30), ("heavy", 0, 30), ("heavy", 1, 90), ("main", 0, 10)]
    {
        let start = |sample: MadeUpSample| MadeUpSample { event, stack: vec![sample.stack[0] - 1], ..sample };
        (0..samples).for_each(|index| file.sample(&start(program.sample(index, &[function]))));
    }
    program.save(&file);
    let report = program.json("stallscope report");
    assert_eq!(listed(&report["columns"], &["name", "overall"]), "IPC 1.2, instructions 30000000.0");
    // Ten samples are too few for a ratio.
    assert_eq!(
        listed(&report["rows"], &["function", "share", "values"]),
        "leaf 0.6 [0.5,0.25], heavy 0.3 [3.0,0.75], main 0.1 [null,0.0]"
    );
    assert!(
        program.text("stallscope annotate heavy").contains("30.0% of all, 120 samples, IPC 3.00, instructions 75.0%")
    );
}

#[test]
fn shares_of_user_code_alone_say_so() {
    let (program, mut file) = (Program::new(), MadeUp::clock(0));
    file.events[0].1.flags |= flag::EXCLUDE_KERNEL;
    let mut file = program.started(file);
    file.sample(&program.sample(0, &["leaf"]));
    program.save(&file);
    assert!(program.text("stallscope report --sort process").contains("Time in the kernel is left out"));
    assert!(!usual().text("stallscope report --sort process").contains("kernel"));
}

#[test]
fn callers_that_the_kernel_wrote_later_are_joined_to_their_samples() {
    const COOKIE: u64 = 0x1234;
    let program = Program::new();
    let mut file = program.started(MadeUp::clock(sample_bit::CALLCHAIN));
    let thread = u64::from(PID) * (1 << 32 | 1);
    let sample = [1, program.at("leaf"), thread, 9, 1, 2, context::USER_DEFERRED, COOKIE];
    file.records.extend(encode::record(kind::SAMPLE, misc::USER, &encode::words(&sample)));
    let chain = [COOKIE, 3, program.at("leaf"), program.at("heavy"), program.at("main"), thread, 10, 1];
    file.records.extend(encode::record(kind::DEFERRED_CHAIN, misc::USER, &encode::words(&chain)));
    program.save(&file);
    assert!(program.text("stallscope report --format folded").ends_with("main;heavy;leaf 1"));
}

#[test]
fn a_folder_that_perf_made_is_read_whole() {
    let Some(program) = Program::to_record().filter(|_| is_installed("perf")) else { return };
    program.scratch.run("perf record -qN --threads -m 16 -e cpu-clock:u -o parts ./calls 200").expect(0, "");
    program.scratch.run("stallscope record -o plain ./calls 200 && mkdir folder && mv plain folder/data").expect(0, "");
    for input in ["parts", "parts/data", "folder"] {
        assert_eq!(program.json(&format!("stallscope report -i {input}"))["rows"][0]["function"], "leaf", "{input}");
    }
}
