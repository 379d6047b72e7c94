//! Holds every kind of JSON that we write against `docs/schemas`, with a validator that we did not write.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use stallscope_testkit::{Ability, in_corpus, in_project, is_met, may_use};

use crate::support::Scratch;

const ANSWERS: &[(&str, &str)] = &[
    ("diagnose", "diagnose -i run.data"),
    ("diagnose", "diagnose -- ./tunable"),
    ("diagnose", "diagnose -i log --cpu-model skylake"),
    ("diagnose", "diagnose -i formats/rank-0.json formats/rank-1.json"),
    ("diagnose", "diagnose -i formats/record.data"),
    ("report", "report -i run.data"),
    ("report", "report -i run.data --sort thread,line"),
    ("report", "report -i formats/record.data --sort cpu,process"),
    ("report", "report -i scatter.data --mem"),
    ("report", "report -i formats/record.data --off-cpu"),
    ("report-calls", "report -i scatter.data --callees main"),
    ("annotate", "annotate -i run.data"),
    ("scale", "scale --budget 1s --threads 1,2 -- sh -c 'for _ in $(seq {n}); do ./busy 0.1 & done; wait'"),
    ("tune", "tune --budget 3s -- ./tunable"),
    ("compare", "compare --budget 1s -e page-faults,cycles true './busy 0.05'"),
    ("compare", "compare scatter.data roots.data"),
    ("compare-samples", "compare formats/record.data formats/record.data"),
    ("machine", "machine"),
    ("doctor", "doctor"),
    ("query", "query -i formats/spans.jsonl"),
    ("catalog-status", "catalog status"),
    ("events-list", "events list --cpu-model zen4"),
    ("events-explain", "events explain --cpu-model kabylake L1-dcache-store-misses cycles ipc OFFCORE_RESPONSE_0"),
    ("events-encode", "events encode --cpu-model 06-3E OFFCORE_RESPONSE_0:ANY_IFETCH"),
    ("events-decode", "events decode --cpu-model 06-3E 0x5301b7 0x10244"),
];

/// The published schemas allow for later fields. Ours must all be in them.
fn forbid_other_fields(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.values_mut().for_each(forbid_other_fields);
            if fields.contains_key("properties") && fields.contains_key("type") {
                fields.entry("additionalProperties").or_insert(false.into());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(forbid_other_fields),
        _ => {}
    }
}

#[test]
fn our_json_has_the_fields_of_its_schema_and_no_others() {
    let (scratch, validator) = (Scratch::with(&["busy", "tunable"]), in_project("target/python/bin/check-jsonschema"));
    if !(is_met(validator.exists(), "check-jsonschema, which .ci/run installs, is missing") && may_use(Ability::Perf)) {
        return;
    }
    let mut lines = Vec::from_iter(ANSWERS.iter().map(|&(schema, line)| (schema, line.to_owned())));
    for file in fs::read_dir(in_project("tests/recordings")).unwrap().map(|entry| entry.unwrap().path()) {
        if let Ok(bytes) = zstd::decode_all(fs::File::open(&file).unwrap()) {
            fs::write(scratch.path(file.file_stem().unwrap()), bytes).unwrap();
            lines.push(("diagnose", format!("diagnose -i {}", file.file_stem().unwrap().display())));
        }
    }
    for (folder, schema, commands) in CORPUS {
        let files = in_corpus(folder).into_iter().flat_map(|folder| fs::read_dir(folder).unwrap().flatten());
        for file in files.filter(|file| file.metadata().unwrap().len() < 300_000) {
            lines.extend(commands.iter().map(|command| (*schema, format!("{command} '{}'", file.path().display()))));
        }
    }
    crate::formats::unpack_into(&scratch);
    scratch
        .run("printf '9000000 cycles\\n9000 instructions\\n' >log; stallscope diagnose --save run.data -- ./busy 0.3");

    let mut answers = BTreeMap::<_, Vec<_>>::new();
    for (index, (schema, line)) in lines.iter().enumerate() {
        let (command, rest) =
            line.split_once(" -- ").map_or((&line[..], String::new()), |(a, b)| (a, format!("-- {b}")));
        let ran = scratch.run(&format!("stallscope {command} -o {index}.json {rest}"));
        // The corpus also has files for which a view has nothing.
        if index < ANSWERS.len() || ran.status == 0 {
            ran.expect(0, "");
            answers.entry(schema).or_default().push(format!("{index}.json"));
        }
    }
    scratch.run("stallscope doctor --report counters.json").expect(0, "");
    let kept = format!("'{}'/*", in_project("tests/reports").display());
    answers.insert(&"doctor-report", vec!["counters.json".into(), kept]);
    let published = Vec::from_iter(fs::read_dir(in_project("docs/schemas")).unwrap().flatten());
    assert_eq!(published.len(), answers.len() + 1, "each but common.json is checked");
    for file in published {
        let mut schema = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
        forbid_other_fields(&mut schema);
        fs::write(scratch.path(file.file_name()), schema.to_string()).unwrap();
    }
    let check = |(schema, files): (&&&str, &Vec<String>)| {
        let ran = scratch.run(&format!("'{}' --schemafile {schema}.json {}", validator.display(), files.join(" ")));
        (ran.status != 0).then(|| format!("{schema}: {}{}", ran.stdout, ran.stderr))
    };
    let failures = String::from_iter(answers.iter().filter_map(check));
    assert!(failures.is_empty(), "{failures}");
}

const CORPUS: &[(&str, &str, &[&str])] = &[
    ("perfdata", "report", &["report --mem -i", "report -b -i"]),
    ("statlogs", "diagnose", &["diagnose -i"]),
    ("machines/smbios/u-root", "machine", &["machine --smbios"]),
];
