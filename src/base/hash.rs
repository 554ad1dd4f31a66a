//! SHA-256, in hex.

use std::io::{self, Read};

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

/// The SHA-256 and the size of what may be too large to hold.
pub fn sha256_of(mut content: impl Read) -> io::Result<(String, u64)> {
    let (mut hasher, mut chunk, mut bytes) = (Sha256::new(), vec![0; 64 << 10], 0);
    while let length @ 1.. = content.read(&mut chunk)? {
        hasher.update(&chunk[..length]);
        bytes += length as u64;
    }
    Ok((hex::encode(hasher.finalize()), bytes))
}
