//! A diagnosis for programs and spreadsheets.

use serde::{Deserialize, Serialize};
use stallscope_evidence::Gap;
use stallscope_verdict::{Advice, Basis, Cause, Detail, Note, Ranks};

use crate::report::WordedRanks;
use crate::{Report, printable};

#[derive(Serialize)]
struct Document<T> {
    schema: u32,
    #[serde(flatten)]
    content: T,
}

pub fn json(diagnosis: &Report) -> String {
    document(diagnosis)
}

/// Reads back what `json` wrote of them.
pub fn ranks_of_report(text: &str) -> serde_json::Result<Option<Ranks>> {
    #[derive(Deserialize)]
    struct WithRanks {
        ranks: Option<WordedRanks>,
    }
    let notes = |notes: Vec<String>| notes.into_iter().map(Gap::Worded).map(Note::Gap).collect();
    let WithRanks { ranks } = serde_json::from_str(text)?;
    Ok(ranks.map(|ranks| ranks.map(|_, words| Advice::Worded(words), notes)))
}

pub(crate) fn document(content: impl Serialize) -> String {
    serde_json::to_string_pretty(&Document { schema: 1, content }).expect("keys are text or numbers") + "\n"
}

const COLUMNS: [&str; 11] =
    ["cause", "detail", "share", "basis", "function", "file", "line", "module", "offset", "evidence", "advice"];

#[derive(Serialize)]
struct Row(Cause, Option<Detail>, f64, Basis, String, String, Option<u32>, String, Option<u64>, String, String);

/// One row for each finding.
pub fn csv(diagnosis: &Report) -> String {
    let mut out = Vec::new();
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(&mut out);
    let written = writer.write_record(COLUMNS).and_then(|()| {
        diagnosis.findings.iter().try_for_each(|finding| {
            let at = &finding.location;
            let [function, file, module] =
                [&at.function, &at.file, &at.module].map(|text| cell(text.as_deref().unwrap_or_default()));
            let (evidence, advice) = (cell(&finding.evidence.join("; ")), cell(&finding.advice));
            writer.serialize(Row(
                finding.cause,
                finding.detail,
                finding.share,
                finding.basis,
                function,
                file,
                at.line,
                module,
                at.offset,
                evidence,
                advice,
            ))
        })
    });
    written.expect("rows of equal length can be written to memory");
    drop(writer);
    String::from_utf8_lossy(&out).into_owned()
}

/// Spreadsheets run a cell that starts like a formula.
pub(crate) fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(text))
}
