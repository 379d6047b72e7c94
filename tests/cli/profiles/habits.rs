//! What people who come from perf type.

use std::fs;

use stallscope_perf_data::{Map, sample_bit};
use stallscope_testkit::{MadeUp, MadeUpSample};

use super::report::usual;
use super::{PID, Program, listed};

#[test]
fn modules_and_functions_choose_rows_and_keep_their_shares() {
    let program = usual();
    let rows =
        |flags: &str| listed(&program.json(&format!("stallscope report {flags}"))["rows"], &["function", "share"]);
    assert_eq!(rows("-S light,heavy"), "light 0.1, heavy 0.0");
    assert_eq!(rows("--dsos calls --no-children"), "leaf 0.9, light 0.1");
    assert!(program.text("stallscope report -d libc.so.6").contains("No row has that module"));
    program.scratch.run("stallscope report -S leaf -o x.svg").expect(2, "writes no svg");
}

#[test]
fn the_header_comes_first_or_alone() {
    let program = usual();
    let header = program.text("stallscope report --header-only");
    assert!(header.ends_with("# event: cpu-clock"), "{header}");
    for flags in ["", "--samples"] {
        let text = program.text(&format!("stallscope report --header {flags}"));
        assert!(text.starts_with(&header) && text.contains("leaf"), "{text}");
    }
}

#[test]
fn perfs_other_commands_are_answered() {
    let Program { scratch, .. } = Program::new();
    scratch.run("stallscope diff a b").expect(2, "stallscope compare");
    scratch.run("stallscope script -i x").expect(2, "report --samples");
    scratch.run("stallscope probe").expect(2, "use perf for it");
    scratch.run("stallscope reprot").expect(2, "report");
}

#[test]
fn annotate_puts_the_time_of_a_call_on_its_line() {
    let program = usual();
    let in_calls = |function: &str| {
        let answer = program.json(&format!("stallscope annotate {function}"));
        answer["functions"][0]["instructions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["in_calls"].as_f64().unwrap())
            .sum::<f64>()
    };
    assert_eq!(["main", "heavy", "light", "leaf"].map(in_calls), [0.9, 0.6, 0.3, 0.0]);
    assert!(program.text("stallscope annotate heavy").contains("60.0% of all is in calls from calls.c:13"));
}

#[test]
fn a_trace_has_a_slice_for_each_stay_in_a_function() {
    let program = usual();
    program.scratch.run("stallscope report -o run.trace").expect(0, "");
    let trace = program.scratch.json("run.trace");
    let slices = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == "X" && it["tid"] == PID);
    let mut slices = Vec::from_iter(
        slices.map(|it| (it["ts"].as_f64().unwrap(), it["name"].as_str().unwrap(), it["dur"].as_f64().unwrap())),
    );
    slices.sort_by(|a, b| a.0.total_cmp(&b.0));
    let shown =
        Vec::from_iter(slices.iter().map(|(start, name, length)| format!("{name} {:.0}+{length:.0}", start - 1e6)));
    assert_eq!(
        shown.join(", "),
        "main 0+22500, heavy 0+15000, heavy 0+15000, leaf 0+15000, light 15000+7500, leaf 15000+7500"
    );
}

#[test]
fn a_flame_graph_joins_a_parallel_region_and_keeps_names_as_text() {
    let program = Program::new();
    let source = "void solve(void) {} void region(void) __asm__(\"solve._omp_fn.0\"); void region(void) {} void worker(void) {} int main() {}";
    fs::write(program.scratch.path("team.c"), source).unwrap();
    program.scratch.run("cc -fPIE -pie -Wl,--build-id team.c -o calls").expect(0, "");
    let program = Program { elf: fs::read(program.scratch.path("calls")).unwrap(), ..program };
    let mut file = program.started(MadeUp::clock(sample_bit::CALLCHAIN));
    file.map(0, PID, &Map { start: 0x8000, end: 0x9000, path: "/<b>&\x1b".into(), ..Map::default() });
    for index in 0..10 {
        file.sample(&match index {
            ..4 => program.sample(index, &["solve._omp_fn.0", "solve", "main"]),
            4..8 => MadeUpSample { tid: PID + 1, ..program.sample(index, &["solve._omp_fn.0", "worker"]) },
            _ => MadeUpSample { stack: vec![0x8010], ..program.sample(index, &[]) },
        });
    }
    program.save(&file);
    program.scratch.run("stallscope report -o flame.svg").expect(0, "");
    let graph = program.scratch.read("flame.svg");
    let mut titles = Vec::from_iter(graph.split("<title>").skip(1).map(|rest| rest.split('<').next().unwrap()));
    titles.sort_unstable();
    let escaped = "[&#60;b&#62;&#38;\u{fffd}]: 20.00%";
    assert_eq!(titles, [escaped, "all: 100.00%", "main: 80.00%", "solve [parallel]: 80.00%", "solve: 80.00%"]);
}

#[test]
fn lost_callers_get_a_note_and_long_names_keep_their_end() {
    let (program, mut file) = (Program::new(), MadeUp::clock(sample_bit::CALLCHAIN).from_host("elsewhere"));
    file.map(0, PID, &Map { start: 0x1000, end: 0x2000, path: "//anon".into(), ..Map::default() });
    (0..100).for_each(|index| file.sample(&MadeUpSample { stack: vec![0x1010, 42], ..program.sample(index, &[]) }));
    program.save(&file);
    let name = format!("std::engine<{}>::next", ["unsigned long"; 20].join(", "));
    fs::write(program.scratch.path("perf-77.map"), format!("1000 20 {name}\n")).unwrap();
    let text = program.text("stallscope report --symfs .");
    assert!(text.contains(" std::engine::next ") && text.contains("--call-graph dwarf"), "{text}");
    assert_eq!(program.json("stallscope report --symfs .")["rows"][0]["function"], name);
    assert!(!usual().text("stallscope report").contains("frame pointers"));
}
