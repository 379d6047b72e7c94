//! Two CPUs, each on a NUMA node of its own, and the NEON loops.

use crate::guest;

#[test]
#[ignore = "needs the lab"]
fn remote_memory_and_a_crowded_core_are_found_and_neon_is_measured() {
    let script = "echo 0 >/proc/sys/kernel/numa_balancing # it would move the pages
        stallscope machine -o machine.json
        for cpu in 0 1 both; do stallscope diagnose -o $cpu.json -- remote $cpu; done
        echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir /sys/fs/cgroup/small
        echo 64M >/sys/fs/cgroup/small/memory.max; echo $$ >/sys/fs/cgroup/small/cgroup.procs
        XDG_CACHE_HOME=/tmp/.cache stallscope machine --measure -o measured.json";
    let files = guest::run("6.12", 2, script);
    let machine = files.json("machine.json");
    assert!(machine["numa_nodes"] == 2 && machine["microarchitecture"] == "Arm Neoverse N1", "{machine:#}");
    let [local, remote] = ["0.json", "1.json"].map(|name| files.json(name)["memory"]["remote_share"].as_f64().unwrap());
    assert!(local < 0.2 && remote > 0.5, "{local} and {remote}");
    files.expect("both.json", "2 busy threads are bound to the same core (CPU 0)");
    assert!(!files.text("1.json").contains("same core"));
    let limited = files.json("measured.json");
    assert!(limited["cgroup"]["memory_bytes"] == 64 << 20 && limited["measured"]["vectors"] == "NEON", "{limited:#}");
    assert!(limited["measured"]["peak"][1]["gflops"].as_f64() > Some(0.0));
}
