//! What Key Vault and Blob Storage share: settings, sign-in and a way to wait for HTTP.

mod identity;
mod settings;
mod vault;

use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Duration;

use crate::pipeline::lock;
use tokio::runtime::{Builder, Handle, Runtime};
use url::Url;

pub use identity::{Identity, TokenSource};
pub use settings::Settings;
pub use vault::{KeyVaults, Vault};

use arrowmask_core::{Error, Result};

/// The runtime for network calls. A forked child inherits one but none of its threads, so it gets its own.
pub fn runtime() -> Result<Handle> {
    static RUNTIMES: Mutex<Vec<(u32, Runtime)>> = Mutex::new(Vec::new());
    let mut runtimes = lock(&RUNTIMES);
    let process = std::process::id();
    if let Some((_, runtime)) = runtimes.iter().find(|(owner, _)| *owner == process) {
        return Ok(runtime.handle().clone());
    }
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let handle = runtime.handle().clone();
    runtimes.push((process, runtime));
    Ok(handle)
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Parses the address of a service that is sent secrets, and so must be encrypted or on this machine.
pub fn secure_url(text: &str, what: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|_| Error::policy(format!("{what} is not a valid URL")))?;
    if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
        return Err(Error::policy(format!("{what} must start with https://")));
    }
    Ok(url)
}

/// A client that follows no redirect, since a token must go only where it was meant to.
pub fn http_client(direct: bool) -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let builder = builder.connect_timeout(Duration::from_secs(10)).timeout(Duration::from_secs(60));
    let builder = if direct { builder.no_proxy() } else { builder };
    builder
        .build()
        .map_err(|error| Error::storage(format!("cannot set up HTTPS: {}", root_cause(&error))))
}

/// Sends a request, waiting longer each time that the service is busy. `also_busy` are its own
/// statuses for that.
pub async fn send(
    request: reqwest::RequestBuilder,
    service: &str,
    also_busy: &[u16],
) -> Result<reqwest::Response> {
    const ATTEMPTS: u32 = 7;
    let is_busy =
        |status| matches!(status, 408 | 429 | 500 | 502..=504) || also_busy.contains(&status);
    let mut attempt = 0;
    loop {
        attempt += 1;
        let again =
            request.try_clone().ok_or_else(|| Error::storage("a request cannot be repeated"))?;
        let mut wait = Duration::from_millis(125 << attempt);
        match again.send().await {
            Ok(response) if attempt < ATTEMPTS && is_busy(response.status().as_u16()) => {
                let asked = response
                    .headers()
                    .get("retry-after")
                    .and_then(|value| value.to_str().ok()?.parse().ok());
                wait = wait.max(Duration::from_secs(asked.unwrap_or(0).min(60)));
            }
            Ok(response) => return Ok(response),
            Err(_) if attempt < 3 => {}
            Err(error) => {
                return Err(Error::storage(format!(
                    "cannot reach {service}: {}",
                    root_cause(&error)
                )));
            }
        }
        tokio::time::sleep(wait).await;
    }
}

/// The innermost cause, less any URL: one may hold a signature.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(inner) => root_cause(inner),
        None => error
            .to_string()
            .split_whitespace()
            .filter(|word| !word.contains("://"))
            .collect::<Vec<_>>()
            .join(" "),
    }
}
