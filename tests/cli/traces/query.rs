//! `query` on made-up spans, whose answers are known exactly.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use stallscope_testkit::in_project;

use crate::support::{Scratch, await_that};

const EPOCH_NS: i64 = 1_700_000_000_000_000_000;

/// A line with one span. Its IDs are its own and its parent's, and times are in milliseconds.
fn span(trace: u32, [id, parent]: [u32; 2], name: &str, [start, end]: [i64; 2], attributes: Value) -> String {
    let (service, name) = name.split_once(':').unwrap();
    let attributes = attributes.as_object().into_iter().flatten();
    let attributes = attributes.map(|(key, value)| json!({"key": key, "value": {if value.is_string() { "stringValue" } else { "intValue" }: value}}));
    let [start, end] = [start, end].map(|time| (EPOCH_NS + time * 1_000_000).to_string());
    let span = json!({"traceId": format!("{trace:032x}"), "spanId": format!("{id:016x}"), "parentSpanId": format!("{parent:016x}"), "name": name,
        "startTimeUnixNano": start, "endTimeUnixNano": end, "attributes": Vec::from_iter(attributes)});
    let resource = json!({"attributes": [{"key": "service.name", "value": {"stringValue": service}}]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}).to_string() + "\n"
}

/// The second service's clock is an hour behind.
fn request() -> [String; 4] {
    let spent = |cpu: i64| json!({"stallscope.self.cpu_ns": cpu, "stallscope.self.counter.instructions": 2 * cpu});
    [
        span(1, [1, 0], "front:=get", [0, 100], spent(5)),
        span(1, [2, 1], "front:call", [10, 90], spent(7)),
        span(1, [3, 2], "back:serve", [-3_599_980, -3_599_920], spent(11)),
        span(1, [4, 3], "back:read", [-3_599_970, -3_599_930], spent(13)),
    ]
}

fn with(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::with(&[]);
    files.iter().for_each(|(name, content)| fs::write(scratch.path(name), content).unwrap());
    scratch
}

fn csv(scratch: &Scratch, flags: &str) -> String {
    scratch.run(&format!("stallscope query --format csv {flags}")).expect(0, "").stdout.clone()
}

const PATH: &str = "'SELECT name, critical_ns / 1000000 AS ms FROM spans ORDER BY span_id'";
const WHOLE_PATH: &str = "name,ms\n'=get,20\ncall,20\nserve,20\nread,40\n";

#[test]
fn a_request_is_rebuilt_from_spans_that_come_late_twice_and_backwards() {
    let [root, call, serve, read] = request();
    let scratch = with(&[("early", &[&*read, &root].concat()), ("late", &[&*serve, &read, &call].concat())]);
    scratch.run("stallscope query --db a.db -i early").expect(0, "Parents are missing in 1 request");
    scratch.run("stallscope query --db a.db -i late").expect(0, "Skipped 1 span").expect(0, "Clocks differ");
    assert_eq!(csv(&scratch, &format!("--db a.db {PATH}")), WHOLE_PATH);
    let totals = scratch.answer("stallscope query --db a.db --format json 'SELECT spans, services, orphans, cpu_ns, counters, 1 AS spans FROM requests'");
    assert_eq!(
        totals["rows"],
        json!([{"spans": 4, "services": 2, "orphans": 0, "cpu_ns": 36, "counters": "{\"instructions\":72}", "spans:2": 1}])
    );
}

