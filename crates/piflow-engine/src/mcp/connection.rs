//! One session with a server, from the handshake to its end.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientCapabilities, ClientConfig, Implementation,
    PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, RunningService, serve_client_with_lifecycle};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use rmcp::{Peer, RoleClient};

use super::endpoint::Endpoint;
use super::failure::{Failure, Kind};
use super::process::Process;
use super::{Definition, Tool, answer};
use crate::secrets::Secrets;
use crate::tools::Host;
use crate::tools::call::{Limit, MAX_RESULT_BYTES, Outcome};
use crate::{http, runtime};

const MAX_TOOLS: usize = 10_000;
const MAX_PAGES: usize = 1_000;
/// How long a session may take to say goodbye.
const CLOSE_LIMIT: Duration = Duration::from_secs(1);
/// The pause before asking again for an answer that the server has put off.
const CONTINUE_AFTER: Duration = Duration::from_millis(100);

type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    pub tools: Arc<[Tool]>,
    session: Session,
    remote: Remote,
    spent: AtomicBool,
}

/// Dropping it closes a process's stdin, or ends an HTTP session.
struct Session {
    peer: Peer<RoleClient>,
    service: Option<Service>,
}

struct Remote {
    label: String,
    process: Option<Process>,
}

impl Connection {
    /// The handshake of the 2025 versions goes first: servers of that time may ignore an unknown
    /// first message or die of it, while a current server that lacks the handshake says so at once.
    pub async fn open(
        definition: &Definition,
        host: &Host,
        credentials: &Secrets,
        limit: Limit<'_>,
    ) -> Result<Self, String> {
        let limit = limit.at_most(definition.startup);
        let attempt = |mode| Self::open_with(mode, definition, host, credentials, limit);
        match attempt(ClientLifecycleMode::Initialize).await {
            Ok(connection) => Ok(connection),
            Err((reason, Kind::NotSent | Kind::Lost | Kind::Unanswered)) => Err(reason),
            Err((first, Kind::Answered | Kind::Refused)) => {
                let preferred_versions = vec![ProtocolVersion::LATEST];
                let second = attempt(ClientLifecycleMode::Discover { preferred_versions }).await;
                second.map_err(|_| first)
            }
        }
    }

    async fn open_with(
        mode: ClientLifecycleMode,
        definition: &Definition,
        host: &Host,
        credentials: &Secrets,
        limit: Limit<'_>,
    ) -> Result<Self, (String, Kind)> {
        let Definition { name, place, startup, .. } = definition;
        let label = format!("MCP server `{name}`");
        let unusable = |cause| (format!("{place}: {label}: {cause}"), Kind::NotSent);
        let endpoint = Endpoint::new(definition, host, credentials).map_err(unusable)?;
        let (remote, started) = match endpoint {
            Endpoint::Stdio { launch, confinement } => {
                let started = Process::start(name, *launch, confinement, host);
                let (process, stdout, stdin) = started.map_err(unusable)?;
                let transport =
                    AsyncRwTransport::new(stdout, stdin).with_max_line_length(MAX_RESULT_BYTES);
                (Remote { label, process: Some(process) }, limit.run(start(transport, mode)).await)
            }
            Endpoint::Http { url, headers } => {
                let transport = http_transport(&url, &headers).map_err(unusable)?;
                let label = format!("{label} at {}", http::origin(&url));
                (Remote { label, process: None }, limit.run(start(transport, mode)).await)
            }
        };
        let failure = match started {
            Ok(Ok((session, tools))) => {
                return Ok(Self { tools, session, remote, spent: AtomicBool::new(false) });
            }
            Ok(Err(failure)) => failure,
            Err(interrupted) => {
                let allowance = format!("its startupTimeoutMs is {}", startup.as_millis());
                Failure::new(
                    Kind::Unanswered,
                    format!("was not ready when {interrupted} ({allowance})"),
                )
            }
        };
        Err((remote.explain(&failure), failure.kind))
    }

    pub fn is_usable(&self) -> bool {
        !self.spent.load(Ordering::Relaxed) && !self.session.peer.is_transport_closed()
    }

