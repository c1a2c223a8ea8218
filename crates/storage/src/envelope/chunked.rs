//! Our envelope: a header with the wrapped key, then Cobblestone-256 (c2sp.org/chunked-encryption).

use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64_simd::STANDARD as BASE64;
use hkdf::Hkdf;
use serde::{Deserialize, Serialize};
use sha2::Sha512;
use zeroize::Zeroizing;

use super::regions::{Nonces, Regions, damaged};
use super::{Keys, Named};
use crate::store::Input;
use arrowmask_cipher::{fill_random, gcm_key};
use arrowmask_core::key::{Key, Wrapped};
use arrowmask_core::{Error, Result};

/// The high bit and the line break show if something has treated the file as text.
pub const MAGIC: &[u8] = b"\x89arrowmask\n";
const VERSION: u8 = 1;
const SALT: usize = 24;
const COMMITMENT: usize = 32;

#[derive(Serialize, Deserialize)]
struct Header {
    key_id: String,
    algorithm: String,
    wrapped_key: String,
}

/// Gives all that precedes the first chunk, and the way to seal them.
pub fn create(master: &Named) -> Result<(Vec<u8>, Regions)> {
    let key = Key::generate()?;
    let Wrapped { key_id, algorithm, bytes } = master.wrap(key.expose_secret())?;
    let header = Header {
        key_id,
        algorithm: algorithm.unwrap_or_default(),
        wrapped_key: BASE64.encode_to_string(bytes),
    };
    let json = serde_json::to_vec(&header).map_err(std::io::Error::from)?;
    let length =
        u16::try_from(json.len()).map_err(|_| Error::policy("the key's name is too long"))?;
    let header = [MAGIC, &[VERSION], &length.to_be_bytes(), &json].concat();
    let mut salt = [0; SALT];
    fill_random(&mut salt)?;
    let (regions, commitment) = derive(&key, &salt, &header)?;
    Ok(([&header[..], &salt, &commitment].concat(), regions))
}

pub fn open(input: Input, keys: &Keys) -> Result<Input> {
    let fixed = MAGIC.len() as u64 + 3;
    let [version, high, low] = input.read(fixed - 3..fixed)?[..] else { return Err(damaged()) };
    if version != VERSION {
        return Err(Error::data("the file is damaged, or a newer arrowmask wrote it"));
    }
    let length = fixed as usize + usize::from(u16::from_be_bytes([high, low]));
    let start = input.read(0..(length + SALT + COMMITMENT) as u64)?;
    let header: Header =
        serde_json::from_slice(&start[fixed as usize..length]).map_err(|_| damaged())?;
    let bytes = BASE64.decode_to_vec(&header.wrapped_key).map_err(|_| damaged())?;
    let key =
        keys.unwrap(&Wrapped { key_id: header.key_id, algorithm: Some(header.algorithm), bytes })?;
    let (regions, commitment) = derive(&key, &start[length..length + SALT], &start[..length])?;
    verify_slices_are_equal(&commitment, &start[length + SALT..]).map_err(|_| damaged())?;
    regions.open(input, start.len() as u64)
}

/// The header is the context, so that no byte of it can change unnoticed.
fn derive(key: &Key, salt: &[u8], header: &[u8]) -> Result<(Regions, Vec<u8>)> {
    // HMAC fills a short key with zeros, and the library wants one as long as the hash.
    let mut padded = Zeroizing::new([0; 64]);
    padded[..32].copy_from_slice(
        key.expose_secret()
            .get(..32)
            .filter(|_| key.expose_secret().len() == 32)
            .ok_or_else(damaged)?,
    );
    let mut output = Zeroizing::new([0; 32 + 12 + COMMITMENT]);
    let info = [b"c2sp.org/chunked-encryption@v1+AEAD_AES_256_GCM\0", salt, header];
    Hkdf::<Sha512>::from_prk(&*padded)
        .ok()
        .and_then(|hkdf| hkdf.expand_multi_info(&info, &mut *output).ok())
        .ok_or_else(damaged)?;
    let nonces = Nonces::Derived(std::array::from_fn(|at| output[32 + at]));
    Ok((
        Regions { key: gcm_key(&output[..32])?, nonces, length: 16 << 10, promised: None },
        output[44..].to_vec(),
    ))
}
