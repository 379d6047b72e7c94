//! Reads our evidence back from a perf.data file.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use stallscope_evidence::Recording;
use stallscope_perf_data::{Error, Header, feature};

use super::{EVIDENCE_MAGIC, EVIDENCE_VERSION};

/// Several times what the longest run leaves.
const MOST_EVIDENCE_BYTES: u64 = 512 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Container(#[from] Error),
    #[error("it holds no evidence that `stallscope diagnose --save` kept")]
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
    let section = Header::read(&mut file)?.section(feature::EVIDENCE).ok_or(ReadError::NoEvidence)?;
    let section = section.map_err(|_| ReadError::Truncated)?;
    file.seek(SeekFrom::Start(section.start))?;
    read_section(file.take(section.end - section.start))
}

/// Reads the evidence alone, as `section` wrote it.
pub fn read_section(mut file: impl Read) -> Result<Recording, ReadError> {
    let (mut magic, mut version) = ([0; 12], [0; 4]);
    file.read_exact(&mut magic)?;
    file.read_exact(&mut version)?;
    match u32::from_le_bytes(version) {
        _ if magic != *EVIDENCE_MAGIC => return Err(ReadError::NoEvidence),
        1..=EVIDENCE_VERSION => {}
        other => return Err(ReadError::NewerVersion(other)),
    }
    let mut json = zstd::Decoder::new(file)?.take(MOST_EVIDENCE_BYTES);
    let recording: Recording = match serde_json::from_reader(BufReader::new(&mut json)) {
        Ok(recording) => recording,
        Err(_) if json.limit() == 0 => return Err(ReadError::TooLarge),
        Err(error) => return Err(ReadError::Damaged(error.to_string())),
    };
    recording.check().map_err(|broken| ReadError::Damaged(broken.to_string()))?;
    Ok(recording)
}
