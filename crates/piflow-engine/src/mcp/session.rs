//! The protocol library's side of a connection: the handshake, notifications and the goodbye.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{
    ClientLifecycleMode, NotificationContext, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use rmcp::{ClientHandler, Peer, RoleClient};

use super::failure::Failure;
use crate::tools::call::MAX_RESULT_BYTES;
use crate::{http, runtime};

/// How long a session may take to say goodbye.
const CLOSE_LIMIT: Duration = Duration::from_secs(1);

/// Dropping it closes a process's stdin, or ends an HTTP session.
pub(super) struct Session {
    pub peer: Peer<RoleClient>,
    service: Option<RunningService<RoleClient, Listener>>,
}

#[derive(Default)]
struct Listener {
    tools_changed: AtomicBool,
}

impl Session {
    pub async fn open(
        transport: impl Transport<RoleClient> + 'static,
        mode: ClientLifecycleMode,
    ) -> Result<Self, Failure> {
        let service = serve_client_with_lifecycle(Listener::default(), transport, mode).await?;
        Ok(Self { peer: service.peer().clone(), service: Some(service) })
    }

    /// Whether the server has announced other tools since this was last asked.
    pub fn take_tools_changed(&self) -> bool {
        let listener = self.service.as_ref().map(RunningService::service);
        listener.is_some_and(|it| it.tools_changed.swap(false, Ordering::Relaxed))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some(service) = self.service.take() else { return };
        // Not `block_on`: a session may be dropped inside a future.
        let (closed, wait) = mpsc::channel();
        runtime::handle().spawn(async move { closed.send(service.cancel().await.is_ok()) });
        let _ = wait.recv_timeout(CLOSE_LIMIT);
    }
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let identity = Implementation::new("piflow", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }
}

/// The transport resends a request only when the server has answered it with 404 for an expired
/// session, which means that it did not run.
pub(super) fn http_transport(
    url: &Url,
    headers: &HeaderMap,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone()));
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.collect())
        .max_sse_event_size(MAX_RESULT_BYTES)
        .max_json_response_size(MAX_RESULT_BYTES)
        // The scheduler limits concurrency, and a queued call would time out as "maybe sent".
        .max_concurrent_requests(usize::MAX);
    // By default a broken stream is resumed for ever, and a dead server would never be reported.
    let mut resume = ExponentialBackoff::default();
    resume.max_times = Some(3);
    resume.base_duration = Duration::from_millis(200);
    config.retry_config = Arc::new(resume);
    Ok(StreamableHttpClientTransport::with_client(http::client(url)?, config))
}
