//! Accepting connections. They take descriptors from the runs, and need no token, so they are
//! bounded in number and in how long they may say nothing.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};

/// More wait in the kernel's queue.
const MOST_CONNECTIONS: u32 = 2_048;
/// From the start of a connection, or its last answer, to the end of a request's headers.
const HEAD_PATIENCE: Duration = Duration::from_secs(30);

/// Accepts until `closed`, and returns when the answers under way have been sent.
pub async fn serve(mut listener: TcpListener, app: Router, closed: impl Future<Output = ()>) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS as usize));
    let (closing, _) = watch::channel(());
    let accept = async {
        while let Ok(place) = room.clone().acquire_owned().await {
            let (stream, _) = Listener::accept(&mut listener).await;
            let _ = stream.set_nodelay(true);
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_PATIENCE)
                .serve_connection(TokioIo::new(stream), TowerToHyperService::new(app.clone()));
            let mut closing = closing.subscribe();
            tokio::spawn(async move {
                let (_place, mut connection) = (place, pin!(connection));
                tokio::select! {
                    _ = &mut connection => return,
                    _ = closing.changed() => connection.as_mut().graceful_shutdown(),
                }
                let _ = connection.await;
            });
        }
    };
    tokio::select! {
        () = accept => {}
        () = closed => {}
    }
    drop((listener, closing));
    let _ = room.acquire_many(MOST_CONNECTIONS).await;
}
