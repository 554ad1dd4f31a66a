//! YAML, read and written with the same options everywhere.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Refusal;

/// Parses one document. The error gives the line and column.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str_with_options(text, options())
        .map_err(|error| error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
}

/// [`parse`] for a file that a user keeps: the error names it.
pub fn parse_file<T: DeserializeOwned>(name: impl std::fmt::Display, text: &str) -> Result<T> {
    parse(text).map_err(|error| Refusal(format!("{name}: {error}")).into())
}

pub fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        // A snippet could carry a secret from the file into a log.
        with_snippet: false,
        // Callers bound the size in bytes; the default count would refuse a long history.
        budget: serde_saphyr::budget! { max_nodes: 20_000_000, max_events: 40_000_000 },
    }
}

pub fn write<T: Serialize>(value: &T) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}
