//! Why a file cannot be read at all. Damage further in leaves what came before it readable.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a recording; make one with `stallscope record` or `perf record`")]
    NotPerfData,
    #[error("it is empty; record it again")]
    Empty,
    #[error("it comes from a big-endian machine, and only little-endian recordings are read")]
    BigEndian,
    #[error("it is in the format of a perf older than 3.4; record it again")]
    Ancient,
    #[error("it is cut short before its first record; copy or record it again")]
    Truncated,
    #[error("it is damaged ({0}); copy or record it again")]
    Damaged(&'static str),
    #[error("it unpacks to far more than any real recording of its size, so it was not read")]
    Bomb,
    #[error("it holds more than the limit of {0}")]
    TooLarge(&'static str),
    #[error("its samples do not have their {0}")]
    Lacks(&'static str),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}
