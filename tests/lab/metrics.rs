//! Named events, metrics and `diagnose` on a Neoverse N1 whose stall events open and count nothing.

use crate::guest::under_both_kernels;

#[test]
#[ignore = "needs the lab"]
fn names_and_metrics_count_and_a_dead_event_gives_no_share() {
    let script = "stallscope stat -o out -e INST_RETIRED:u -M ipc --topdown --metric 'rounds = INST_RETIRED:u / 4e6' -- known 50000000
        stallscope events list pipeline >list
        stallscope events explain branch-misses >why
        sysctl -w kernel.perf_event_paranoid=2
        su nobody -c 'stallscope diagnose --save run.data -- known 200000000' 2>text
        stallscope diagnose -i run.data -o saved.json; rm run.data";
    under_both_kernels(script, |files| {
        files.expect("out", "0.500 ipc");
        files.expect("out", "50.003 rounds");
        files.expect("out", "<not counted> % backend_bound # never counts");
        files.expect("list", "+ CPU_CYCLES");
        files.expect("why", "Not here the kernel has no mapping");
        files.expect("text", "Counters: 0.50 instructions a cycle.");
        let saved = files.json("saved.json");
        assert!(saved["verdict"]["cause"] == "compute" && saved["topdown"].is_null(), "{saved:#}");
        assert!(saved["run"]["method"].as_str().unwrap().contains("and hardware counters"));
    });
}
