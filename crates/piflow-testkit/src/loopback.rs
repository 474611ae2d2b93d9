//! Serves an app on a free loopback port.

use std::net::{SocketAddr, TcpListener};

use tokio::sync::oneshot;

/// Dropping it closes the port and cuts every connection.
pub struct Loopback {
    pub address: SocketAddr,
    _alive: oneshot::Sender<()>,
}

impl Loopback {
    pub fn serve(app: axum::Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let (alive, dropped) = oneshot::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                tokio::spawn(axum::serve(listener, app).into_future());
                dropped.await.ok();
            });
        });
        Self { address, _alive: alive }
    }
}
