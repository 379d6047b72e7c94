//! `machine`, on this one and on made-up ones.

mod corpus;

use serde_json::json;
use stallscope_testkit::FakeRoot;

use crate::support::Scratch;

#[test]
fn sparse_nodes_offline_cpus_and_the_cgroups_limits_are_read() {
    let root = FakeRoot::guest()
        .file("sys/devices/system/cpu/online", "0,2")
        .file("sys/devices/system/cpu/cpu1/online", "0")
        .file("sys/devices/system/node/node0/cpulist", "0-1")
        .file("sys/devices/system/node/node252/cpulist", "2")
        .file("sys/class/dmi/id/sys_vendor", "VMware, Inc.")
        .file("sys/class/dmi/id/product_serial", "secret-7")
        .file("proc/self/cgroup", "0::/pod/box")
        .file("proc/self/mountinfo", "30 20 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw")
        .file("sys/fs/cgroup/pod/cpu.max", "150000 100000")
        .file("sys/fs/cgroup/pod/memory.max", "1073741824")
        .file("sys/fs/cgroup/pod/box/memory.max", "max")
        .file("sys/fs/cgroup/pod/box/cpuset.cpus.effective", "2");
    let (scratch, line) =
        (Scratch::with(&[]), format!("stallscope machine --format json --sysroot {}", root.path().display()));
    let answer = scratch.answer(&line);
    let found =
        ["cpus", "cores", "offline_cpus", "numa_nodes", "hypervisor", "memory_modules"].map(|field| &answer[field]);
    assert_eq!(json!(found), json!([2, null, "1", 2, "VMware", null]));
    assert_eq!((&answer["nodes"][0]["cpus"], &answer["nodes"][1]["id"]), (&json!("0"), &json!(252)));
    assert_eq!(answer["cgroup"], json!({"cpus": "2", "nodes": null, "quota_cpus": 1.5, "memory_bytes": 1 << 30}));
    assert!(!answer.to_string().contains("secret-7"));
    assert_eq!(scratch.answer(&format!("{line} --serials"))["product"]["serial"], "secret-7");
}

#[test]
fn an_empty_channel_is_a_warning_and_a_broken_table_gives_what_it_holds() {
    let module = |megabytes: u16, label: &str| {
        let mut fields = [0; 0x17];
        (fields[0], fields[1], fields[0x0a], fields[0x10], fields[0x12]) = (17, 0x17, 64, 1, 0x1a);
        fields[0x0c..0x0e].copy_from_slice(&megabytes.to_le_bytes());
        fields[0x15..].copy_from_slice(&3200u16.to_le_bytes());
        [&fields, label.as_bytes(), &[0, 0]].concat()
    };
    let (scratch, table) =
        (Scratch::with(&[]), [module(8192, "ChannelA-DIMM0\x1b[2J"), module(0, "ChannelB-DIMM0")].concat());
    std::fs::write(scratch.path("whole"), &table).unwrap();
    std::fs::write(scratch.path("cut"), &table[..table.len() - 5]).unwrap();
    let text = scratch.run("stallscope machine --smbios whole").stdout;
    assert!(
        text.contains("25.6 GB/s") && text.contains("Only 1 of 2 memory channels") && !text.contains('\x1b'),
        "{text}"
    );
    let cut = scratch.answer("stallscope machine --smbios cut --format json");
    assert!(
        cut["memory_modules"][0]["bytes"] == 8u64 << 30
            && cut["memory_channels"].is_null()
            && cut["notes"].to_string().contains("broken"),
        "{cut:#}"
    );
    for (flags, message) in
        [("--smbios /dev/null", "no SMBIOS table"), ("--smbios /dev/zero", "16 MiB"), ("--sysroot .", "no snapshot")]
    {
        scratch.run(&format!("stallscope machine {flags}")).expect(1, message);
    }
}

#[test]
fn what_is_measured_is_kept_for_that_set_of_cpus() {
    let (scratch, allowed) =
        (Scratch::with(&[]), crate::support::status_field(std::process::id(), "Cpus_allowed_list"));
    let on_one = format!("taskset -c {} stallscope machine --format json", allowed.split([',', '-']).next().unwrap());
    let measured = scratch.answer(&format!("{on_one} --measure"))["measured"].take();
    let ends = |list: &str, field: &str| {
        [measured[list].as_array().unwrap().first(), measured[list].as_array().unwrap().last()]
            .map(|it| it.unwrap()[field].as_f64().unwrap())
    };
    let ([near, far], [quick, slow]) = (ends("latency", "nanoseconds"), ends("bandwidth", "triad"));
    assert!(far > 5.0 * near && quick >= slow && slow > 0.1 && ends("peak", "gflops")[0] > 0.5, "{measured:#}");
    assert_eq!(scratch.answer(&on_one)["measured"]["caches"], measured["caches"]);
    assert_eq!(scratch.answer("stallscope machine --format json")["measured"].is_null(), allowed.contains([',', '-']));
}
