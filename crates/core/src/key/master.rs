//! Keys that protect other keys.

use std::sync::Arc;

use aws_lc_rs::key_wrap::{AES_128, AES_256, AesKek, KeyWrap};
use zeroize::Zeroizing;

use super::Key;
use super::rsa::RsaKey;
use crate::{Error, Result};

#[derive(Clone)]
pub enum MasterKey {
    Local(Key),
    Rsa(RsaKey),
    Vault(Arc<dyn VaultItem>),
}

/// A secret or a key that a vault holds.
pub trait VaultItem: Send + Sync {
    /// The vault's address.
    fn origin(&self) -> &str;

    fn id(&self) -> String;

    /// A reference to `key_id`, with the options of this item's reference.
    fn with_options(&self, key_id: &str) -> String;

    /// The version in `key_id`, if that names this key.
    fn version_in(&self, key_id: &str) -> Option<String>;

    fn secret(&self) -> Result<Zeroizing<String>>;

    fn wrap(&self, key: &[u8]) -> Result<Wrapped>;

    /// `None` if the key was not wrapped with this one.
    fn unwrap(&self, wrapped: &Wrapped) -> Result<Option<Key>>;
}

/// A key under a master key. Read from a file, none of this is to be trusted.
pub struct Wrapped {
    pub key_id: String,
    /// As Key Vault names it. With none, the master key's own is meant.
    pub algorithm: Option<String>,
    pub bytes: Vec<u8>,
}

impl MasterKey {
    /// A name for the key that says nothing of it.
    pub fn id(&self) -> String {
        match self {
            Self::Local(key) => key.fingerprint(),
            Self::Rsa(key) => key.id(),
            Self::Vault(key) => key.id(),
        }
    }

    pub fn wrap(&self, key: &[u8]) -> Result<Wrapped> {
        let (algorithm, bytes) = match self {
            Self::Vault(master) => return master.wrap(key),
            Self::Rsa(master) => (super::rsa::ALGORITHM.to_owned(), master.wrap(key)?),
            Self::Local(master) => {
                let unfit = || Error::key("a key that wraps others has 16 or 32 bytes");
                let mut bytes = vec![0; key.len() + 8];
                aes_kek(master).ok_or_else(unfit)?.wrap(key, &mut bytes).map_err(|_| unfit())?;
                (format!("A{}KW", 8 * master.expose_secret().len()), bytes)
            }
        };
        Ok(Wrapped { key_id: self.id(), algorithm: Some(algorithm), bytes })
    }

    /// `None` if the key was not wrapped with this one.
    pub fn unwrap(&self, wrapped: &Wrapped) -> Result<Option<Key>> {
        match self {
            Self::Vault(master) => master.unwrap(wrapped),
            Self::Rsa(master) => master.unwrap(wrapped),
            Self::Local(master) => {
                let mut key = Zeroizing::new(vec![0; wrapped.bytes.len()]);
                let kek = aes_kek(master).filter(|_| wrapped.bytes.len() >= 24);
                Ok(kek
                    .and_then(|kek| kek.unwrap(&wrapped.bytes, &mut key).ok())
                    .map(|key| Key::secret(key)))
            }
        }
    }

    /// The reference to the very version that made `wrapped`, where keys have versions.
    pub(super) fn pinned_reference(&self, wrapped: &Wrapped) -> Option<String> {
        let Self::Vault(master) = self else { return None };
        Some(master.with_options(&wrapped.key_id))
    }
}

fn aes_kek(key: &Key) -> Option<AesKek> {
    let key = key.expose_secret();
    AesKek::new(if key.len() == 16 { &AES_128 } else { &AES_256 }, key).ok()
}
