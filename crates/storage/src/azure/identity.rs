//! Microsoft Entra tokens, for a service principal or a managed identity.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;
use tokio::sync::Mutex;
use zeroize::Zeroizing;

use super::{Settings, http_client, secure_url, send};
use arrowmask_core::{Error, Result};

const METADATA_SERVICE: &str = "http://169.254.169.254/metadata/identity/oauth2/token";

#[derive(Clone)]
pub enum Identity {
    ServicePrincipal {
        url: String,
        client_id: String,
        secret: Zeroizing<String>,
    },
    Managed {
        url: String,
        header: Option<String>,
        client_id: Option<String>,
    },
    /// A token that someone else obtained.
    Token(Zeroizing<String>),
}

impl Identity {
    /// `None` if the settings name no identity. A managed one is used only when `auth` asks for it,
    /// so that a missing credential never turns into a call to the metadata service.
    pub fn from_settings(settings: &Settings) -> Result<Option<Self>> {
        let owned = |name| settings.get(name).map(str::to_owned);
        match settings.get("auth").map(|auth| auth.replace('_', "-")).as_deref() {
            Some("managed-identity") => {
                let url = owned("identity_endpoint").unwrap_or_else(|| METADATA_SERVICE.to_owned());
                return Ok(Some(Self::Managed {
                    url,
                    header: owned("identity_header"),
                    client_id: owned("client_id"),
                }));
            }
            Some("service-principal") => {}
            Some(_) => {
                return Err(Error::policy(
                    "\"auth\" is managed-identity or service-principal; other sign-ins need no name",
                ));
            }
            None if settings.get("client_secret").is_none() => return Ok(None),
            None => {}
        }
        let (Some(tenant), Some(client_id), Some(secret)) =
            (settings.get("tenant_id"), owned("client_id"), owned("client_secret"))
        else {
            return Err(Error::policy(
                "a service principal needs AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET",
            ));
        };
        let host = settings
            .get("authority_host")
            .unwrap_or("login.microsoftonline.com")
            .trim_end_matches('/');
        let scheme = if host.contains("://") { "" } else { "https://" };
        let url = secure_url(
            &format!("{scheme}{host}/{tenant}/oauth2/v2.0/token"),
            "the authority host",
        )?;
        Ok(Some(Self::ServicePrincipal {
            url: url.into(),
            client_id,
            secret: Zeroizing::new(secret),
        }))
    }

    async fn fetch(&self, resource: &str) -> Result<(Zeroizing<String>, Duration)> {
        let request = match self {
            Self::Token(token) => return Ok((token.clone(), Duration::from_secs(3600))),
            Self::ServicePrincipal { url, client_id, secret } => {
                let scope = format!("{resource}/.default");
                let form = [
                    ("grant_type", "client_credentials"),
                    ("client_id", client_id),
                    ("client_secret", secret),
                    ("scope", &scope),
                ];
                http_client(false)?.post(url).form(&form)
            }
            Self::Managed { url, header, client_id } => {
                let mut url = url::Url::parse(url)
                    .map_err(|_| Error::policy("the identity endpoint is not a valid URL"))?;
                let version = if header.is_some() { "2019-08-01" } else { "2018-02-01" };
                url.query_pairs_mut()
                    .extend_pairs([("api-version", version), ("resource", resource)])
                    .extend_pairs(client_id.iter().map(|id| ("client_id", id)));
                let request = http_client(true)?.get(url).header("Metadata", "true");
                header
                    .iter()
                    .fold(request, |request, secret| request.header("X-IDENTITY-HEADER", secret))
            }
        };
        // A machine's metadata service answers so while it starts or is updated.
        let updating: &[u16] = if matches!(self, Self::Managed { .. }) { &[404, 410] } else { &[] };
        let response = send(request, "the sign-in service", updating).await?;
        let status = response.status().as_u16();
        let reply: Value = response.json().await.unwrap_or_default();
        let Some(token) = reply["access_token"].as_str() else {
            let code = reply["error"].as_str().unwrap_or("no token");
            return Err(Error::storage(format!(
                "signing in failed ({status}, {code:.60}); check the tenant, client id and secret"
            )));
        };
        // Services differ on whether these are numbers or strings.
        let seconds =
            |name: &str| reply[name].as_u64().or_else(|| reply[name].as_str()?.parse().ok());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let lifetime =
            seconds("expires_in").or_else(|| seconds("expires_on")?.checked_sub(now)).unwrap_or(0);
        Ok((Zeroizing::new(token.to_owned()), Duration::from_secs(lifetime.min(86_400))))
    }
}

/// A token, and when to replace it.
type Held = (Zeroizing<String>, Instant);

/// Tokens for one resource, each reused for half its life.
#[derive(Clone)]
pub struct TokenSource {
    identity: Identity,
    resource: String,
    held: Arc<Mutex<Option<Held>>>,
}

impl TokenSource {
    pub fn new(identity: Identity, resource: &str) -> Self {
        Self { identity, resource: resource.to_owned(), held: Arc::default() }
    }

    pub async fn token(&self) -> Result<Zeroizing<String>> {
        let mut held = self.held.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(token.clone());
        }
        let (token, lifetime) = self.identity.fetch(&self.resource).await?;
        Ok(held.insert((token, Instant::now() + lifetime / 2)).0.clone())
    }
}

impl std::fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "TokenSource({})", self.resource)
    }
}
