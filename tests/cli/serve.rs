//! `serve`, as Prometheus and stray clients see it.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;
use stallscope_testkit::is_installed;

use crate::support::{Background, Scratch, await_that};

fn start(scratch: &Scratch, flags: &str) -> (Background, String) {
    // It would count the whole machine, which the lab tries.
    let server = scratch.start(&format!("./refuse perf stallscope serve --listen 127.0.0.1:0 {flags} 2>said"));
    await_that(|| fs::read_to_string(scratch.path("said")).is_ok_and(|said| said.contains("/metrics")));
    (server, scratch.read("said").split("http://").nth(1).unwrap().split('/').next().unwrap().into())
}

fn ask(address: &str, request: &[u8]) -> String {
    let mut reply = String::new();
    let _ = TcpStream::connect(address)
        .and_then(|mut client| client.write_all(request).and_then(|()| client.read_to_string(&mut reply)));
    reply
}

fn get(address: &str, path: &str) -> String {
    ask(address, format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
}

#[test]
fn every_event_has_a_value_or_a_reason_whatever_other_clients_do() {
    let scratch = Scratch::with(&["refuse"]);
    let (_server, address) =
        start(&scratch, "-e context-switches,instructions --metric 'rate = page-faults / cpu-clock'");
    let _silent = TcpStream::connect(&address).unwrap();
    assert!(
        ask(&address, b"\x16\x03\x01 hello").starts_with("HTTP/1.1 400")
            && get(&address, "/").starts_with("HTTP/1.1 404")
    );
    assert!(
        ask(&address, b"DELETE /metrics HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 405")
            && !get(&address, &"/a".repeat(50_000)).contains("200 OK")
    );
    let page = get(&address, "/metrics?x");
    assert!(page.contains("# TYPE stallscope_cpu_seconds_total counter\n"), "{page}");
    for (level, name) in ["cpu", "socket"]
        .into_iter()
        .flat_map(|level| ["context-switches", "instructions", "rate"].map(|name| (level, name)))
    {
        assert!(page.lines().any(|line| line.starts_with(&format!("stallscope_{level}_")) && line.contains(&format!("=\"{name}\""))), "{page}");
    }
    scratch
        .run(&format!("./refuse perf stallscope serve --listen {address}"))
        .expect(1, "choose another with --listen");
    scratch.run("stallscope serve --listen 9747").expect(2, "an address and a port");
    assert!(scratch.run("stallscope serve --help").stdout.contains("[default: 127.0.0.1:"));
}

#[test]
fn prometheus_scrapes_us_and_answers_a_query() {
    if !is_installed("prometheus") {
        return;
    }
    let scratch = Scratch::with(&["refuse"]);
    let ((_server, target), own) =
        (start(&scratch, ""), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string());
    let settings = format!(
        "scrape_configs: [{{job_name: ours, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}]"
    );
    fs::write(scratch.path("settings.yml"), settings).unwrap();
    let _prometheus = scratch.start(&format!(
        "prometheus --config.file=settings.yml --storage.tsdb.path=series --web.listen-address={own} 2>log"
    ));
    await_that(|| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        let reply = get(&own, "/api/v1/query?query=sum(rate(stallscope_cpu_seconds_total%5B1m%5D))");
        let answer = reply
            .split_once("\r\n\r\n")
            .and_then(|(_, body)| serde_json::from_str::<Value>(body).ok())
            .unwrap_or_default();
        answer["data"]["result"][0]["value"][1].as_str().is_some_and(|rate| rate.parse::<f64>().unwrap() > 0.0)
    });
    let page = get(&target, "/metrics");
    fs::write(scratch.path("page"), page.split_once("\r\n\r\n").unwrap().1).unwrap();
    scratch.run("promtool check metrics <page").expect(0, "");
}

#[test]
fn idle_connections_do_not_shut_a_scrape_out() {
    let scratch = Scratch::with(&["refuse"]);
    let (_server, address) = start(&scratch, "");
    let _idle = Vec::from_iter((0..200).map(|_| TcpStream::connect(&address).unwrap()));
    assert!(get(&address, "/metrics").starts_with("HTTP/1.1 200"));
}
