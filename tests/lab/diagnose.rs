//! `diagnose` on arm64, with the sysctls and cgroups that the host keeps to itself.

use crate::guest::{self, KERNELS};

#[test]
#[ignore = "needs the lab"]
fn an_ordinary_user_gets_the_line_at_every_paranoid_level() {
    for kernel in KERNELS {
        let script = "su nobody -c 'stallscope diagnose -o three.json -- known 200000000'
            sysctl -w kernel.perf_event_paranoid=2
            su nobody -c 'stallscope diagnose -o two.json -- known 200000000'";
        let files = guest::run(kernel, 1, script);
        for (name, basis) in [("three.json", "ptrace-samples"), ("two.json", "timer-samples")] {
            let diagnosis = files.json(name);
            assert_eq!([&diagnosis["verdict"]["cause"], &diagnosis["run"]["basis"]], ["compute", basis]);
            assert_eq!(diagnosis["findings"][0]["location"]["line"], 7, "{diagnosis:#}");
        }
        assert!(files.text("three.json").contains("perf_event_paranoid is 3"));
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_quota_is_found_and_lifting_it_cures_it() {
    let script = "echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
        job=/sys/fs/cgroup/job; mkdir $job
        work=\"echo 0 >$job/cgroup.procs; exec known 150000000\"
        echo 25000 100000 >$job/cpu.max; sh -c \"$work\" & sleep 0.05; stallscope diagnose -o limited.json -p $!
        echo max >$job/cpu.max; sh -c \"$work\" & sleep 0.05; stallscope diagnose -o free.json -p $!";
    let files = guest::run("6.12", 1, script);
    let (limited, free) = (files.json("limited.json"), files.json("free.json"));
    assert_eq!([&limited["verdict"]["cause"], &limited["verdict"]["detail"]], ["cpu-starved", "quota"]);
    assert_eq!(free["verdict"]["cause"], "compute");
    assert!(limited["run"]["seconds"].as_f64().unwrap() > 2.0 * free["run"]["seconds"].as_f64().unwrap());
}
