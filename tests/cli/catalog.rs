//! Installing vendors' tables, from a folder and from a server on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use stallscope_testkit::{in_corpus, in_project};

use crate::support::Scratch;

const ENCODE: &str = "stallscope events encode --cpu-model skylake";
const EVENTS: &str = "tables/linux-pmu-events/arch/x86/skylake/pipeline.json";

/// Tables with made-up events, in the layouts of Linux and Intel.
fn with_tables() -> Scratch {
    let scratch = Scratch::with(&[]);
    for (path, content) in [
        (
            "tables/linux-pmu-events/arch/x86/mapfile.csv",
            "Family-model,Version,Filename,EventType\nGenuineIntel-6-(4E|5E),v1,skylake,core\n",
        ),
        (
            EVENTS,
            r#"[{"EventName": "MADE.UP", "EventCode": "0x12", "UMask": "0x34", "CounterMask": "2", "BriefDescription": "A made-up event"},
                {"MetricName": "made_up_rate", "MetricExpr": "MADE.UP / cycles", "MetricGroup": "Fiction"}]"#,
        ),
        (
            "tables/intel-perfmon/mapfile.csv",
            "Family-model,Version,Filename,EventType\r\nGenuineIntel-6-5E,V1,/SKL/matrix.json,offcore,,,\r\n",
        ),
        (
            "tables/intel-perfmon/SKL/matrix.json",
            r#"{"Events": [{"MATRIX_REQUEST": "Null", "MATRIX_RESPONSE": "FAR.AWAY", "MATRIX_VALUE": "0x0604"}]}"#,
        ),
    ] {
        fs::create_dir_all(scratch.path(path).parent().unwrap()).unwrap();
        fs::write(scratch.path(path), content).unwrap();
    }
    scratch
}

/// Serves a folder until the test ends. A file whose name ends so is cut off in the middle.
fn serve(folder: PathBuf, cut_off: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = Vec::from_iter(
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
            );
            let path = folder.join(&request[0].split(' ').nth(1).unwrap()[1..]);
            let index = |entries: fs::ReadDir| {
                entries.flatten().map(|entry| format!("<a href={:?}>", entry.file_name())).collect::<String>()
            };
            let body = fs::read(&path).or_else(|_| fs::read_dir(&path).map(index).map(String::into_bytes));
            let (status, body) = body.map_or((404, Vec::new()), |body| (200, body));
            let sent = if path.ends_with(cut_off) { body.len() / 2 } else { body.len() };
            let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), &body[..sent]].concat());
        }
    });
    url
}

#[track_caller]
fn expect_installed(scratch: &Scratch, flags: &str) {
    let ran = scratch.run(&format!("{ENCODE} {flags} made:up OFFCORE_RESPONSE.DEMAND_RFO.FAR.AWAY"));
    assert!(ran.stdout.contains("0x2533412") && ran.stdout.contains("0x6040002"), "{ran:?}");
}

#[test]
fn import_brings_events_metrics_and_offcore_parts() {
    let scratch = with_tables();
    scratch.run(&format!("{ENCODE} MADE.UP")).expect(2, "catalog fetch");
    expect_installed(&scratch, "--catalog tables");
    scratch
        .run("stallscope catalog import tables/linux-pmu-events && stallscope catalog import tables/intel-perfmon")
        .expect(0, "");
    expect_installed(&scratch, "");
    assert!(scratch.run("stallscope events explain --cpu-model skylake fiction").stdout.contains("Linux pmu-events"));
    scratch.run("stallscope events encode --cpu-model haswell MADE.UP").expect(2, "unknown event");
    scratch.run("stallscope catalog status --cpu-model skylake -o status.json").expect(0, "");
    assert_eq!(scratch.json("status.json")["catalogs"][0]["tables"].as_array().unwrap().len(), 2);
}

