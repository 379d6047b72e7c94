//! Request traces, from the layer to a collector and to `query`.

mod layer;
mod query;

use std::path::{Path, PathBuf};

use serde_json::Value;
use stallscope_testkit::in_project;

use crate::support::{STALLSCOPE, Scratch, await_that};

fn shop() -> PathBuf {
    let program = Path::new(STALLSCOPE).with_file_name("examples/shop");
    assert!(program.exists(), "`cargo test` builds this example, unless --test narrows it");
    program
}

#[test]
fn the_examples_planted_cause_is_found() {
    let scratch = Scratch::with(&[]);
    scratch.run(&format!("'{}' spans.jsonl", shop().display())).expect(0, "");
    let whole = "SELECT count(*) AS n FROM requests WHERE spans = 6 AND services = 2 AND orphans = 0 AND counters ->> 'task-clock' > 0";
    assert_eq!(
        scratch.answer(&format!("stallscope query --db a.db -i spans.jsonl --format json \"{whole}\""))["rows"][0]["n"],
        1000
    );
    let rows = scratch.answer("stallscope query --db a.db --slowest --format json")["rows"].clone();
    let first =
        |kind: &str| rows.as_array().unwrap().iter().find(|row| row["kind"] == kind).map(|row| row["what"].clone());
    assert_eq!(
        [first("own CPU time"), first("attribute")].map(Option::unwrap),
        ["stock: look up", "stock: warehouse = 42"],
        "{rows}"
    );
}

#[test]
fn a_receiver_that_we_did_not_write_sees_one_trace_across_both_services() {
    let (scratch, python) = (Scratch::with(&[]), in_project("target/python/bin/python"));
    let imports = scratch.run(&format!("'{}' -c 'import oteltest'", python.display())).status == 0;
    if !stallscope_testkit::is_met(imports, "oteltest, which .ci/run installs, is missing") {
        return;
    }
    let _receiver = scratch.start(&format!(
        "'{}' '{}' >heard 2>log",
        python.display(),
        in_project("tests/programs/receiver.py").display()
    ));
    await_that(|| std::fs::read_to_string(scratch.path("heard")).is_ok_and(|heard| heard.contains('\n')));
    scratch.run(&format!("'{}' {}", shop().display(), scratch.read("heard").trim())).expect(0, "");

    let spans = Vec::from_iter(
        scratch.read("heard").lines().skip(1).map_while(|line| serde_json::from_str::<Value>(line).ok()),
    );
    let served = spans.iter().find(|span| span["name"] == "GET /stock").unwrap();
    let trace = Vec::from_iter(spans.iter().filter(|span| span["trace"] == served["trace"]));
    let caller = trace.iter().find(|span| span["id"] == served["parent"]).unwrap();
    assert_eq!([&served["service"], &caller["service"], &caller["name"]], ["stock", "front", "ask stock"]);
    assert!(
        trace.len() == 6
            && trace.iter().all(|span| span["numbers"]["stallscope.counter.task-clock"].as_u64() > Some(0)),
        "{trace:?}"
    );
}

#[test]
fn the_operators_variables_name_the_service_and_switch_tracing_off() {
    let scratch = Scratch::with(&[]);
    let run = |variable: &str| {
        scratch.run(&format!("rm -f spans; {variable} '{}' spans; cat spans || true", shop().display()))
    };
    let named = run("OTEL_SERVICE_NAME=renamed").stdout;
    assert!(named.contains("\"renamed\"") && !named.contains("\"front\""));
    for off in [
        "OTEL_SDK_DISABLED=TRUE",
        "OTEL_TRACES_SAMPLER=always_off",
        "OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=0",
    ] {
        assert!(!run(off).stdout.contains("spanId"), "{off}");
    }
}
