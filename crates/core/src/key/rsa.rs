//! A local RSA key. Its public half is enough to wrap.

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der, PublicKeyX509Der};
use aws_lc_rs::rsa::{
    KeyPair, OAEP_SHA1_MGF1SHA1, OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey,
    OaepPublicEncryptingKey, PrivateDecryptingKey, PublicEncryptingKey,
};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::Key;
use super::master::Wrapped;
use crate::{Error, Result};

pub const ALGORITHM: &str = "RSA-OAEP-256";

#[derive(Clone)]
pub struct RsaKey {
    public: PublicEncryptingKey,
    private: Option<PrivateDecryptingKey>,
}

impl RsaKey {
    pub fn from_pem(pem: &[u8]) -> Result<Self> {
        let private = match PrivateKeyDer::from_pem_slice(pem) {
            Ok(PrivateKeyDer::Pkcs1(der)) => {
                let pkcs8 = KeyPair::from_der(der.secret_pkcs1_der())
                    .ok()
                    .and_then(|pair| AsDer::<Pkcs8V1Der>::as_der(&pair).ok());
                pkcs8.and_then(|der| PrivateDecryptingKey::from_pkcs8(der.as_ref()).ok())
            }
            other => {
                other.ok().and_then(|der| PrivateDecryptingKey::from_pkcs8(der.secret_der()).ok())
            }
        };
        let public_alone = || {
            PublicEncryptingKey::from_der(&SubjectPublicKeyInfoDer::from_pem_slice(pem).ok()?).ok()
        };
        let public = private.as_ref().map(PrivateDecryptingKey::public_key).or_else(public_alone);
        Ok(Self {
            public: public.ok_or_else(|| {
                Error::key(
                    "it is not an RSA key of 2,048 bits or more, in PEM and with no passphrase",
                )
            })?,
            private,
        })
    }

    pub fn id(&self) -> String {
        let der = AsDer::<PublicKeyX509Der>::as_der(&self.public)
            .map(|der| der.as_ref().to_vec())
            .unwrap_or_default();
        format!("rsa-{}", hex::encode(&Sha256::digest(der)[..8]))
    }

    pub fn wrap(&self, key: &[u8]) -> Result<Vec<u8>> {
        let mut wrapped = vec![0; self.public.key_size_bytes()];
        let encrypted = OaepPublicEncryptingKey::new(self.public.clone()).and_then(|public| {
            public.encrypt(&OAEP_SHA256_MGF1SHA256, key, &mut wrapped, None).map(drop)
        });
        encrypted.map(|()| wrapped).map_err(|_| Error::key("the RSA key cannot wrap a key"))
    }

    pub fn unwrap(&self, wrapped: &Wrapped) -> Result<Option<Key>> {
        let Some(private) = self.private.clone() else {
            let is_ours = wrapped.key_id == self.id();
            return if is_ours {
                Err(Error::key(
                    "that is the public half of the RSA key; decrypting needs the private one",
                ))
            } else {
                Ok(None)
            };
        };
        let padding = if wrapped.algorithm.as_deref() == Some("RSA-OAEP") {
            &OAEP_SHA1_MGF1SHA1
        } else {
            &OAEP_SHA256_MGF1SHA256
        };
        let mut key = Zeroizing::new(vec![0; private.key_size_bytes()]);
        Ok(OaepPrivateDecryptingKey::new(private)
            .and_then(|private| {
                private.decrypt(padding, &wrapped.bytes, &mut key, None).map(|key| Key::secret(key))
            })
            .ok())
    }
}
