//! Cuts a file into its JSON documents, whether each has a line or many.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::otlp::{Batch, Document};
use crate::{Error, packed};

const FIRST_READ: usize = 4 << 20;
const LARGEST_DOCUMENT: usize = 1 << 30;
/// A file that begins with this many bad documents is of another kind.
const MOST_BAD_AT_FIRST: usize = 100;

pub(crate) enum Piece {
    Spans(Batch),
    Report(String),
    /// At this line.
    CutShort(usize),
    /// How many documents were left out, and what was wrong with the first.
    Damaged(usize, String),
}

/// Stops early when `take` says false.
pub(crate) fn read(file: impl Read + 'static, mut take: impl FnMut(Piece) -> bool) -> Result<(), Error> {
    let mut file = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(packed::unpacked(file)?);
    let (mut buffer, mut lines_before, mut has_whole) = (Vec::new(), 0, false);
    let (mut damaged, mut first_fault) = (0, None);
    let lines = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'\n').count();
    loop {
        // Doubling keeps the parsing of a large document in proportion to its size.
        let wanted = FIRST_READ.max(buffer.len());
        let (is_last, mut done) = ((&mut file).take(wanted as u64).read_to_end(&mut buffer)? < wanted, 0);
        loop {
            let rest = buffer[done..].trim_ascii_start();
            let (start, mut documents) =
                (buffer.len() - rest.len(), serde_json::Deserializer::from_slice(rest).into_iter());
            let Some(document) = documents.next() else { break };
            let (end, line) = (start + documents.byte_offset(), || lines_before + 1 + lines(&buffer[..start]));
            let goes_on = match document {
                Ok(Document { resources: Some(resources), .. }) => {
                    resources.into_iter().all(|it| take(Piece::Spans(it.batch())))
                }
                Ok(Document { verdict: Some(_), .. }) => {
                    take(Piece::Report(String::from_utf8_lossy(&buffer[start..end]).into()))
                }
                Ok(Document { other_signal: Some(_), .. }) => true,
                // Protobuf's JSON leaves an empty list out.
                Ok(_) if buffer[start + 1..end - 1].trim_ascii().is_empty() => true,
                Err(error) if error.is_eof() && !is_last => break,
                fault => {
                    let next = next_document(rest).map(|at| start + at);
                    if next.is_none() && !is_last {
                        break;
                    }
                    if next.is_none() && has_whole && fault.as_ref().is_err_and(serde_json::Error::is_eof) {
                        take(Piece::CutShort(line()));
                    } else {
                        first_fault.get_or_insert_with(|| describe(fault.err(), rest, line()));
                        damaged += 1;
                    }
                    if !has_whole && damaged == MOST_BAD_AT_FIRST {
                        return Err(Error::Invalid(first_fault.unwrap_or_default()));
                    }
                    done = next.unwrap_or(buffer.len());
                    continue;
                }
            };
            if !goes_on {
                return Ok(());
            }
            (done, has_whole) = (end, true);
        }
        if is_last {
            return match first_fault {
                Some(fault) if !has_whole => Err(Error::Invalid(fault)),
                fault => Ok(fault.into_iter().for_each(|fault| _ = take(Piece::Damaged(damaged, fault)))),
            };
        }
        lines_before += lines(&buffer[..done]);
        buffer.drain(..done);
        if buffer.len() >= LARGEST_DOCUMENT {
            return Err(Error::Invalid(
                "a document is larger than the limit of 1 GiB; write a batch on each line".into(),
            ));
        }
    }
}

/// A writer that was killed leaves a line without its end, and the next one then starts in that same line.
fn next_document(bytes: &[u8]) -> Option<usize> {
    (1..bytes.len())
        .find(|&at| bytes[at] == b'{' && (bytes[at - 1] == b'\n' || bytes[at..].starts_with(b"{\"resourceSpans\"")))
}

fn describe(error: Option<serde_json::Error>, document: &[u8], line: usize) -> String {
    match error {
        _ if document.iter().take(64).any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) => {
            format!("line {line} is not text; if it is protobuf, give the collector's file exporter `format: json`")
        }
        _ if document.starts_with(b"[") => format!("line {line} starts a list; `jq -c .[]` unpacks it"),
        None => {
            format!("the JSON at line {line} has no resourceSpans, so it is not OTLP; export the traces as OTLP JSON")
        }
        Some(error) if error.is_eof() => "it is cut short before its first document ends".into(),
        Some(error) => {
            let text = error.to_string();
            let cause =
                String::from_iter(text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).chars().take(200));
            format!(
                "line {}, column {} is not OTLP JSON ({cause}); mend or remove that line",
                line + error.line() - 1,
                error.column()
            )
        }
    }
}
