use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use stallscope_perfdata::{Map, Mode, encode, kind, misc};
use stallscope_testkit::{MadeUp, MadeUpSample, is_installed};

use super::report::usual;
use super::{PID, Program, listed};

fn hottest(program: &Program, line: &str) -> (Option<String>, String) {
    let report = program.json(line);
    (report["rows"][0]["function"].as_str().map(String::from), report["notes"].to_string())
}

#[test]
fn another_build_is_never_used() {
    let program = usual();
    program.scratch.run("mkdir kept && cp calls kept/").expect(0, "");
    stallscope_testkit::build("tests/programs/calls.c", "-O0 -Wl,--build-id", &program.scratch.path(""));
    for flags in ["", "--symfs ."] {
        let (function, notes) = hottest(&program, &format!("stallscope report {flags}"));
        assert!(function.is_none() && notes.contains("build ID is not the recorded one"), "{notes}");
    }
    program.scratch.run("stallscope annotate leaf").expect(1, "build ID is not the recorded one");
    program.scratch.run("mkdir -p root$PWD && cp kept/calls root$PWD/").expect(0, "");
    for folder in ["kept", "root"] {
        assert_eq!(
            hottest(&program, &format!("stallscope report --symfs {folder}")),
            (Some("leaf".into()), "[]".into())
        );
    }
}

#[test]
fn without_a_build_id_another_hosts_path_proves_nothing() {
    let (program, mut file) = (Program::new(), MadeUp::clock(0).from_host("elsewhere"));
    file.map(0, PID, &Map { build_id: Vec::new(), ..program.mapping() });
    file.sample(&program.sample(0, &["leaf"]));
    program.save(&file);
    assert!(matches!(hottest(&program, "stallscope report"), (None, notes) if notes.contains("--symfs /")));
    assert_eq!(hottest(&program, "stallscope report --symfs /").0.unwrap(), "leaf");
}

#[test]
fn a_stripped_binary_is_named_by_its_debug_link_or_build_id() {
    let program = usual();
    if !is_installed("objcopy") {
        return;
    }
    program
        .scratch
        .run("objcopy --only-keep-debug calls split && objcopy -S --add-gnu-debuglink=split calls")
        .expect(0, "");
    assert_eq!(program.json("stallscope report --sort line")["rows"][0]["function"], "leaf");
    let id = String::from_iter(program.build_id().iter().map(|byte| format!("{byte:02x}")));
    let folder = format!("root/usr/lib/debug/.build-id/{}", &id[..2]);
    program.scratch.run(&format!("mkdir -p {folder} && mv split {folder}/{}.debug", &id[2..])).expect(0, "");
    assert!(matches!(hottest(&program, "stallscope report"), (None, notes) if notes.contains("Stripped of symbols")));
    assert_eq!(hottest(&program, "stallscope report --symfs root").0.unwrap(), "leaf");
}

/// Answers every request with the same file.
fn serve(content: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", content.len());
            let _ = stream.write_all(&[head.as_bytes(), &content].concat());
        }
    });
    url
}

#[test]
fn debuginfod_is_asked_only_when_named_and_believed_only_with_the_build_id() {
    let program = usual();
    program.scratch.run("rm calls").expect(0, "");
    let (honest, lying) = (serve(program.elf.clone()), serve(std::fs::read("/bin/sh").unwrap()));
    assert!(matches!(hottest(&program, "stallscope report"), (None, notes) if notes.contains("Not found")));
    assert_eq!(hottest(&program, &format!("DEBUGINFOD_URLS={lying} stallscope report")).0, None);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (function, notes) =
        hottest(&program, &format!("DEBUGINFOD_URLS='http://{closed} {honest}/' stallscope report"));
    assert!(function.unwrap() == "leaf" && notes.contains("server http://127.0.0.1"), "{notes}");
    assert_eq!(hottest(&program, "stallscope report").0.unwrap(), "leaf", "the cache");
}

#[test]
fn kernel_names_follow_the_kernel_to_where_it_was_loaded() {
    const TEXT: u64 = 0xffff_ffff_9000_0000;
    let (program, mut file) = (Program::new(), MadeUp::clock(0).from_host("elsewhere"));
    let path = "[kernel.kallsyms]_text".into();
    file.map(
        0,
        u32::MAX,
        &Map { start: TEXT, end: u64::MAX, file_offset: TEXT, path, mode: Mode::Kernel, ..Map::default() },
    );
    file.records.extend(encode::record(kind::SAMPLE, misc::KERNEL, &encode::words(&[1, TEXT + 0x110, 0, 1, 1])));
    program.save(&file);
    assert!(matches!(hottest(&program, "stallscope report"), (None, notes) if notes.contains("another kernel")));
    std::fs::write(program.scratch.path("list"), "ffffffff81000000 T _text\nffffffff81000100 t fault\n").unwrap();
    assert_eq!(hottest(&program, "stallscope report --kallsyms list").0.unwrap(), "fault");
}

#[test]
fn generated_code_is_named_by_its_map_or_gets_its_runtimes_flag() {
    let (program, mut file) = (Program::new(), MadeUp::clock(0).from_host("elsewhere"));
    file.map(0, PID, &Map { start: 0x1000, end: 0x2000, path: "//anon".into(), ..Map::default() });
    file.map(0, PID, &Map { start: 0x8000, end: 0x9000, path: "/opt/jdk/libjvm.so".into(), ..Map::default() });
    file.sample(&MadeUpSample { stack: vec![0x1010], ..program.sample(0, &[]) });
    program.save(&file);
    assert!(hottest(&program, "stallscope report").1.contains("-XX:+DumpPerfMapAtExit"));
    std::fs::write(program.scratch.path("perf-77.map"), "0x1000 0x20 long Main.run(int)\n").unwrap();
    let report = program.json("stallscope report --symfs .");
    assert_eq!(
        (listed(&report["rows"], &["function"]), listed(&report["notes"], &[])),
        ("long Main.run(int)".into(), "".into())
    );
}
