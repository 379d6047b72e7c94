use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stallscope_perf_data::{Map, Mode, encode, kind, misc};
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

#[test]
fn debug_information_is_found_when_it_is_shared_packed_or_hidden_in_the_binary() {
    let calls = stallscope_testkit::in_project("tests/programs/calls.c");
    let cc = format!("cc -O2 -g -fPIE -pie -Wl,--build-id -Dnoinline=always_inline -w '{}' -o calls", calls.display());
    for (tool, line, within) in [
        ("dwz", format!("{cc}; cp calls twin; dwz -m shared -M shared calls twin"), "main"),
        ("dwp", format!("{cc} -gdwarf-4 -gsplit-dwarf; dwp -e calls -o calls.dwp; rm *.dwo"), "main"),
        ("xz", "objcopy --only-keep-debug calls mini; objcopy -g mini; xz mini; objcopy -S --add-section .gnu_debugdata=mini.xz calls; rm mini.xz".into(), "leaf"),
    ] {
        if !is_installed(tool) {
            continue;
        }
        let mut program = Program::new();
        program.scratch.run(&format!("set -e; {line}")).expect(0, "");
        if within == "main" {
            program.elf = std::fs::read(program.scratch.path("calls")).unwrap();
        }
        let (mut file, start) = (program.started(MadeUp::clock(0)), program.at(within));
        (0..300).for_each(|it| file.sample(&MadeUpSample { stack: vec![start + it], ..program.sample(it, &[]) }));
        program.save(&file);
        let report = program.json("stallscope report --symfs / --sort line");
        assert!(listed(&report["rows"], &["function"]).contains("leaf"), "{tool}: {report:#}");
    }
}

#[test]
fn a_stripped_go_program_has_its_functions_and_lines() {
    let Some(program) = Program::to_record().filter(|_| is_installed("go")) else { return };
    let source = "package main\n//go:noinline\nfunc spin() (x int) { for i := 1; i < 1e8; i++ { x += 1e9 / i }; return }\nfunc main() { println(spin()) }";
    std::fs::write(program.scratch.path("a.go"), source).unwrap();
    program.scratch.run("GOCACHE=$PWD/.go go build -ldflags='-s -w' a.go && stallscope record ./a").expect(0, "");
    let report = program.json("stallscope report --sort line");
    assert!(listed(&report["rows"], &["function", "line"]).starts_with("main.spin 3"), "{report:#}");
}

#[test]
fn more_libraries_than_descriptors_all_keep_their_names() {
    let (program, mut file) = (Program::new(), MadeUp::clock(0));
    for index in 0..200 {
        let (path, shift) = (program.scratch.path(format!("lib{index}.so")), index << 24);
        std::fs::write(&path, &program.elf).unwrap();
        let Map { start, end, .. } = program.mapping();
        file.map(
            0,
            PID,
            &Map { start: start + shift, end: end + shift, path: path.display().to_string(), ..program.mapping() },
        );
        file.sample(&MadeUpSample { stack: vec![program.at("leaf") + shift], ..program.sample(index, &[]) });
    }
    program.save(&file);
    let report = program.json("ulimit -n 40; stallscope report --sort line");
    let named =
        report["rows"].as_array().unwrap().iter().filter(|row| row["function"] == "leaf" && row["line"].is_number());
    assert_eq!(
        (named.map(|row| row["samples"].as_u64().unwrap()).sum::<u64>(), listed(&report["notes"], &[])),
        (200, "".into())
    );
}

#[test]
fn a_silent_debuginfod_is_given_up_on_and_large_files_are_left() {
    let program = usual();
    program.scratch.run("rm calls").expect(0, "");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for limit in ["TIMEOUT", "MAXTIME"] {
        let line = format!(
            "DEBUGINFOD_{limit}=1 DEBUGINFOD_URLS=http://{} timeout 15 stallscope report",
            silent.local_addr().unwrap()
        );
        assert!(hottest(&program, &line).1.contains("The debuginfod server"));
    }
    let line = format!("DEBUGINFOD_MAXSIZE=100 DEBUGINFOD_URLS={} stallscope report", serve(program.elf.clone()));
    assert!(matches!(hottest(&program, &line), (None, notes) if notes.contains("exceed DEBUGINFOD_MAXSIZE")));
}

#[test]
fn a_miss_is_remembered_and_a_proxy_does_not_capture_loopback() {
    let program = usual();
    program.scratch.run("rm calls").expect(0, "");
    let (server, asked) = serve_counting(b"not a binary".into());
    let line = format!(
        "unset NO_PROXY no_proxy; ALL_PROXY=http://127.0.0.1:1 HTTPS_PROXY=http://127.0.0.1:1 DEBUGINFOD_URLS={server} stallscope report"
    );
    let counts = [(); 2].map(|()| (hottest(&program, &line), asked.load(Relaxed)).1);
    assert!(counts[0] > 0 && counts[1] == counts[0], "{counts:?}");
}

#[test]
fn diagnose_asks_debuginfod_for_what_was_stripped() {
    let Some(program) = Program::to_record().filter(|_| is_installed("strip")) else { return };
    let line = format!(
        "strip calls; DEBUGINFOD_URLS={} stallscope diagnose -o out.json -- ./calls 400",
        serve(program.elf.clone())
    );
    program.scratch.run(&line).expect(0, "");
    assert!(crate::support::functions(&program.scratch.json("out.json")).contains(&"leaf"));
}

fn serve(content: Vec<u8>) -> String {
    serve_counting(content).0
}

/// Answers every request with the same file.
fn serve_counting(content: Vec<u8>) -> (String, Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&asked);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            counter.fetch_add(1, Relaxed);
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", content.len());
            let _ = stream.write_all(&[head.as_bytes(), &content].concat());
        }
    });
    (url, asked)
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
