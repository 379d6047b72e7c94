//! Precise samples and branch records, made up to the kernel's layouts.

use serde_json::Value;
use stallscope_perf_data::{branch_bit, sample_bit::*};
use stallscope_testkit::{MadeUp, MadeUpSample, SPE_TICK_NS, SpeLoad};

use super::page::probe;
use super::{BASE, PID, Program, listed};

// A load that hit, with its level both as a bit and as a number.
const L1: u64 = 0x2 | 0x2 << 5 | 0x8 << 5 | 1 << 33;
const MEMORY: u64 = 0x2 | 0x2 << 5 | 0x80 << 5 | 13 << 33;
const CHANGED_ELSEWHERE: u64 = 0x2 | 0x2 << 5 | 0x40 << 5 | 0x10 << 19 | 3 << 33;
const STORE: u64 = 0x4;
/// With this period, the slow loads take all of the time.
const COMMON: u64 = 3000;

/// The addresses of the load in `leaf`'s loop, and of the instruction after it.
fn load_and_next(program: &Program) -> [u64; 2] {
    let mut file = program.started(MadeUp::clock(0));
    file.sample(&MadeUpSample { stack: vec![program.at("leaf") - 1], ..program.sample(0, &[]) });
    program.save(&file);
    let listing = program.json("stallscope annotate leaf");
    let all = listing["functions"][0]["instructions"].as_array().unwrap();
    let is_load = |it: &Value| {
        it["text"]
            .as_str()
            .is_some_and(|text| text.contains("*8]") && !text.starts_with("lea") || text.contains("lsl #3]"))
    };
    let load = all.iter().position(is_load).unwrap();
    [load, load + 1].map(|index| BASE + all[index]["offset"].as_u64().unwrap())
}

/// A quarter of a second of timer samples after the load, and precise samples of it from some threads.
/// Each precise sample stands for `period` loads.
fn with_loads(data_source: u64, period: u64, threads: u32, address: impl Fn(&Program, u64) -> u64) -> Program {
    let program = Program::new();
    let [load, next] = load_and_next(&program);
    let mut file = program.started(MadeUp::clock(0).event("cpu/mem-loads/P", (4, 0x1cd), ADDR | WEIGHT | DATA_SRC));
    for index in 0..1000 {
        let timer = MadeUpSample { stack: vec![next], ..program.sample(index, &[]) };
        let (data_source, weight) = if index % 4 == 3 { (L1, 10) } else { (data_source, 330) };
        let (tid, address) = (PID + index as u32 % threads, address(&program, index));
        let precise =
            MadeUpSample { event: 1, tid, period, stack: vec![load], address, weight, data_source, ..timer.clone() };
        file.sample(&precise);
        if data_source == CHANGED_ELSEWHERE && index < 2 {
            file.sample(&MadeUpSample { data_source: STORE, weight: 0, ..precise });
        }
        file.sample(&timer);
    }
    program.save(&file);
    program
}

fn rows_on_page(program: &Program, section: &str) -> Option<Value> {
    program.scratch.run("stallscope report -o out.html").expect(0, "");
    probe(&program.scratch, &format!("rows('#{section}')"))
}

#[test]
fn loads_from_memory_make_a_verdict_and_the_stall_is_the_loads() {
    let program = with_loads(MEMORY, COMMON, 2, |_, index| 0x7000_0000_0000 + ((index * 7919 % 1000) << 16));
    let diagnosis = program.json("stallscope diagnose -i perf.data");
    assert_eq!(listed(&diagnosis["findings"], &["cause", "detail", "basis"]), "memory latency precise-samples");
    assert!(
        diagnosis["findings"][0]["evidence"][0]
            .as_str()
            .unwrap()
            .contains("75% of its sampled accesses are served by memory, in 330 cycles")
    );

    let view = &program.json("stallscope report --mem")["memory"];
    assert_eq!(
        listed(&view["levels"], &["name", "accesses", "latency", "share"]),
        "L1 250 10.0 0.01, memory 750 330.0 0.99"
    );
    assert_eq!(listed(&view["objects"], &["name"]), "62 MB of the heap at 0x700000000000");
    assert_eq!(listed(&view["shared_lines"], &[]), "");
    rows_on_page(&program, "memory").inspect(|rows| assert_eq!(rows[1], "99.0% 750 330 memory"));

    let listing = program.json("stallscope annotate");
    let hot = Vec::from_iter(
        listing["functions"][0]["instructions"].as_array().unwrap().iter().filter(|it| it["share"] != 0.0).cloned(),
    );
    assert_eq!(
        listed(&hot.into(), &["offset", "share", "line", "cause"]),
        format!("{} 1.0 9 memory", load_and_next(&program)[0] - BASE)
    );
}

#[test]
fn lines_taken_from_another_core_are_sharing() {
    for (offset, kind) in [(8, "false"), (0, "true")] {
        let program = with_loads(CHANGED_ELSEWHERE, COMMON, 2, |program, index| {
            program.at("cells").next_multiple_of(64) + index % 2 * offset
        });
        assert_eq!(
            listed(&program.json("stallscope diagnose -i perf.data")["findings"], &["cause", "detail"]),
            format!("sharing {kind}")
        );
        let lines = &program.json("stallscope report --mem")["memory"]["shared_lines"];
        let expected = format!("the global `cells` 750 {{77:[0],78:[{offset}]}}");
        assert_eq!(listed(lines, &["object", "from_other_cores", "offsets"]), expected);
    }
}