#[test]
fn files_read_alike_however_they_were_saved() {
    let lines = request();
    let pretty = lines
        .each_ref()
        .map(|line| format!("{:#}\n\n", serde_json::from_str::<Value>(line).unwrap()))
        .concat()
        .replace('\n', "\r\n");
    let with_logs = format!("\u{feff}{}{{\"resourceLogs\": []}}\n{}", lines.concat(), &lines[0][..40]);
    let scratch = with(&[("pretty", &pretty), ("cut", &with_logs)]);
    fs::write(
        scratch.path("wide"),
        Vec::from_iter(format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();
    for file in ["pretty", "cut", "wide", "- <pretty"] {
        assert_eq!(csv(&scratch, &format!("{PATH} -i {file}")), WHOLE_PATH, "{file}");
    }
    scratch.run("stallscope query -i cut").expect(0, "cut short in the batch at line 6");
}

#[test]
fn a_failed_or_killed_import_leaves_the_database_as_it_was() {
    let other = span(2, [1, 0], "a:b", [0, 1], json!({}));
    let scratch = with(&[
        ("good", &request().concat()),
        ("bad", "{\"resourceSpans\": 7}\n"),
        ("other", &other),
        ("jaeger", "{\"data\": []}"),
    ]);
    scratch.run("stallscope query --db a.db -i good").expect(0, "");
    let before = fs::read(scratch.path("a.db")).unwrap();
    scratch.run("stallscope query --db a.db -i other -i bad").expect(1, "a.db is unchanged: cannot load bad: line 1,");
    scratch.run("stallscope query --db a.db -i jaeger").expect(1, "has no resourceSpans");
    scratch.run("stallscope query --db a.db 'DELETE FROM spans RETURNING 1'").expect(1, "only a statement that reads");
    scratch.run("stallscope query --db a.db -o a.db").expect(1, "would overwrite");
    scratch.run("stallscope query --db good -i good").expect(1, "not a database");

    let mut import = scratch.command("exec stallscope query --db a.db -i -").stdin(Stdio::piped()).spawn().unwrap();
    (3..30_000).for_each(|trace| {
        import.stdin.as_ref().unwrap().write_all(span(trace, [1, 0], "a:b", [0, 1], json!({})).as_bytes()).unwrap()
    });
    await_that(|| scratch.path("a.db-journal").exists());
    import.kill().and_then(|()| import.wait()).unwrap();
    assert_eq!(csv(&scratch, "--db a.db 'SELECT count(*) AS n FROM spans'"), "n\n4\n");
    assert!(fs::read(scratch.path("a.db")).unwrap() == before);
}

#[test]
fn unusable_spans_are_counted_and_named() {
    let backwards = span(2, [1, 0], "a:b", [5, 1], json!({}));
    let scratch = with(&[("some", &(request().concat() + &backwards)), ("all", &backwards)]);
    scratch.run("stallscope query -i some").expect(0, "since they have an end before its start: 1.");
    scratch.run("stallscope query -i all").expect(1, "none of its spans can be used");
}

#[test]
fn features_follow_later_imports_and_a_wrong_one_is_named() {
    let features = "-- per request\nSELECT trace_id, count(*) AS calls, max(name) AS \"it's\" FROM spans GROUP BY trace_id;\n\
        select TRACE_ID, 2 * value as twice from features where name = 'calls'";
    let (first, second) = (request().concat(), span(2, [1, 0], "a:b", [0, 1], json!({})));
    let scratch = with(&[
        ("first", &first),
        ("second", &second),
        ("mine.sql", features),
        ("wrong.sql", "SELECT trace_id, name FROM spans"),
    ]);
    scratch
        .run("stallscope query --db a.db -i first --features mine.sql && stallscope query --db a.db -i second")
        .expect(0, "");
    scratch
        .run("stallscope query --db a.db --features wrong.sql")
        .expect(1, "statement 1 of the features: it gives a request twice");
    assert_eq!(
        csv(&scratch, "--db a.db \"SELECT calls, [it's], twice FROM request_features ORDER BY trace_id\""),
        "calls,it's,twice\n4,serve,8\n1,b,2\n"
    );
}

#[test]
fn the_slowest_show_what_they_share_and_nothing_by_chance() {
    let mut random = fastrand::Rng::with_seed(1);
    let requests = (1..=2000).map(|trace| {
        let (is_slow, noise) = (trace % 100 == 0, random.i64(0..5));
        let lookups = (0..if is_slow { 20 } else { 2 }).map(|index| span(trace, [2 + index, 1], "app:lookup", [0, 2].map(|it| it + 2 * i64::from(index)), json!({})));
        let own = json!({"user": format!("u{}", random.u32(0..30)), "size": random.u32(0..1000), "id": trace.to_string(), "plan": if is_slow || trace % 10 == 1 { "old" } else { "new" }});
        span(trace, [1, 0], "app:get", [0, noise + if is_slow { 45 } else { 9 }], own) + &String::from_iter(lookups)
    });
    let scratch = with(&[("spans", &String::from_iter(requests))]);
    let found = csv(&scratch, "--db a.db -i spans --slowest");
    let expected = [
        "critical path,app: lookup,40.0,4.0,ms",
        "attribute,app: plan = old,100.0,10.10101,% have it",
        "calls,app: lookup,20.0,2.0,",
    ];
    assert_eq!(Vec::from_iter(found.lines().skip(3)), expected);
    assert_eq!(
        csv(&scratch, "--db a.db --slowest --where 'spans < 5'")
            .lines()
            .skip(3)
            .filter(|line| !line.starts_with("critical path"))
            .count(),
        0
    );
}

#[test]
fn saved_runs_and_their_reports_are_rows() {
    let scratch = Scratch::with(&[]);
    fs::write(
        scratch.path("run.data"),
        zstd::decode_all(&*fs::read(in_project("tests/recordings/roots.data.zst")).unwrap()).unwrap(),
    )
    .unwrap();
    let cause =
        scratch.answer("stallscope diagnose -i run.data --format json | tee run.json")["verdict"]["cause"].clone();
    let sql = "SELECT runs.cause, max(share) > 0.5 AS leads, count(DISTINCT id) AS runs FROM runs JOIN findings ON run_id = id";
    let rows =
        scratch.answer(&format!("stallscope query -i run.data -i run.json --format json '{sql}'"))["rows"].clone();
    assert_eq!(rows, json!([{"cause": cause, "leads": 1, "runs": 1}]));
}

#[test]
fn a_database_of_version_1_opens_and_a_later_one_is_refused() {
    let mut stored = zstd::decode_all(&*fs::read(in_project("tests/databases/version-1.db.zst")).unwrap()).unwrap();
    let scratch = with(&[("more", &span(2, [1, 0], "a:b", [0, 1], json!({})))]);
    fs::write(scratch.path("a.db"), &stored).unwrap();
    assert_eq!(csv(&scratch, &format!("--db a.db {PATH}")), WHOLE_PATH);
    assert_eq!(csv(&scratch, "--db a.db -i more 'SELECT sum(calls) AS n FROM request_features'"), "n\n5\n");
    const LAST_BYTE_OF_THE_VERSION: usize = 63;
    stored[LAST_BYTE_OF_THE_VERSION] = 99;
    fs::write(scratch.path("a.db"), &stored).unwrap();
    scratch.run("stallscope query --db a.db").expect(1, "upgrade stallscope");
}

#[test]
fn a_collectors_files_give_all_that_is_whole_in_them() {
    let [first, second, third, fourth] = request();
    let torn = format!("{first}{{}}\n{second}{}{third}{}\n{fourth}", &first[..50], &first[..70]);
    let scratch = with(&[("torn", &torn), ("float", &first.replace("\"name\"", "\"kind\":2.0,\"name\""))]);
    let packed = request().map(|line| zstd::encode_all(line.as_bytes(), 1).unwrap());
    fs::write(scratch.path("stream"), packed.concat()).unwrap();
    fs::write(scratch.path("framed"), packed.map(|it| [&(it.len() as u32).to_be_bytes(), &it[..]].concat()).concat())
        .unwrap();
    for name in ["torn", "stream", "framed"] {
        assert_eq!(csv(&scratch, &format!("-i {name} {PATH}")), WHOLE_PATH, "{name}");
    }
    scratch.run("stallscope query -i torn 'SELECT 1'").expect(0, "left out: 2");
    assert_eq!(csv(&scratch, "-i float 'SELECT kind FROM spans'"), "kind\nserver\n");
    fs::write(scratch.path("proto"), b"\0\0\0\x09\x0a\x07\x0a\x00\x12\x03\x0a\x01a").unwrap();
    scratch.run("stallscope query -i proto 'SELECT 1'").expect(1, "format: json");
}

#[test]
fn an_import_that_fails_never_takes_the_database_from_one_that_succeeds() {
    let scratch = with(&[("good", &request().concat()), ("bad", "not JSON")]);
    for _ in 0..25 {
        scratch
            .run("rm -f a.db*; stallscope query --db a.db -i bad & stallscope query --db a.db -i good && wait")
            .expect(0, "");
        assert_eq!(csv(&scratch, &format!("--db a.db {PATH}")), WHOLE_PATH);
    }
}
