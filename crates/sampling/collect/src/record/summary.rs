//! What went into the file.

#[derive(Debug, Default)]
pub struct Summary {
    pub samples: u64,
    pub bytes: u64,
    pub lost: u64,
    pub throttled: u64,
    pub notes: Vec<String>,
}
