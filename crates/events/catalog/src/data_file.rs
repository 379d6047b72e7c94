//! Reads the TOML files that are built in.

use serde::de::DeserializeOwned;

pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> T {
    toml::from_str(text).expect("the built-in tables are well formed")
}
