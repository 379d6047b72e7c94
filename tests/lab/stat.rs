//! `stat` and `doctor` on a PMU whose counts are exact. A round of `known` is four instructions.

use std::collections::BTreeMap;

use crate::guest::{self, Files, under_both_kernels};

/// What the C library executes around the loop is far less.
const START_UP: f64 = 50_000.0;

fn counts(files: &Files, name: &str) -> Vec<f64> {
    files.rows(name).iter().map(|row| row[0].parse().unwrap_or_else(|_| panic!("{}", files.text(name)))).collect()
}

fn coverages<'a>(files: &'a Files, name: &str) -> Vec<&'a str> {
    files.rows(name).iter().map(|row| row[4]).collect()
}

fn instructions(times: usize) -> String {
    vec!["instructions:u"; times].join(",")
}

#[track_caller]
fn assert_near(counts: &[f64], due: f64, tolerance: f64) {
    assert!(counts.iter().all(|count| (count - due).abs() <= tolerance), "{counts:?} should be {due}");
}

#[test]
#[ignore = "needs the lab"]
fn a_known_loop_is_counted_exactly_in_every_spelling() {
    let events = "instructions:u,r8:u,inst_retired:u,armv8_pmuv3/event=0x8/u,cycles:u";
    let script = format!(
        "echo 0 >/proc/sys/kernel/randomize_va_space # a moving stack changes the number of faults, which count twice
        for n in 1 3; do stallscope stat -x, -o $n -e {events} -- known ${{n}}0000000; done
        stallscope stat -o text -- known 10000000"
    );
    under_both_kernels(&script, |files| {
        let more = counts(files, "3").into_iter().zip(counts(files, "1")).map(|(long, short)| long - short);
        assert_eq!(Vec::from_iter(more), [8e7, 8e7, 8e7, 8e7, 16e7]);
        assert_near(&counts(files, "1")[..4], 4e7, START_UP);
        files.expect("text", "0.50 insn per cycle");
        files.expect("text", "GHz");
    });
}

#[test]
#[ignore = "needs the lab"]
fn twelve_events_multiplex_to_within_a_percent_and_exact_takes_two_passes() {
    let twelve = instructions(12);
    let script = format!(
        "stallscope stat -x, -o shared -e {twelve} -- known 100000000 2>why
        stallscope stat -x, -o exact --exact --pre 'echo run >>runs' -e {twelve} -- known 10000000"
    );
    under_both_kernels(&script, |files| {
        assert_eq!(counts(files, "shared").len(), 12);
        assert_near(&counts(files, "shared"), 4e8, 4e6);
        assert_near(&Vec::from_iter(coverages(files, "shared").iter().map(|share| share.parse().unwrap())), 50.0, 5.0);
        files.expect("why", "multiplexed, and scaled up");
        assert_near(&counts(files, "exact"), 4e7, START_UP);
        assert_eq!((coverages(files, "exact"), files.text("runs")), (vec!["100.00"; 12], "run\nrun\n"));
    });
}

#[test]
#[ignore = "needs the lab"]
fn an_oversize_group_is_split_and_a_pinned_event_too_many_explained() {
    let script = format!(
        "stallscope stat -x, -o group -e '{{{}}}' -- known 100000000 2>why
        stallscope stat -x, -o pinned -e {} -- known 10000000 2>why-pinned",
        instructions(9),
        ["instructions:uD"; 7].join(",")
    );
    under_both_kernels(&script, |files| {
        assert_eq!(counts(files, "group").len(), 9);
        assert_near(&counts(files, "group"), 4e8, 4e6);
        files.expect("why", "so it was split in 2");
        assert_eq!(files.rows("pinned").iter().filter(|row| row[0] == "<not counted>").count(), 1, "{files:?}");
        files.expect("why-pinned", "it is pinned");
    });
}

#[test]
#[ignore = "needs the lab"]
fn every_n_cycles_gives_each_threads_deltas_also_for_one_started_late() {
    let every = "stallscope stat -x, --per-thread --every 4000000:cycles:u -e instructions:u";
    let script = format!("{every} -o command -- known 30000000 late\nknown 90000000 late & {every} -o pid -p $!");
    under_both_kernels(&script, |files| {
        for (name, fewest) in [("command", 59), ("pid", 100)] {
            let mut threads: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
            for row in files.rows(name).iter().filter(|row| row[4] == "instructions:u") {
                threads.entry(row[1]).or_default().push(row[2].parse().unwrap());
            }
            if name == "command" {
                // A thread that is joined late loses its first microseconds.
                assert_near(&[threads.values().flatten().sum()], 24e7, 24e5);
            }
            threads.remove("all").unwrap();
            assert!(threads.len() == 2 && threads.values().all(|deltas| deltas.len() >= fewest), "{threads:?}");
            threads.values().for_each(|deltas| assert_near(deltas, 2e6, 2e3));
        }
    });
}

