//! Tink's keysets, as BigQuery's `KEYS.KEYSET_TO_JSON` writes them.

use serde_json::Value;
use zeroize::Zeroizing;

use crate::{Error, Result};
use arrowmask_cipher::Aead;

pub struct Keyset {
    pub primary: Aead,
    pub others: Vec<Aead>,
    pub deterministic: bool,
}

impl Keyset {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let malformed = || {
            Error::key(
                "it is not a Tink keyset in JSON with an enabled AES-GCM or AES-SIV primary key",
            )
        };
        let keyset: Value = serde_json::from_slice(json).map_err(|_| malformed())?;
        let (mut primary, mut others) = (None, Vec::new());
        for entry in keyset["key"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|entry| entry["status"] == "ENABLED")
        {
            match (key(entry), entry["keyId"] == keyset["primaryKeyId"]) {
                (found, true) => primary = found,
                (found, false) => others.extend(found.map(|(aead, _)| aead)),
            }
        }
        primary
            .map(|(primary, deterministic)| Self { primary, others, deterministic })
            .ok_or_else(malformed)
    }
}

/// One key, and whether it is deterministic.
fn key(entry: &Value) -> Option<(Aead, bool)> {
    let id = (entry["keyId"].as_i64()? as u32).to_be_bytes();
    let prefix = match entry["outputPrefixType"].as_str()? {
        "TINK" => [&[1], &id[..]].concat(),
        "LEGACY" | "CRUNCHY" => [&[0], &id[..]].concat(),
        "RAW" => Vec::new(),
        _ => return None,
    };
    let message = Zeroizing::new(
        base64_simd::STANDARD.decode_to_vec(entry["keyData"]["value"].as_str()?).ok()?,
    );
    // A protocol buffer with a version of 0, which may be left out, and then the key's bytes.
    let [field, length, key @ ..] = message.strip_prefix(&[0x08, 0]).unwrap_or(&message) else {
        return None;
    };
    match (
        entry["keyData"]["typeUrl"]
            .as_str()?
            .strip_prefix("type.googleapis.com/google.crypto.tink.")?,
        field,
    ) {
        _ if usize::from(*length) != key.len() => None,
        ("AesGcmKey", 0x1a) => Some((Aead::gcm(&prefix, key).ok()?, false)),
        ("AesSivKey", 0x12) => Some((Aead::siv(&prefix, key).ok()?, true)),
        _ => None,
    }
}
