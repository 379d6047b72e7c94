//! Our codes and formulas, against themselves, the vendors' tables and libpfm.

mod built_in;
mod libpfm;
mod vendors;

use std::sync::OnceLock;

use stallscope_catalog::{Catalog, EventInfo, Model, Table};
use stallscope_event_guide::Guide;
use stallscope_testkit::in_corpus;

fn catalog_of(cpu: &str) -> Catalog {
    Catalog::of_cpu(Model::find_cpu(cpu).unwrap())
}

fn vendor_tables() -> Option<&'static [Table]> {
    static TABLES: OnceLock<Option<Vec<Table>>> = OnceLock::new();
    TABLES.get_or_init(|| Some(stallscope_vendor_tables::read_folder(&in_corpus("vendor")?, None).unwrap())).as_deref()
}

/// The config words of an entry's own terms, whichever layer would answer for its name.
fn bits(catalog: &Catalog, event: &EventInfo) -> Result<[u64; 2], String> {
    let pmu = match &*event.pmu {
        "cpu" => catalog.core_pmus()[0].name.clone(),
        own if event.is_in_core() => own.into(),
        own => format!("uncore_{own}"),
    };
    let mut pmus = catalog.core_pmus();
    pmus.extend(pmus.iter().all(|known| known.name != pmu).then(|| catalog.pmu(&event.pmu)));
    let guide = Guide::new(catalog, None);
    let resolver = stallscope_event_syntax::Resolver { pmus: &pmus, ..guide.resolver() };
    let resolved = resolver.one(&format!("{}/{}/", pmu.trim_start_matches("uncore_"), event.terms));
    let config = resolved.map_err(|error| format!("{}: {error}", event.name))?.encodings()[0].config;
    Ok([config[0], config[1]])
}

/// Each difference must be in `explained.tsv`, and each row there for this check must still be one.
#[track_caller]
fn expect_explained(check: &str, differences: &[(String, String)]) {
    let rows = include_str!("explained.tsv").lines().filter_map(|line| line.strip_prefix(check)?.strip_prefix('\t'));
    let patterns = Vec::from_iter(rows.map(|row| row.split('\t').next().unwrap()));
    let matches =
        |pattern: &str, case: &str| regex_lite::Regex::new(&format!("^(?:{pattern})$")).unwrap().is_match(case);
    let unexplained = differences.iter().filter(|(case, _)| !patterns.iter().any(|pattern| matches(pattern, case)));
    let stale = patterns.iter().filter(|pattern| !differences.iter().any(|(case, _)| matches(pattern, case)));
    let problems = unexplained
        .map(|(case, detail)| format!("{case}: {detail}"))
        .chain(stale.map(|pattern| format!("stale: {pattern}")));
    let problems = Vec::from_iter(problems);
    assert!(problems.is_empty(), "{} in {check}:\n{}", problems.len(), problems.join("\n"));
}