#[test]
#[ignore = "needs the lab"]
fn throttled_stretches_are_marked_and_the_period_that_is_advised_works() {
    let script = "sysctl -w kernel.perf_event_max_sample_rate=1000
        stallscope stat -x, -o fast --every 50000:cycles -e instructions -- known 10000000 2>why
        stallscope stat -x, -o advised $(grep -o -- '--every [0-9]*:cycles' why) -e instructions -- known 10000000";
    under_both_kernels(script, |files| {
        let marked = Vec::from_iter(files.rows("fast").into_iter().filter(|row| row[7] == "throttled"));
        assert!(!marked.is_empty() && marked.iter().all(|row| row[1] == "<not counted>"));
        assert!(files.rows("advised").len() > 10 && !files.text("advised").contains("throttled"), "{files:?}");
    });
}

#[test]
#[ignore = "needs the lab"]
fn each_missing_value_has_the_right_reason() {
    let script = "stallscope stat -o unmapped -e L1-dcache-store-misses,cycles -- known 1000
        stallscope stat -o silent -e r777,cycles -- known 1000
        su nobody -c 'stallscope stat -o three -- known 1000'
        sysctl -w kernel.perf_event_paranoid=2
        su nobody -c 'stallscope stat -x, -o two -e cs,instructions -- sleep 0.1'
        su nobody -c 'stallscope stat -o wide -a -e cycles -- true'
        (ulimit -n 16; stallscope stat -o few -e cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cycles -- true)";
    under_both_kernels(script, |files| {
        files.expect("unmapped", "<not supported> L1-dcache-store-misses # no such mapping on this CPU");
        files.expect("silent", "<not counted> r777 # never counts");
        files.expect("three", "<not supported> cycles # perf_event_paranoid is 3");
        files.expect("three", "Fix: sudo sysctl kernel.perf_event_paranoid=2");
        files.expect("three", "CPUs utilized");
        assert!(counts(files, "two").iter().all(|count| *count >= 1.0), "{files:?}");
        files.expect("wide", "Fix: sudo sysctl kernel.perf_event_paranoid=0");
        files.expect("few", "cycles # out of descriptors");
    });
}

#[test]
#[ignore = "needs the lab"]
fn a_cgroup_counts_its_own_work_alone_also_when_multiplexed() {
    let script = format!(
        "mkdir /sys/fs/cgroup/job /sys/fs/cgroup/empty
        stallscope stat -o asleep -e cycles -G job -- true
        eval \"$(grep -o 'sh -c .*' asleep)\"
        work='known 20000000; echo 0 >/sys/fs/cgroup/job/cgroup.procs; known 100000000'
        stallscope stat -x, -o each -e instructions:u --for-each-cgroup 'job|empty' -- sh -c \"$work\"
        stallscope stat -x, -o shared -e {} -G job -- sh -c \"$work\"",
        instructions(12)
    );
    under_both_kernels(&script, |files| {
        files.expect("asleep", "not in this cgroup");
        let [empty, job] = &files.rows("each")[..] else { panic!("{files:?}") };
        assert_eq!([empty[0], empty[3], job[3], job[5]], ["<not counted>", "empty", "job", "100.00"]);
        assert_near(&[job[0].parse().unwrap()], 4e8, 4e5);
        assert_near(&counts(files, "shared"), 4e8, 4e6);
    });
}

#[test]
#[ignore = "needs the lab"]
fn an_offline_cpu_is_refused_and_one_that_goes_offline_keeps_its_counts() {
    let script = "stallscope stat -x, -o out -A -a -e cpu-clock -- sh -c 'sleep 0.2; echo 0 >/sys/devices/system/cpu/cpu1/online'
        stallscope stat -C 1 -- true 2>why || true";
    let files = guest::run("6.12", 2, script);
    assert!(files.rows("out")[1][1].parse::<f64>().unwrap() >= 200.0, "{files:?}");
    files.expect("why", "CPU 1 is offline");
}

#[test]
#[ignore = "needs the lab"]
fn doctor_finds_the_counters_and_the_fix_that_it_gives_works() {
    let script = "stallscope doctor >root
        su nobody -c 'stallscope doctor' >before
        $(grep -om1 'sysctl .*' before)
        su nobody -c 'stallscope doctor' >after";
    under_both_kernels(script, |files| {
        files.expect("root", "yes hardware counters 6 general counters");
        files.expect("root", "yes tracepoints");
        files.expect("root", "no branch records");
        files.expect("before", "no hardware counters kernel.perf_event_paranoid is 3");
        files.expect("before", "yes ptrace");
        files.expect("after", "yes hardware counters 6 general counters");
        files.expect("after", "no whole CPUs");
    });
}
