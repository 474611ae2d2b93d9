//! Takes OTLP/HTTP requests at any path and keeps them undecoded.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};

use crate::loopback::Loopback;

/// Stops when dropped.
pub struct Collector {
    server: Loopback,
    received: Arc<Mutex<Vec<Export>>>,
}

#[derive(Clone, Debug)]
pub struct Export {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Collector {
    /// Gives these statuses and bodies in turn, and then accepts everything.
    pub fn start(answers: &[(u16, &'static [u8])]) -> Self {
        let answers = Arc::new(Mutex::new(VecDeque::from_iter(answers.iter().copied())));
        let received = Arc::<Mutex<Vec<Export>>>::default();
        let kept = received.clone();
        let take = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            kept.lock().unwrap().push(Export {
                path: uri.path().into(),
                headers,
                body: body.into(),
            });
            let (status, body) = answers.lock().unwrap().pop_front().unwrap_or((200, b""));
            (StatusCode::from_u16(status).unwrap(), body)
        };
        Self { server: Loopback::serve(axum::Router::new().fallback(take)), received }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub fn received(&self) -> Vec<Export> {
        self.received.lock().unwrap().clone()
    }
}

impl Export {
    /// Protobuf holds strings as they are.
    pub fn mentions(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.body).contains(text)
    }
}
