//! Two services with a planted flaw, for `stallscope query --slowest` to find.
//!
//!     cargo run --release -p stallscope-counters --features trace --example shop -- spans.jsonl
//!     stallscope query -i spans.jsonl --slowest
//!
//! `front` asks `stock` for items over a socket. One warehouse in a hundred has no index, so its
//! lookups scan. Give a URL instead of the file to send the spans to a collector.

use std::error::Error;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use stallscope_counters::trace::{self, Tracer};
use tracing::info_span;
use tracing_subscriber::prelude::*;

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let destination = arguments.first().ok_or("name a file for the spans, or a collector's URL")?;
    let front_address = arguments.get(1);
    let tracer = Tracer::new(if front_address.is_some() { "stock" } else { "front" });
    let tracer = tracer.counters("task-clock,page-faults,instructions").at_most_per_second(5000.0);
    let (layer, _exporter) =
        if destination.contains("://") { tracer.to_collector(destination)? } else { tracer.to_file(destination)? };
    tracing_subscriber::registry().with(layer).init();
    front_address.map_or_else(|| front(destination), |address| stock(address))
}

fn front(destination: &str) -> Outcome {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut stock =
        Command::new(std::env::current_exe()?).arg(destination).arg(listener.local_addr()?.to_string()).spawn()?;
    let mut link = BufReader::new(listener.accept()?.0);
    for order in 0..1000 {
        let _request = info_span!("GET /item", otel.kind = "server", customer = order % 7).entered();
        info_span!("check session").in_scope(|| work(50_000));
        let call = info_span!("ask stock", otel.kind = "client").entered();
        let header = trace::traceparent(&call).unwrap_or_default();
        link.get_mut().write_all(format!("{} {header}\n", order % 100).as_bytes())?;
        link.read_line(&mut String::new())?;
        drop(call);
        info_span!("render").in_scope(|| work(100_000));
    }
    drop(link);
    stock.wait()?;
    Ok(())
}

fn stock(address: &str) -> Outcome {
    let link = TcpStream::connect(address)?;
    for line in BufReader::new(&link).lines() {
        let line = line?;
        let (warehouse, header) = line.split_once(' ').ok_or("a malformed request")?;
        let request = info_span!("GET /stock", otel.kind = "server", warehouse);
        trace::join(&request, header);
        request
            .in_scope(|| info_span!("look up").in_scope(|| work(if warehouse == "42" { 100_000_000 } else { 50_000 })));
        (&link).write_all(b"in stock\n")?;
    }
    Ok(())
}

fn work(steps: u64) {
    (0..steps).for_each(|step| _ = black_box(step));
}
