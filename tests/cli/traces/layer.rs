//! The `tracing` layer inside this process.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::Value;
use stallscope_counters::trace::{self, Exporter, Tracer};
use stallscope_perf_sys::own::cpu_ns;
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

use crate::support::Scratch;

const CALLER: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn traced<T>(tracer: Tracer, destination: &str, work: impl FnOnce(&Exporter) -> T) -> T {
    // `tracing` remembers for the whole process whether anyone wants a span.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let built =
        if destination.contains("://") { tracer.to_collector(destination) } else { tracer.to_file(destination) };
    let (layer, exporter) = built.unwrap();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || work(&exporter))
}

fn answer(tracer: Tracer, sql: &str, work: impl FnOnce()) -> Value {
    let scratch = Scratch::with(&[]);
    traced(tracer, scratch.path("spans").to_str().unwrap(), |exporter| (work(), exporter.flush()));
    scratch.answer(&format!("stallscope query -i spans --format json \"{sql}\""))["rows"].clone()
}

fn burn(milliseconds: u64) {
    let end_ns = cpu_ns() + milliseconds * 1_000_000;
    while cpu_ns() < end_ns {}
}

#[test]
fn a_task_that_moves_between_threads_gets_its_own_time_and_no_other() {
    let sql = "SELECT cpu_ns / 1e6 AS cpu, self_cpu_ns / 1e6 AS own, off_cpu_ns / 1e6 AS off, suspended_ns / 1e6 AS suspended, \
        (counters ->> 'task-clock') / 1e6 AS clock FROM spans ORDER BY name DESC";
    let rows = answer(Tracer::new("a").counters("task-clock"), sql, || {
        let step = std::future::poll_fn(|_| {
            burn(10);
            let inner = info_span!("inner");
            inner.in_scope(|| inner.in_scope(|| burn(20)));
            std::thread::sleep(Duration::from_millis(10));
            Poll::<()>::Pending
        });
        let (mut task, dispatch) =
            (Box::pin(step.instrument(info_span!("task"))), tracing::dispatcher::get_default(Clone::clone));
        for _ in 0..3 {
            let poll = || {
                let _subscriber = tracing::dispatcher::set_default(&dispatch);
                burn(50);
                task.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            };
            assert!(std::thread::scope(|scope| scope.spawn(poll).join().unwrap()).is_pending());
        }
    });
    let figure = |row: usize, name: &str| rows[row][name].as_f64().unwrap();
    assert!(
        (90.0..130.0).contains(&figure(0, "cpu"))
            && (30.0..55.0).contains(&figure(0, "own"))
            && figure(0, "clock") > 80.0,
        "{rows}"
    );
    assert!(figure(0, "suspended") >= 150.0 && figure(0, "off") - figure(0, "suspended") >= 29.0, "{rows}");
    assert!((20.0..35.0).contains(&figure(3, "cpu")) && figure(3, "own") == figure(3, "cpu"), "{rows}");
}

#[test]
fn a_request_is_sampled_once_and_whole() {
    let requests = |count, header: &'static str| {
        move || {
            for _ in 0..count {
                let request = info_span!("request");
                trace::join(&request, header);
                request.in_scope(|| info_span!("part").in_scope(|| {}));
            }
        }
    };
    let kept = |tracer, header| {
        let row = answer(
            tracer,
            "SELECT total(name = 'request') AS requests, total(name = 'part') AS parts FROM spans",
            requests(1000, header),
        )[0]
        .clone();
        assert_eq!(row["requests"], row["parts"]);
        row["requests"].as_f64().unwrap()
    };
    assert!((150.0..350.0).contains(&kept(Tracer::new("a").sample(0.25), "")));
    assert_eq!(kept(Tracer::new("a").at_most_per_second(0.001), ""), 1.0);
    assert_eq!(kept(Tracer::new("a").sample(0.0), CALLER), 1000.0);
    assert_eq!(kept(Tracer::new("a"), "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00"), 0.0);
}

#[test]
fn a_malformed_traceparent_starts_a_request_of_its_own() {
    traced(Tracer::new("a"), "/dev/null", |_| {
        let joins = |header: &str| {
            let span = info_span!("request");
            let has_joined = trace::join(&span, header);
            let onward = trace::traceparent(&span).unwrap();
            assert!(
                onward.len() == CALLER.len() && has_joined == header.contains(&onward[3..35]),
                "{header} gave {onward}"
            );
            has_joined
        };
        assert!(
            joins(CALLER)
                && !joins("")
                && !joins(&CALLER.replace("00-", "ff-"))
                && !joins(&format!("00-{:032}-{:016}-01", 0, 1))
        );
        let mut runner = TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() });
        let damaged = |(start, junk): (usize, String)| {
            let header = format!("{}{junk}{}", &CALLER[..start], &CALLER[start + 1..]);
            prop_assert!(!joins(&header));
            Ok(())
        };
        runner.run(&(0..CALLER.len() - 3, "[g-zé☃]{1,4}"), damaged).unwrap();
    });
}

#[test]
fn a_collector_that_is_down_or_silent_costs_spans_and_never_time() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let down = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (address, is_down) in [(silent.local_addr().unwrap(), false), (down, true)] {
        let started = traced(
            Tracer::new("a").queue(10).at_most_per_second(f64::INFINITY),
            &format!("http://{address}"),
            |exporter| {
                let started = Instant::now();
                (0..1000).for_each(|_| info_span!("request").in_scope(|| {}));
                assert!(
                    started.elapsed() < Duration::from_secs(4) && (is_down || exporter.shed() == 990),
                    "{}",
                    exporter.shed()
                );
                if is_down {
                    crate::support::await_that(|| exporter.shed() + exporter.failed() == 1000);
                }
                Instant::now()
            },
        );
        assert!(started.elapsed() < Duration::from_millis(4500));
    }
}

#[test]
fn what_was_shed_is_told_to_the_reader() {
    let scratch = Scratch::with(&[]);
    let shed = traced(Tracer::new("a").queue(1), scratch.path("spans").to_str().unwrap(), |exporter| {
        while exporter.shed() == 0 {
            let request = info_span!("request");
            trace::join(&request, CALLER);
        }
        exporter.flush();
        trace::join(&info_span!("last"), CALLER);
        exporter.flush();
        exporter.shed()
    });
    scratch.run("stallscope query -i spans").expect(0, &format!("The programs dropped {shed} span"));
}

#[test]
fn a_callers_state_is_passed_on_and_short_ids_are_refused() {
    traced(Tracer::new("a"), "/dev/null", |_| {
        let span = info_span!("request");
        assert!(!trace::join(&span, "00-af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"));
        assert!(!trace::join(&span, "00-0af7651916cd43dd8448eb211c80319c-1-01"));
        assert!(trace::join_with_state(&span, CALLER, "one=1 , two=2"));
        assert_eq!(trace::tracestate(&span.in_scope(|| info_span!("call"))).as_deref(), Some("one=1,two=2"));
    });
}

#[test]
fn spans_that_a_collector_turns_away_count_as_failed() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        client.read_exact(&mut [0]).unwrap();
        // The body is `partial_success { rejected_spans: 1 }`.
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n\x0a\x02\x08\x01").unwrap();
        std::io::copy(&mut client, &mut std::io::sink())
    });
    traced(Tracer::new("a"), &url, |exporter| {
        (0..3).for_each(|_| info_span!("request").in_scope(|| {}));
        exporter.flush();
        assert_eq!(exporter.failed(), 1);
    });
}
