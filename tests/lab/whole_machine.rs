//! Commands that watch every process, or need more privilege than a test may have on the host.

use stallscope_testkit::{STAT_FORMATS, assert_same_shape, commands_in, pages, watches_whole_machine};

use crate::guest;

const EVENTS: &str = "-e cpu-clock,cs";
const CPU_MODES: [&str; 9] = [
    "-a",
    "-C 0",
    "-a -A",
    "-a -A -I 100",
    "-a -A -r 2",
    "-a --per-core",
    "-a --per-die",
    "-a --per-socket -I 100",
    "-a --per-node",
];
/// On some kernels a cgroup's clock stands still and perf drops its counts, so these use an unknown event.
const CGROUP_MODES: [&str; 3] = ["-G /", "--for-each-cgroup / -I 100", "-G / -r 2"];

#[test]
#[ignore = "needs the lab"]
fn stat_prints_what_perf_does() {
    let on_cpus = CPU_MODES.iter().map(|mode| format!("{EVENTS} {mode}"));
    let in_cgroups = CGROUP_MODES.iter().map(|mode| format!("-a -e software/config=99/ {mode}"));
    let modes = on_cpus.chain(in_cgroups).chain(["-e task-clock,page-faults,duration_time".into()]);
    let all = Vec::from_iter(modes.flat_map(|mode| STAT_FORMATS.map(|format| format!("{format} {mode}"))));
    let script = String::from_iter(all.iter().enumerate().map(|(number, flags)| {
        format!("for tool in stallscope perf; do $tool stat -o $tool-{number} {flags} -- sleep 0.25 || true; done\n")
    }));
    let files = guest::run_with_perf("6.1", &script);
    for (number, flags) in all.iter().enumerate() {
        assert_same_shape(flags, files.text(&format!("stallscope-{number}")), files.text(&format!("perf-{number}")));
    }
}

#[test]
#[ignore = "needs the lab"]
fn recordings_of_all_cpus_and_of_tracepoints_can_be_read() {
    let script = "known 2000000000 & sleep 0.1
        stallscope record -q -a -F 500 -o /all sleep 0.3; kill $!
        stallscope report -i /all --pid $! -o known.json
        stallscope record -q -e sched:sched_switch -o /switches sleep 0.01; perf script -i /switches >script 2>complaints";
    let files = guest::run_with_perf("6.1", script);
    assert!(files.json("known.json")["rows"][0]["share"].as_f64() > Some(0.9), "{}", files.text("known.json"));
    assert!(files.text("script").contains("sleep") && files.text("complaints").is_empty(), "{files:?}");
}

#[test]
#[ignore = "needs the lab"]
fn the_docs_commands_for_the_whole_machine_work() {
    let shown = pages().into_iter().flat_map(|page| commands_in(&page)).filter(|line| watches_whole_machine(line));
    let lines = Vec::from_iter(shown.map(|line| line.trim_start_matches("sudo ").to_owned()));
    assert!(lines.len() > 4);
    // Ctrl-C ends those that run on.
    let script = String::from_iter(lines.iter().enumerate().map(|(number, line)| {
        format!("set +e; (cd /; timeout -s INT 1.5 {line}\n) >{number} 2>&1; echo status $? >>{number}\n")
    }));
    let files = guest::run("6.12", 1, &format!("ifconfig lo up\n{script}"));
    for (number, line) in lines.iter().enumerate() {
        let said = files.text(&number.to_string());
        // The guest has no memory controller to count at.
        let works = ["status 0", "status 130"].iter().any(|it| said.trim_end().ends_with(it))
            || line.contains("imc/") && said.contains("imc");
        assert!(works, "{line}\n{said}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn no_locked_memory_still_gives_an_answer() {
    let script = "sysctl -w kernel.perf_event_paranoid=2
        su nobody -c 'ulimit -l 0; stallscope diagnose -o some.json known 50000000; stallscope record -o /tmp/.a known 5000000' 2>said
        sysctl -w kernel.perf_event_mlock_kb=0
        su nobody -c 'ulimit -l 0; stallscope diagnose -o none.json known 50000000; stallscope record -o /tmp/.b true' 2>refused || true";
    let files = guest::run("6.12", 1, script);
    assert_eq!(
        [&files.json("some.json")["run"]["basis"], &files.json("none.json")["run"]["basis"]],
        ["timer-samples", "ptrace-samples"]
    );
    files.expect("said", "Wrote");
    files.expect("refused", "cannot sample: perf buffers ran out of locked memory (raise ulimit -l)");
}

#[test]
#[ignore = "needs the lab"]
fn a_crowded_machine_a_throttled_cgroup_and_a_starved_program_are_told_who_takes_the_cpu() {
    let script = "
        for hog in 1 2 3; do /bin/busybox md5sum /dev/zero & hogs=\"$hogs $!\"; done
        sleep 0.2
        stallscope diagnose -a --duration 1s -o root.json
        su nobody -c 'stallscope diagnose -a --duration 1s -o user.json'
        stallscope diagnose -o starved.json timeout 2 sha1sum /dev/zero || true
        kill $hogs
        mkdir /tmp/.groups && mount -t cgroup2 none /tmp/.groups && echo +cpu >/tmp/.groups/cgroup.subtree_control
        mkdir /tmp/.groups/small && echo 20000 >/tmp/.groups/small/cpu.max
        sh -c 'echo $$ >/tmp/.groups/small/cgroup.procs; exec /bin/busybox sha1sum /dev/zero' &
        sleep 0.2
        su nobody -c 'stallscope diagnose -G small --duration 1s -o small.json'
        kill $!";
    let files = guest::run("6.12", 1, script);
    let expected = [
        ("root.json", "oversubscribed", "/bin/busybox md5sum /dev/zero"),
        ("user.json", "oversubscribed", "/bin/busybox md5sum /dev/zero"),
        ("starved.json", "neighbour", "/bin/busybox md5sum /dev/zero"),
        ("small.json", "quota", "/bin/busybox sha1sum /dev/zero"),
    ];
    for (name, detail, command) in expected {
        let leading = files.json(name)["findings"][0].take();
        assert_eq!([&leading["detail"], &leading["location"]["command"]], [detail, command], "{name}: {leading:#}");
    }
    assert!(files.json("root.json")["run"]["samples"].as_u64() > Some(0));
}
