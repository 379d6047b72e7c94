//! `compare` of two files of samples.

use serde_json::json;
use stallscope_perf_data::sample_bit;
use stallscope_testkit::{MadeUp, MadeUpSample};

use super::{Program, listed};

const CYCLES: (u32, u64) = (0, 0);
const FAULTS: (u32, u64) = (1, 2);

/// Each stack comes with its number of samples.
fn save(program: &Program, name: &str, file: MadeUp, stacks: &[(u64, &[&str])]) {
    let (mut file, all) =
        (program.started(file), stacks.iter().flat_map(|&(count, stack)| (0..count).map(move |_| stack)));
    (0..)
        .zip(all)
        .for_each(|(index, stack)| file.sample(&MadeUpSample { period: 1_000_000, ..program.sample(index, stack) }));
    file.write(&program.scratch.path(name));
}

fn two_runs() -> Program {
    let (program, clock) = (Program::new(), || MadeUp::clock(sample_bit::CALLCHAIN));
    save(
        &program,
        "a.data",
        clock(),
        &[(500, &["leaf", "heavy", "main"]), (400, &["heavy", "main"]), (100, &["light", "main"])],
    );
    save(
        &program,
        "b.data",
        clock(),
        &[(510, &["leaf", "heavy", "main"]), (200, &["heavy", "main"]), (600, &["light", "main"])],
    );
    program
}

#[test]
fn functions_are_ranked_by_their_change_and_chance_is_none() {
    let program = two_runs();
    let text = program.text("stallscope compare a.data b.data");
    assert!(
        text.starts_with("B has 31.0% more CPU time: 1.31 s against 1.00 s. The largest change is +500 ms in light."),
        "{text}"
    );
    assert!(text.contains("400 ms 200 ms -200 ms heavy") && !text.contains("leaf"), "{text}");
    let functions =
        listed(&program.json("stallscope compare a.data b.data")["functions"], &["name", "samples", "differs"]);
    assert_eq!(functions, "light [100,600] true, heavy [400,200] true, leaf [500,510] false");
    assert!(program.text("stallscope compare a.data a.data").contains("No function changed"));
    program.scratch.run("stallscope compare --fail-above 30% a.data b.data").expect(3, "");
    program.scratch.run("stallscope compare --fail-above 32% a.data b.data").expect(0, "");
}

#[test]
fn the_flame_graph_is_red_where_time_grew_and_blue_where_it_shrank() {
    let Program { scratch, .. } = two_runs();
    assert!(
        scratch.run("stallscope compare a.data b.data -o change.svg").expect(0, "").stdout.contains("Wrote change.svg")
    );
    let graph = scratch.read("change.svg");
    let colour = |name: &str| {
        graph.split(&format!("<title>{name}:")).nth(1).unwrap().split("fill=\"").nth(1).unwrap()[..6].to_owned()
    };
    assert_eq!(["light", "heavy", "leaf"].map(colour), ["hsl(5,", "hsl(21", "#e6e6e"]);
    scratch.run("stallscope compare true true -o change.svg").expect(2, "needs two recordings");
}

#[test]
fn other_events_and_other_programs_are_named() {
    let program = two_runs();
    save(&program, "cycles.data", MadeUp::default().event("cycles", CYCLES, 0), &[(300, &["main"])]);
    save(&program, "faults.data", MadeUp::default().event("page-faults", FAULTS, 0), &[(300, &["leaf"])]);
    save(&program, "empty.data", MadeUp::clock(0), &[]);
    let answer = program.json("stallscope compare a.data cycles.data");
    assert_eq!([&answer["unit"], &answer["functions"][0]["name"]], [&json!("share"), &json!("main")]);
    assert!(answer["notes"].to_string().contains("different programs"));
    program.scratch.run("stallscope compare a.data faults.data").expect(1, "B of page-faults");
    program.scratch.run("stallscope compare empty.data a.data").expect(1, "A has no samples");
}
