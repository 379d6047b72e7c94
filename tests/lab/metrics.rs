//! Named events, metrics and `diagnose` on a Neoverse N1 whose stall events open and count nothing.

use crate::guest::{run, under_both_kernels};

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

/// A vendor's tree whose values are known: here, cycles are twice the instructions.
const TREE: &str = r#"[
    {"MetricName": "idle", "MetricExpr": "0.2 * instructions / cycles", "MetricGroup": "TopdownL1", "MetricThreshold": "idle > 0.2"},
    {"MetricName": "asleep", "MetricExpr": "instructions / cycles", "MetricGroup": "idle_group", "MetricThreshold": "asleep > 0"},
    {"MetricName": "busy", "MetricExpr": "1.8 * instructions / cycles", "MetricGroup": "TopdownL1", "MetricThreshold": "busy > 0.2"},
    {"MetricName": "small", "MetricExpr": "0.1 * instructions / cycles", "MetricGroup": "busy_group", "MetricThreshold": "small > 0.1"},
    {"MetricName": "large", "MetricExpr": "1.2 * instructions / cycles", "MetricGroup": "busy_group", "MetricThreshold": "large > 0.1",
        "BriefDescription": "The large part. Sample with: NO_SUCH_EVENT;INST_RETIRED_PS. Related metrics: none"},
    {"MetricName": "middling", "MetricExpr": "0.5 * instructions / cycles", "MetricGroup": "busy_group", "MetricThreshold": "middling > 0.1"},
    {"MetricName": "deep", "MetricExpr": "instructions / cycles", "MetricGroup": "large_group", "MetricThreshold": "deep > 0.1 & small < 0.1"}
]"#;

#[test]
#[ignore = "needs the lab"]
fn a_vendors_tree_is_followed_to_the_bottleneck() {
    let script = format!(
        "folder=/tables/arch/arm64; mkdir -p $folder/n1; echo 0x00000000410fd0c0,v1,n1,core >$folder/mapfile.csv
        echo '{}' >$folder/n1/metrics.json
        stallscope stat --catalog /tables --td-level 0 -o once -- known 5000000
        stallscope stat --catalog /tables --td-level 3 --exact -o exact -- sh -c 'echo >>runs; known 5000000'
        stallscope stat --catalog /tables --td-level 2 -v -o all -- known 5000000
        stallscope stat --catalog /tables --td-level 0 --exact -o stopped -- sh -c 'known 5000000; kill $PPID' || true
        sysctl -qw kernel.perf_event_paranoid=2
        su nobody -c 'stallscope stat --catalog /tables --td-level 0 -- known 5000000' 2>user
        sed -i 's/busy/retiring/g; s/, .MetricThreshold.: .[^\"]*.//' $folder/n1/metrics.json
        stallscope stat --catalog /tables --td-level 0 -o healthy -- known 5000000",
        TREE.replace("\"MetricExpr", "\"ScaleUnit\": \"100%\", \"MetricExpr")
    );
    let files = run("6.12", 1, &script);
    for name in ["once", "exact"] {
        files.expect(name, "90.0 % busy 60.0 % large 50.0 % deep <== the bottleneck 25.0 % middling 10.0 % idle deep");
        files.expect(name, "To find where: stallscope record -e INST_RETIRED -- ");
    }
    assert_eq!(files.text("runs").lines().count(), 3);
    files.expect("exact", "This took 3 runs");
    files.expect("stopped", "The bottleneck may lie deeper");
    files.expect("user", "perf_event_paranoid");
    files.expect("healthy", "Nothing crosses its threshold.");
    files.expect("all", "60.0 % large <== the bottleneck 25.0 % middling 5.0 % small 10.0 % idle 50.0 % asleep");
}
