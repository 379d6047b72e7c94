//! The tables of causes and runtimes agree with each other, with the schema and with the docs.

use std::fs;

use stallscope_runtimes::{Advice, RUNTIMES};
use stallscope_testkit::in_project;
use stallscope_verdict::{Cause, Detail};

#[test]
fn every_cause_and_detail_is_in_the_schema_and_in_the_docs() {
    let read = |path| fs::read_to_string(in_project(path)).unwrap();
    let (schema, docs) = (read("docs/schemas/common.json"), read("docs/diagnose.md") + &read("docs/scale.md"));
    for name in Cause::ALL.iter().map(|it| it.name()).chain(Detail::ALL.iter().map(|it| it.name())) {
        assert!(schema.contains(&format!("\"{name}\"")) && docs.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn a_runtimes_advice_is_for_a_cause_that_exists() {
    for advice in RUNTIMES.iter().flat_map(|runtime| runtime.advice) {
        let (cause, detail) =
            advice.cause.split_once(':').map_or((advice.cause, None), |(it, detail)| (it, Some(detail)));
        let is_known = Cause::ALL.iter().any(|it| it.name() == cause)
            && detail.is_none_or(|detail| Detail::ALL.iter().any(|it| it.name() == detail));
        assert!(is_known || cause == Advice::ANY_CAUSE, "{advice:?}");
    }
}
