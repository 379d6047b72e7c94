//! `record` on a PMU, and arm64 code in `report` and `annotate`.

use crate::guest::{self, KERNELS};

#[test]
#[ignore = "needs the lab"]
fn hardware_events_are_sampled_and_divided() {
    for kernel in KERNELS {
        let script = "sysctl -w kernel.perf_event_paranoid=2
            su nobody -c 'stallscope record -o /tmp/a --call-graph dwarf -b -F 500 known 100000000' 2>said
            stallscope report -i /tmp/a -o plain.json; stallscope annotate -i /tmp/a -o code.txt
            stallscope record -o /tmp/b -e {cycles,instructions}:S -c 1000000 known 100000000 2>led
            stallscope report -i /tmp/b -o led.json
            stallscope record -q -o /tmp/c -M ipc -F 500 known 200000000; stallscope report -i /tmp/c -o metric.json
            stallscope stat -x, -o counts -e cycles,instructions known 100000000";
        let files = guest::run(kernel, 1, script);
        files.expect("said", "has no branch records here");
        files.expect("said", "The kernel's own code is not sampled");
        let plain = files.json("plain.json");
        assert!(
            plain["events"][0].as_str().unwrap().starts_with("cycles")
                && plain["rows"][0]["share"].as_f64() > Some(0.9)
        );
        assert!(
            plain["rows"]
                .as_array()
                .unwrap()
                .iter()
                .any(|row| row["function"] == "_start" && row["total"].as_f64() > Some(0.9))
        );
        files.expect("code.txt", "known.c:7");

        assert_eq!(files.text("led").contains("before Linux 6.12"), kernel == "6.1");
        let counts = Vec::from_iter(files.rows("counts").iter().map(|row| row[0].parse::<f64>().unwrap()));
        for (name, tolerance) in [("led.json", 0.02), ("metric.json", 0.25)] {
            let ipc = files.json(name)["rows"][0]["values"][0].as_f64().unwrap();
            assert!((ipc * counts[0] / counts[1] - 1.0).abs() < tolerance, "{name}: {ipc} against {counts:?}");
        }
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_full_disk_leaves_a_readable_file_and_a_refusal_has_its_reason() {
    let script = "mkdir /small; mount -t tmpfs -o size=128k none /small
        stallscope record -o /small/a -F 2000 known 1000000000 2>full || echo status $? >>full
        stallscope report -i /small/a -o held.json
        su nobody -c 'stallscope record -o /tmp/b true' 2>refused || true";
    let files = guest::run("6.12", 1, script);
    files.expect("full", "What it holds can be read status 125");
    assert!(files.json("held.json")["samples"].as_u64() > Some(200));
    files.expect("refused", "perf_event_paranoid is 3");
}
