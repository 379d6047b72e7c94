//! What is wrong with a metric, or with the request for one.

use stallscope_catalog::StoreError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum MetricError {
    /// The text may have several lines, to mark a spot.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Catalog(#[from] StoreError),
}

impl MetricError {
    pub(crate) fn within(self, place: &str) -> Self {
        if let Self::Invalid(text) = self { Self::Invalid(format!("{place}: {text}")) } else { self }
    }
}
