//! Who may call: only with BigQuery as the sole caller can the user that it names be believed.

use std::time::{Duration, Instant, SystemTime};

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use axum::http::{HeaderMap, header};
use base64_simd::URL_SAFE_NO_PAD as BASE64;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::Refusal;
use arrowmask_core::Result;
use arrowmask_storage::azure::{http_client, is_loopback, secure_url};

const GOOGLE_KEYS: &str = "https://www.googleapis.com/oauth2/v3/certs";
const KEYS_LAST: Duration = Duration::from_secs(3600);
/// Tokens with made-up key ids cause at most one fetch in this time.
const KEYS_RETRY: Duration = Duration::from_secs(5);
const CLOCK_SKEW: u64 = 30;

pub enum Callers {
    /// Any program on this machine. It may mask, and never unmask.
    Local,
    /// Cloud Run has checked, and lets only the connection's service account through.
    CloudRunIam,
    IdTokens(Box<IdTokens>),
}

impl Callers {
    /// Whether something other than the loopback address keeps strangers out.
    pub(super) fn vouch_for_users(&self) -> bool {
        !matches!(self, Self::Local)
    }

    pub(super) async fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Self::IdTokens(tokens) = self else { return Ok(()) };
        let header = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| refused("is missing"))?
            .1;
        tokens.verify(token.trim()).await
    }
}

fn refused(cause: &str) -> Refusal {
    Refusal::new(401, format!("the Google ID token {cause}"))
}

/// Verifies Google's ID tokens.
pub struct IdTokens {
    audience: String,
    accounts: Vec<String>,
    keys_url: Url,
    keys: Mutex<KeySet>,
}

#[derive(Default)]
struct KeySet {
    keys: Vec<Value>,
    fetched: Option<Instant>,
    tried: Option<Instant>,
}

impl IdTokens {
    /// `accounts` are the service accounts that may call. `keys_url` stands in for Google's key set.
    pub fn new(audience: String, accounts: Vec<String>, keys_url: Option<&str>) -> Result<Self> {
        Ok(Self {
            audience,
            accounts,
            keys_url: secure_url(keys_url.unwrap_or(GOOGLE_KEYS), "the key set's address")?,
            keys: Mutex::default(),
        })
    }

    async fn verify(&self, token: &str) -> Result<(), Refusal> {
        let decoded =
            |part: &str| serde_json::from_slice::<Value>(&BASE64.decode_to_vec(part).ok()?).ok();
        let parts = token.rsplit_once('.').and_then(|(signed, signature)| {
            let (header, claims) = signed.split_once('.')?;
            Some((
                signed,
                decoded(header)?,
                decoded(claims)?,
                BASE64.decode_to_vec(signature).ok()?,
            ))
        });
        let (signed, header, claims, signature) = parts
            .filter(|(_, header, ..)| header["alg"] == "RS256")
            .ok_or_else(|| refused("is malformed"))?;
        let key = self.key(&header["kid"]).await?;
        key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature)
            .map_err(|_| refused("has a bad signature"))?;

        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let has_begun =
            |claim: &str| claims[claim].as_u64().is_none_or(|start| start <= now + CLOCK_SKEW);
        let account = claims["email"]
            .as_str()
            .filter(|_| claims["email_verified"] == true)
            .unwrap_or_default();
        if !matches!(
            claims["iss"].as_str(),
            Some("https://accounts.google.com" | "accounts.google.com")
        ) {
            Err(refused("has another issuer"))
        } else if claims["aud"].as_str().map(|audience| audience.trim_end_matches('/'))
            != Some(self.audience.trim_end_matches('/'))
        {
            Err(refused("is for another audience"))
        } else if claims["exp"].as_u64().is_none_or(|end| end <= now)
            || !has_begun("iat")
            || !has_begun("nbf")
        {
            Err(refused("has expired, or is not valid yet"))
        } else if account.is_empty()
            || !self.accounts.iter().any(|allowed| allowed.eq_ignore_ascii_case(account))
        {
            Err(Refusal::new(403, "that service account may not call this function"))
        } else {
            Ok(())
        }
    }

    async fn key(&self, id: &Value) -> Result<RsaPublicKeyComponents<Vec<u8>>, Refusal> {
        let mut set = self.keys.lock().await;
        let find = |set: &KeySet| {
            let key = set.keys.iter().find(|key| key["kid"] == *id)?;
            let number =
                |name: &str| BASE64.decode_to_vec(key[name].as_str()?.trim_end_matches('=')).ok();
            Some(RsaPublicKeyComponents { n: number("n")?, e: number("e")? })
        };
        let within =
            |moment: Option<Instant>, span| moment.is_some_and(|moment| moment.elapsed() < span);
        if !(within(set.fetched, KEYS_LAST) && find(&set).is_some()
            || within(set.tried, KEYS_RETRY))
        {
            set.tried = Some(Instant::now());
            if let Some(keys) = self.fetch_keys().await {
                (set.keys, set.fetched) = (keys, Some(Instant::now()));
            }
        }
        if !within(set.fetched, KEYS_LAST) {
            return Err(Refusal::new(503, "Google's signing keys cannot be fetched"));
        }
        find(&set).ok_or_else(|| refused("is signed with an unknown key"))
    }

    async fn fetch_keys(&self) -> Option<Vec<Value>> {
        let request = http_client(is_loopback(&self.keys_url))
            .ok()?
            .get(self.keys_url.clone())
            .timeout(Duration::from_secs(5));
        let reply: Value = request.send().await.ok()?.error_for_status().ok()?.json().await.ok()?;
        reply["keys"].as_array().cloned()
    }
}
