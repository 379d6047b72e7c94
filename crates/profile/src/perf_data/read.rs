//! Reads our evidence back from a perf.data file.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use stallscope_evidence::Recording;

use super::{EVIDENCE_FEATURE, EVIDENCE_MAGIC, EVIDENCE_VERSION, HEADER_BYTES, MAGIC};
use crate::records::Fields;

/// Several times what the longest run leaves.
const MOST_EVIDENCE_BYTES: u64 = 512 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not a recording; make one with `stallscope diagnose --save FILE`")]
    NotPerfData,
    #[error("it is a perf.data file without stallscope's evidence; make one with `stallscope diagnose --save FILE`")]
    NoEvidence,
    #[error(
        "its evidence has format version {0}, and this stallscope reads up to {EVIDENCE_VERSION}; upgrade stallscope"
    )]
    NewerVersion(u32),
    #[error("it is cut short; copy or record it again")]
    Truncated,
    #[error("its evidence is larger than the limit of {} MiB", MOST_EVIDENCE_BYTES >> 20)]
    TooLarge,
    #[error("it is damaged ({0}); copy or record it again")]
    Damaged(String),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}

pub fn read(mut file: impl Read + Seek) -> Result<Recording, ReadError> {
    let size = seek_to_evidence(&mut file)?;
    let (mut magic, mut version) = ([0; 12], [0; 4]);
    file.read_exact(&mut magic)?;
    file.read_exact(&mut version)?;
    match u32::from_le_bytes(version) {
        _ if magic != *EVIDENCE_MAGIC => return Err(ReadError::NoEvidence),
        EVIDENCE_VERSION => {}
        other => return Err(ReadError::NewerVersion(other)),
    }
    let mut json = zstd::Decoder::new(file.take(size.saturating_sub(16)))?.take(MOST_EVIDENCE_BYTES);
    let recording: Recording = match serde_json::from_reader(BufReader::new(&mut json)) {
        Ok(recording) => recording,
        Err(_) if json.limit() == 0 => return Err(ReadError::TooLarge),
        Err(error) => return Err(ReadError::Damaged(error.to_string())),
    };
    recording.check().map_err(|broken| ReadError::Damaged(broken.to_string()))?;
    Ok(recording)
}

/// Returns the section's size. The table of sections follows the data, one entry for each set bit.
fn seek_to_evidence(file: &mut (impl Read + Seek)) -> Result<u64, ReadError> {
    let mut header = Vec::new();
    file.by_ref().take(HEADER_BYTES).read_to_end(&mut header)?;
    let mut fields = Fields(header.strip_prefix(MAGIC).ok_or(ReadError::NotPerfData)?);
    let words: Vec<u64> = std::iter::from_fn(|| fields.u64()).collect();
    let (data_offset, data_size, bitmap) = match words[..] {
        [HEADER_BYTES, _, _, _, data_offset, data_size, _, _, a, b, c, d] => (data_offset, data_size, [a, b, c, d]),
        [] | [HEADER_BYTES, ..] => return Err(ReadError::Truncated),
        _ => return Err(ReadError::NoEvidence),
    };
    let is_present = |feature: usize| bitmap[feature / 64] >> (feature % 64) & 1 == 1;
    if !is_present(EVIDENCE_FEATURE) {
        return Err(ReadError::NoEvidence);
    }
    let earlier = (0..EVIDENCE_FEATURE).filter(|&feature| is_present(feature)).count() as u64;

    let length = file.seek(SeekFrom::End(0))?;
    file.seek(SeekFrom::Start(data_offset.saturating_add(data_size).saturating_add(16 * earlier).min(length)))?;
    let (mut offset, mut size) = ([0; 8], [0; 8]);
    file.read_exact(&mut offset)?;
    file.read_exact(&mut size)?;
    let (offset, size) = (u64::from_le_bytes(offset), u64::from_le_bytes(size));
    if offset.saturating_add(size) > length {
        return Err(ReadError::Truncated);
    }
    file.seek(SeekFrom::Start(offset))?;
    Ok(size)
}
