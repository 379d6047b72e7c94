//! Other people's recordings, against their index and against `perf script`.

use std::collections::HashMap;

use stallscope_testkit::{in_corpus, is_installed};

use crate::support::Scratch;

fn files() -> Vec<(String, u64)> {
    let Some(folder) = in_corpus("perfdata") else { return Vec::new() };
    let index = std::fs::read_to_string(folder.join("index.tsv")).unwrap();
    let rows = index.lines().skip(1).map(|line| Vec::from_iter(line.split('\t')));
    rows.map(|row| (folder.join(row[0]).display().to_string(), row[1].parse().unwrap())).collect()
}

#[test]
fn every_file_gives_its_samples_a_verdict_and_a_page() {
    let scratch = Scratch::with(&[]);
    for (file, samples) in files() {
        let views = format!("stallscope report -i {file} -o out.json && stallscope report -i {file} -o out.html");
        scratch.run(&format!("{views} && stallscope diagnose -i {file} -o verdict.json")).expect(0, "");
        let report = scratch.json("out.json");
        let in_rows: u64 = report["rows"].as_array().unwrap().iter().map(|row| row["samples"].as_u64().unwrap()).sum();
        assert_eq!((report["samples"].as_u64().unwrap(), in_rows), (samples, samples), "{file}");
        assert_eq!(report["notes"].to_string().contains("Intel PT trace"), file.contains("intel_pt"), "{file}");
        // Their programs are not here.
        assert_eq!(scratch.json("verdict.json")["verdict"]["confidence"], "low", "{file}");
    }
}

/// Each field is compared beside the sample's thread.
#[test]
fn periods_branches_weights_and_data_sources_are_perfs() {
    let (scratch, mut compared) = (Scratch::with(&[]), HashMap::<&str, usize>::new());
    let files = if is_installed("perf") { files() } else { Vec::new() };
    for (file, _) in &files {
        let sheet = scratch.run(&format!("stallscope report -i {file} --samples --format csv")).stdout;
        let rows: Vec<HashMap<String, String>> =
            csv::Reader::from_reader(sheet.as_bytes()).deserialize().map(Result::unwrap).collect();
        for (ours, theirs) in
            [("period", "period"), ("branches", "brstack"), ("weight", "weight"), ("data_source", "data_src")]
        {
            let perf = scratch.run(&format!("perf script -f --no-itrace -i {file} -F tid,{theirs}"));
            if perf.status != 0 || perf.stdout.is_empty() || rows.iter().all(|row| row[ours].is_empty()) {
                continue;
            }
            // perf adds each branch's type, and spells a data source out.
            let plain = |line: &str| {
                let words = line.split_whitespace().take_while(|word| !word.starts_with('|'));
                Vec::from_iter(
                    words.map(|word| Vec::from_iter(word.trim_start_matches("0x").split('/').take(6)).join("/")),
                )
            };
            let mut expected = Vec::from_iter(perf.stdout.lines().map(plain));
            let mut found = Vec::from_iter(rows.iter().map(|row| plain(&format!("{} {}", row["tid"], row[ours]))));
            [&mut expected, &mut found].into_iter().for_each(|lines| lines.sort());
            let first_difference = found.iter().zip(&expected).find(|(a, b)| a != b);
            assert_eq!((found.len(), first_difference), (expected.len(), None), "{ours} of {file}");
            *compared.entry(ours).or_default() += 1;
        }
    }
    eprintln!("files compared: {compared:?}");
    assert!(files.is_empty() || compared.len() == 4 && compared["period"] >= 20, "{compared:?}");
}
