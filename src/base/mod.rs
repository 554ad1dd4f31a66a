//! Small pieces that every layer uses and that know nothing of reviews.

pub mod disk;
mod refusal;
pub mod secrets;
pub mod text;
pub mod yaml;

pub use refusal::Refusal;
pub(crate) use refusal::refuse;

use sha2::{Digest, Sha256};

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// One hash over several parts. Each is prefixed with its length, so their borders count.
pub fn fingerprint<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// A local time as the record files spell it: `2026-03-09T22:36:57+0900`.
pub fn stamp(at: Millis) -> String {
    jiff::Timestamp::from_millisecond(at)
        .unwrap_or_default()
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%dT%H:%M:%S%z")
        .to_string()
}