#[test]
fn a_broken_download_or_copy_leaves_the_catalog_as_it_was() {
    let scratch = with_tables();
    let fetch = |cut_off| {
        scratch.run(&format!(
            "stallscope catalog fetch --cpu-model skylake --mirror {}",
            serve(scratch.path("tables"), cut_off)
        ))
    };
    fetch("nothing").expect(0, "");
    let installed = scratch.read("data/stallscope/catalog");
    fetch("matrix.json").expect(1, "/intel-perfmon/SKL/matrix.json");
    for (content, message) in [
        ("[{\"EventName\":\n\"A", "pipeline.json: it is cut short (EOF while parsing a string at line 2"),
        (r#"[{"EventName": "A.B", "EventCode": "0xZZ"}]"#, "pipeline.json: in A.B, EventCode is `0xzz`"),
        (r#"[{"ArchStdEvent": "LOST"}]"#, "it refers to LOST"),
        ("{}", "not a list of events"),
    ] {
        fs::write(scratch.path(EVENTS), content).unwrap();
        scratch.run("stallscope catalog import tables").expect(1, message);
    }
    scratch.run("stallscope catalog import data").expect(1, "it has no event tables");
    assert_eq!(scratch.read("data/stallscope/catalog"), installed);
    expect_installed(&scratch, "");

    fs::write(scratch.path("data/stallscope/catalog"), &installed[..installed.len() - 5]).unwrap();
    scratch.run(&format!("{ENCODE} MADE.UP")).expect(2, "delete it, and fetch or import");
    scratch.run(&format!("{ENCODE} L1D.REPLACEMENT")).expect(0, "");
}

#[test]
fn under_sudo_the_system_catalog_serves_and_a_hidden_one_is_pointed_out() {
    let scratch = with_tables();
    scratch.run("XDG_DATA_HOME=$PWD/home/.local/share stallscope catalog import tables").expect(0, "");
    scratch.run(&format!("SUDO_HOME=$PWD/home {ENCODE} MADE.UP")).expect(2, "is out of sight; add --system");
    scratch.run("stallscope catalog import --system tables && test -f system/stallscope/catalog").expect(0, "");
    expect_installed(&scratch, "");
}

#[test]
fn a_catalog_of_the_first_format_opens() {
    let scratch = Scratch::with(&[]);
    scratch.run(&format!(
        "mkdir -p data/stallscope; cp {} data/stallscope/catalog",
        in_project("tests/catalogs/format-1").display()
    ));
    expect_installed(&scratch, "");
}

#[test]
fn real_tables_are_fetched_for_each_vendor() {
    let (Some(vendor), scratch) = (in_corpus("vendor"), Scratch::with(&[])) else { return };
    let url = serve(vendor, "nothing");
    for (cpu, event, code) in [
        ("spr", "UNC_CHA_TOR_INSERTS.IA_MISS", "0xc001fe00000135"),
        ("zen4", "ls_stlf", "0x35"),
        ("v2", "BUS_ACCESS", "0x19"),
    ] {
        scratch.run(&format!("stallscope catalog fetch --cpu-model {cpu} --mirror {url}")).expect(0, "");
        assert!(
            scratch
                .run(&format!("stallscope events encode --cpu-model {cpu} {event}"))
                .stdout
                .contains(&format!("config      {code}\n"))
        );
    }
}

#[test]
fn arms_tables_are_found_through_their_mapping_and_a_missing_vendor_is_named() {
    let scratch = with_tables();
    let top = "tables/arm-telemetry-solution/data/pmu/cpu";
    let table = r#"{"product_configuration": {"major_revision": 0, "minor_revision": 0}, "events": {"MADE_UP": {"code": "0x1234"}}}"#;
    let set_up = format!(
        "mkdir tables/linux-pmu-events/arch/arm64; touch tables/linux-pmu-events/arch/arm64/mapfile.csv
        mkdir -p {top}/specifications/neoverse; echo '{table}' >{top}/specifications/neoverse/made-up.json
        echo '{{\"0x41d4f\": {{\"name\": \"neoverse/made-up\"}}}}' >{top}/mapping.json"
    );
    scratch.run(&set_up).expect(0, "");
    let fetch = format!("fetch --cpu-model neoverse-v2 --mirror {}", serve(scratch.path("tables"), "nothing"));
    for (how, message) in [("import tables/arm-telemetry-solution", ""), (&fetch, "No tables of Linux's were found")] {
        scratch.run(&format!("rm -rf data; stallscope catalog {how}")).expect(0, message);
        assert!(
            scratch.run("stallscope events encode --cpu-model neoverse-v2 MADE_UP").stdout.contains("0x1234"),
            "{how}"
        );
    }
}
