//! Cuts a file into its JSON documents, whether each has a line or many.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Error;
use crate::otlp::{Batch, Document};

const FIRST_READ: usize = 4 << 20;
const LARGEST_DOCUMENT: usize = 1 << 30;

pub(crate) enum Piece {
    Spans(Batch),
    Report(String),
    /// At this line.
    CutShort(usize),
}

/// Stops early when `take` says false.
pub(crate) fn read(file: impl Read, mut take: impl FnMut(Piece) -> bool) -> Result<(), Error> {
    let mut file = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let (mut buffer, mut lines_before, mut has_whole) = (Vec::new(), 0, false);
    let lines = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'\n').count();
    loop {
        // Doubling keeps the parsing of a large document in proportion to its size.
        let wanted = FIRST_READ.max(buffer.len());
        let is_last = (&mut file).take(wanted as u64).read_to_end(&mut buffer)? < wanted;
        let (mut documents, mut done) = (serde_json::Deserializer::from_slice(&buffer).into_iter::<Document>(), 0);
        while let Some(document) = documents.next() {
            let line = || lines_before + 1 + lines(&buffer[..buffer.len() - buffer[done..].trim_ascii_start().len()]);
            let goes_on = match document {
                Ok(Document { resources: Some(resources), .. }) => {
                    resources.into_iter().all(|it| take(Piece::Spans(it.batch())))
                }
                Ok(Document { verdict: Some(_), .. }) => {
                    take(Piece::Report(String::from_utf8_lossy(&buffer[done..documents.byte_offset()]).into()))
                }
                Ok(Document { other_signal: Some(_), .. }) => true,
                Ok(_) => {
                    return Err(Error::Invalid(format!(
                        "the JSON at line {} has no resourceSpans, so it is not OTLP; export the traces as OTLP JSON",
                        line()
                    )));
                }
                Err(_) if buffer[done..].trim_ascii_start().starts_with(b"[") => {
                    return Err(Error::Invalid(format!("line {} starts a list; `jq -c .[]` unpacks it", line())));
                }
                Err(error) if error.is_eof() && !is_last => break,
                Err(error) if error.is_eof() && has_whole => take(Piece::CutShort(line())) && is_last,
                Err(error) if error.is_eof() => {
                    return Err(Error::Invalid("it is cut short before its first document ends".into()));
                }
                Err(error) => {
                    let (text, line) = (error.to_string(), lines_before + error.line());
                    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
                    let cause = String::from_iter(cause.chars().take(200));
                    return Err(Error::Invalid(format!(
                        "line {line}, column {} is not OTLP JSON ({cause}); mend or remove that line",
                        error.column()
                    )));
                }
            };
            if !goes_on {
                return Ok(());
            }
            (done, has_whole) = (documents.byte_offset(), true);
        }
        if is_last {
            return Ok(());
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