#[test]
fn rare_slow_loads_and_a_cores_own_lines_are_not_blamed() {
    let cause = |program: Program| program.json("stallscope diagnose -i perf.data")["verdict"]["cause"].clone();
    assert_eq!(cause(with_loads(MEMORY, COMMON / 100, 2, |_, index| 0x7000_0000_0000 + (index << 16))), "inconclusive");
    // No line is sampled twice. Two threads may share them all the same, and one cannot.
    for (threads, expected) in [(1, "memory"), (2, "inconclusive")] {
        assert_eq!(
            cause(with_loads(CHANGED_ELSEWHERE, COMMON, threads, |_, index| 0x7000_0000_0000 + (index << 16))),
            expected
        );
    }
}

#[test]
fn spe_gives_levels_and_a_verdict() {
    let program = Program::new();
    let [ip, next] = load_and_next(&program);
    let (mut file, mut packets) = (program.started(MadeUp::clock(0).with_spe(COMMON)), Vec::new());
    for index in 0..1000 {
        let timer = MadeUpSample { stack: vec![next], ..program.sample(index, &[]) };
        let (source, total_cycles) = [(14, 350), (14, 350), (11, 80), (0, 24)][index as usize % 4];
        let (address, ticks) = (0x7000_0000_0000 + (index << 16), Some(timer.time_ns / SPE_TICK_NS));
        packets.extend(
            SpeLoad { ip, address, source, total_cycles, issue_cycles: 20, context: Some(PID), ticks }.packets(),
        );
        file.sample(&timer);
    }
    file.spe_packets(0, packets);
    program.save(&file);
    let levels = &program.json("stallscope report --mem")["memory"]["levels"];
    assert_eq!(listed(levels, &["name", "accesses", "latency"]), "L1 250 4.0, L3 250 60.0, memory 500 330.0");
    let diagnosis = program.json("stallscope diagnose -i perf.data");
    assert_eq!(listed(&diagnosis["findings"], &["cause", "detail", "basis"]), "memory latency precise-samples");
    assert!(!diagnosis["notes"].to_string().contains("skipped"));
}

#[test]
fn without_registers_or_precise_samples_a_stalled_load_gets_no_verdict() {
    let program = Program::new();
    let (next, mut file) = (load_and_next(&program)[1], program.started(MadeUp::clock(0)));
    (0..1000).for_each(|index| file.sample(&MadeUpSample { stack: vec![next], ..program.sample(index, &[]) }));
    program.save(&file);
    let diagnosis = program.json("stallscope diagnose -i perf.data");
    assert_eq!(
        (&diagnosis["verdict"]["cause"], &diagnosis["memory"]["is_limit"]),
        (&"inconclusive".into(), &Value::Null)
    );
    assert!(diagnosis["notes"].to_string().contains("--user-regs"));
}

#[test]
fn branch_records_give_edges_blocks_and_a_verdict() {
    let (program, flags) = (Program::new(), |is_missed: bool, cycles: u64| cycles << 4 | if is_missed { 1 } else { 2 });
    let (start, mut file) =
        (program.at("leaf") - 1, program.started(MadeUp::default().event("cycles", (0, 0), BRANCH_STACK)));
    for index in 0..1000 {
        // AMD also records what it did on a wrong path.
        let wrong_path = [start + 8, start + 12, 1 << 24];
        let branches =
            vec![[start + 20, start + 4, flags(true, 10)], wrong_path, [start + 20, start + 4, flags(false, 0)]];
        file.sample(&MadeUpSample { stack: vec![start], branches, ..program.sample(index, &[]) });
    }
    program.save(&file);
    let view = &program.json("stallscope report -b")["branches"];
    assert_eq!(listed(&view["edges"], &["taken", "mispredicted"]), "2000 0.5");
    assert_eq!(listed(&view["blocks"], &["runs", "cycles"]), "1000 10.0");
    assert_eq!(view["blocks"][0]["start"]["offset"], start + 4 - BASE);
    rows_on_page(&program, "branches")
        .inspect(|rows| assert!(rows[0].as_str().unwrap().starts_with("100.0% 2,000 50.0% leaf"), "{rows}"));
    let finding = &program.json("stallscope diagnose -i perf.data")["findings"][0];
    assert_eq!([&finding["cause"], &finding["basis"]], ["branches", "precise-samples"]);
}

#[test]
fn calls_that_have_not_returned_are_the_stack() {
    let program = Program::new();
    let mut file = program.started(MadeUp::default().event("cycles", (0, 0), CALLCHAIN | BRANCH_STACK));
    file.events[0].1.branch_sample_type = branch_bit::USER | branch_bit::CALL_STACK;
    let branches = vec![[program.at("heavy"), program.at("leaf"), 0], [program.at("main"), program.at("heavy"), 0]];
    // Without frame pointers, the kernel's own chain goes astray.
    file.sample(&MadeUpSample { branches, ..program.sample(0, &["leaf", "light"]) });
    program.save(&file);
    assert_eq!(program.text("stallscope report --format folded"), "calls;main;heavy;leaf 1");
}
