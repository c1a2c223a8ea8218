//! Connections: how many, for how long, and how they end.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use arrowmask_core::{Error, Result};

/// Cloud Run sends an instance at most 1,000 requests at once. More wait to be accepted.
const MAX_CONNECTIONS: u32 = 1000;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection is closed after this long, so that a client that stops reading cannot keep one.
const LIFETIME: Duration = Duration::from_secs(300);
const LAST_REQUEST: Duration = Duration::from_secs(60);
/// Cloud Run kills a container ten seconds after SIGTERM.
const SHUTDOWN: Duration = Duration::from_secs(9);

pub async fn serve(
    router: Router,
    address: SocketAddr,
    ready: impl FnOnce(SocketAddr),
) -> Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| Error::storage(format!("cannot listen on {address}: {error}")))?;
    let mut stop = pin!(stop_signal()?);
    ready(listener.local_addr()?);
    let (connections, stopping) =
        (Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)), watch::Sender::new(()));
    loop {
        let accepted =
            async { (connections.clone().acquire_owned().await, listener.accept().await) };
        tokio::select! {
            () = &mut stop => break,
            (permit, accepted) = accepted => match accepted {
                Ok((stream, _)) => {
                    let conversation = converse(stream, router.clone(), stopping.subscribe());
                    tokio::spawn(async move {
                        conversation.await;
                        drop(permit);
                    });
                }
                // Most likely out of file descriptors, until some connection ends.
                Err(_) => sleep(Duration::from_millis(50)).await,
            },
        }
    }
    drop(listener);
    stopping.send_replace(());
    let _ = timeout(SHUTDOWN, connections.acquire_many(MAX_CONNECTIONS)).await;
    Ok(())
}

async fn converse(stream: TcpStream, router: Router, mut stopping: watch::Receiver<()>) {
    let _ = stream.set_nodelay(true);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    tokio::select! {
        _ = &mut connection => return,
        _ = stopping.changed() => {}
        () = sleep(LIFETIME) => {}
    }
    connection.as_mut().graceful_shutdown();
    let _ = timeout(LAST_REQUEST, connection).await;
}

/// The handlers are in place when this returns.
#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { tokio::signal::ctrl_c().await.unwrap_or_default() })
}