    pub async fn call(&self, mut request: CallToolRequestParams, limit: Limit<'_>) -> Outcome {
        let mut begun = false;
        let exchange = async {
            loop {
                let state = match self.session.peer.call_tool_once(request.clone()).await? {
                    CallToolResponse::Complete(result) => return Ok(answer::outcome(result)),
                    CallToolResponse::InputRequired(more)
                        if more.input_requests.as_ref().is_none_or(|asked| asked.is_empty()) =>
                    {
                        more.request_state
                    }
                    CallToolResponse::InputRequired(_) => {
                        let words =
                            "asks for input from a person or a model, and none can be given";
                        return Err(Failure::new(Kind::Answered, words));
                    }
                    _ => None,
                };
                // With the state that the server handed out, this goes on with the same call.
                let put_off = || Failure::new(Kind::Unanswered, "put its answer off");
                request.request_state = Some(state.ok_or_else(put_off)?);
                begun = true;
                tokio::time::sleep(CONTINUE_AFTER).await;
            }
        };
        let failure = match limit.run(exchange).await {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(failure)) => failure,
            Err(interrupted) => interrupted.into(),
        };
        if self.is_spent_by(&failure) {
            self.spent.store(true, Ordering::Relaxed);
        }
        let reason = self.remote.explain(&failure);
        match failure.kind {
            Kind::Answered => Outcome::Failed(reason),
            Kind::Refused | Kind::NotSent if !begun => Outcome::NotExecuted(reason),
            Kind::Refused | Kind::NotSent | Kind::Lost | Kind::Unanswered => {
                Outcome::Unknown(reason)
            }
        }
    }

    /// Whether the next call should get a new connection.
    fn is_spent_by(&self, failure: &Failure) -> bool {
        match failure.kind {
            Kind::NotSent | Kind::Lost => true,
            // After a restart many HTTP servers answer an old session with an error, not with 404.
            Kind::Answered | Kind::Refused => {
                let words = failure.words.to_lowercase();
                self.remote.process.is_none()
                    && (words.contains("session") || words.contains("http 400"))
            }
            Kind::Unanswered => false,
        }
    }
}

impl Remote {
    fn explain(&self, Failure { kind, words }: &Failure) -> String {
        let details = self.process.as_ref().map(|process| match kind {
            Kind::NotSent | Kind::Lost => process.last_words(),
            Kind::Unanswered => process.recent_words(),
            Kind::Answered | Kind::Refused => String::new(),
        });
        format!("{} {words}{}", self.label, details.unwrap_or_default())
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

async fn start(
    transport: impl Transport<RoleClient> + 'static,
    mode: ClientLifecycleMode,
) -> Result<(Session, Arc<[Tool]>), Failure> {
    let identity = Implementation::new("piflow", env!("CARGO_PKG_VERSION"));
    let config = ClientConfig::new(ClientCapabilities::default(), identity)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let service = serve_client_with_lifecycle(config, transport, mode).await?;
    let session = Session { peer: service.peer().clone(), service: Some(service) };
    // No other handshake would mend a bad list, so its failure must not read as a refusal.
    let tools = list_tools(&session.peer).await.map_err(|failure| match failure.kind {
        Kind::NotSent | Kind::Lost | Kind::Unanswered => failure,
        Kind::Answered | Kind::Refused => {
            Failure::new(Kind::Unanswered, format!("lists no tools: it {}", failure.words))
        }
    })?;
    Ok((session, tools.into()))
}

async fn list_tools(peer: &Peer<RoleClient>) -> Result<Vec<Tool>, Failure> {
    let (mut tools, mut seen, mut cursor) = (Vec::new(), HashSet::new(), None);
    loop {
        let request = PaginatedRequestParams::default().with_cursor(cursor);
        let page = peer.list_tools(Some(request)).await?;
        tools.extend(page.tools.into_iter().map(Tool::from));
        let Some(next) = page.next_cursor.filter(|next| !next.is_empty()) else { return Ok(tools) };
        let endless = |words: String| Err(Failure::new(Kind::Unanswered, words));
        if !seen.insert(next.clone()) {
            return endless("repeats a cursor, so its tool list never ends".into());
        }
        if tools.len() > MAX_TOOLS || seen.len() >= MAX_PAGES {
            return endless(format!("lists more than {MAX_TOOLS} tools or {MAX_PAGES} pages"));
        }
        cursor = Some(next);
    }
}

/// The transport resends a request only when the server has answered it with 404 for an expired
/// session, which means that it did not run.
fn http_transport(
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
