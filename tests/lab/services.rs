//! The one BPF object on other kernels, and `serve` on a PMU.

use crate::guest::{self, under_both_kernels};

#[test]
#[ignore = "needs the lab"]
fn the_bpf_object_runs_without_a_compiler_or_headers() {
    let script = "stallscope diagnose -o run.json waits >own
        stallscope record -q -a --off-cpu -e cpu-clock -F 50 -o /all waits >/dev/null
        stallscope report -i /all --off-cpu -c waits -o all.json";
    under_both_kernels(script, |files| {
        let off_cpu = &files.json("run.json")["off_cpu"];
        assert_eq!(off_cpu["basis"], "ebpf", "{off_cpu}");
        for (function, own) in ["nap", "slumber", "await_reply"].into_iter().zip(files.text("own").split_whitespace()) {
            let stack = off_cpu["stacks"]
                .as_array()
                .unwrap()
                .iter()
                .find(|stack| stack["frames"].to_string().contains(&format!("\"{function},")));
            let blocked = stack.unwrap_or_else(|| panic!("{off_cpu:#}"))["blocked_seconds"].as_f64().unwrap();
            assert!((blocked / own.parse::<f64>().unwrap() - 1.0).abs() < 0.05, "{function}: {own} in {off_cpu:#}");
        }
        let wakers = &files.json("all.json")["off_cpu"]["threads"][0]["wakers"];
        assert!(wakers[0]["kind"] == "timer" && wakers[1]["name"] == "replier", "{wakers}");
    });
}

#[test]
#[ignore = "needs the lab"]
fn serve_follows_cgroups_as_they_come_and_go() {
    let script = r#"ifconfig lo up; cd /sys/fs/cgroup; echo +pids >cgroup.subtree_control; mkdir old; cd /tmp
        scrape() { sleep 1.1; wget -qO $1 http://127.0.0.1:9747/metrics; }
        stallscope serve 2>said & until grep -q Serving said; do sleep 0.1; done
        new='/sys/fs/cgroup/a"b'; mkdir $new; scrape first; rmdir /sys/fs/cgroup/old
        sh -c 'echo $$ >$0/cgroup.procs; exec known 100000000' $new; scrape second"#;
    let files = guest::run("6.12", 1, script);
    let value = |series: &str| {
        let found = files.text("second").lines().find_map(|line| line.strip_prefix(series));
        found.unwrap_or_else(|| panic!("no {series} in {files:?}")).trim().parse::<f64>().unwrap()
    };
    assert!(files.text("first").contains("\"old\"") && !files.text("second").contains("\"old\""));
    let own = value(r#"stallscope_cgroup_events_total{cgroup="a\"b",event="instructions"}"#);
    let [all, coverage] = ["events_total", "event_coverage"]
        .map(|series| value(&format!(r#"stallscope_socket_{series}{{socket="0",event="instructions"}}"#)));
    assert!((own / 4e8 - 1.0).abs() < 0.05 && (all > own || coverage < 1.0 && all > 0.5 * own), "{files:?}");
    assert!((value(r#"stallscope_cgroup_metric{cgroup="a\"b",metric="ipc"}"#) - 0.5).abs() < 0.01);
    assert!(value(r#"stallscope_cpu_metric{cpu="0",socket="0",metric="ipc"}"#) > 0.0);
}
