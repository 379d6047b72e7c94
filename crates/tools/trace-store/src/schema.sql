-- Version 1, which docs/query.md describes. A change needs a new version and a migration.
CREATE TABLE resources (id INTEGER PRIMARY KEY, attributes TEXT NOT NULL UNIQUE);

CREATE TABLE spans (
    trace_id TEXT NOT NULL,
    span_id TEXT NOT NULL,
    parent_id TEXT,
    service TEXT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    duration_ns INTEGER NOT NULL,
    critical_ns INTEGER NOT NULL DEFAULT 0,
    skew_ns INTEGER NOT NULL DEFAULT 0,
    is_error INTEGER NOT NULL,
    cpu_ns INTEGER,
    self_cpu_ns INTEGER,
    off_cpu_ns INTEGER,
    suspended_ns INTEGER,
    counters TEXT NOT NULL,
    self_counters TEXT NOT NULL,
    attributes TEXT NOT NULL,
    resource_id INTEGER NOT NULL REFERENCES resources
);
CREATE UNIQUE INDEX spans_by_id ON spans (trace_id, span_id);

CREATE TABLE requests (
    trace_id TEXT PRIMARY KEY,
    root_id TEXT NOT NULL,
    service TEXT NOT NULL,
    name TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    duration_ns INTEGER NOT NULL,
    spans INTEGER NOT NULL,
    services INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    orphans INTEGER NOT NULL,
    cpu_ns INTEGER,
    counters TEXT NOT NULL
);

CREATE TABLE feature_definitions (id INTEGER PRIMARY KEY, sql TEXT NOT NULL);
CREATE TABLE features (trace_id TEXT NOT NULL, name TEXT NOT NULL, value, PRIMARY KEY (name, trace_id)) WITHOUT ROWID;

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    file TEXT NOT NULL,
    command TEXT,
    seconds REAL,
    cause TEXT,
    detail TEXT,
    confidence TEXT,
    summary TEXT,
    report TEXT NOT NULL
);

CREATE TABLE findings (
    run_id INTEGER NOT NULL REFERENCES runs,
    cause TEXT,
    detail TEXT,
    share REAL,
    function TEXT,
    file TEXT,
    line INTEGER,
    module TEXT
);

CREATE TABLE regions (
    run_id INTEGER NOT NULL REFERENCES runs,
    name TEXT,
    calls INTEGER,
    threads INTEGER,
    seconds REAL,
    share REAL,
    cause TEXT
);

CREATE TABLE ranks (run_id INTEGER NOT NULL REFERENCES runs, rank INTEGER, host TEXT, seconds REAL, mpi_seconds REAL);
