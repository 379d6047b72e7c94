//! OTLP JSON, and the requests that are rebuilt from it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut store = stallscope_trace_store::Store::open(None).expect("a temporary database");
    let mut import = store.import().expect("a transaction");
    if import.add_json("input", std::io::Cursor::new(bytes.to_vec())).is_ok() {
        import.finish().expect("spans that were taken make requests");
        let _ = store.slowest("true");
    }
});
