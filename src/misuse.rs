//! The error for flags that do not go together.

/// Flags that cannot work as they were given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);
