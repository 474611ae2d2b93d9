//! A started or reached server, and what a failure says about a call and about the connection.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ProtocolVersion};
use rmcp::service::ClientLifecycleMode;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;

use super::endpoint::Endpoint;
use super::failure::{Failure, Kind};
use super::listing::Listing;
use super::process::Process;
use super::session::{Session, http_transport};
use super::{Definition, answer};
use crate::http;
use crate::secrets::Secrets;
use crate::sync::lock;
use crate::tools::Host;
use crate::tools::call::{Limit, MAX_RESULT_BYTES, Outcome};

/// The pause before asking again for an answer that the server has put off.
const CONTINUE_AFTER: Duration = Duration::from_millis(100);
/// What answers at an address can be replaced without a word.
const REMOTE_LISTING_LIFE: Duration = Duration::from_secs(60);

pub(super) struct Connection {
    listing: Mutex<Arc<Listing>>,
    session: Session,
    remote: Remote,
    spent: AtomicBool,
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
            Err((first, Kind::Answered | Kind::Faulted | Kind::Refused)) => {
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
            Ok(Ok((session, listing))) => {
                let listing = Mutex::new(listing.into());
                return Ok(Self { listing, session, remote, spent: AtomicBool::new(false) });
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

    pub fn listing(&self) -> Arc<Listing> {
        lock(&self.listing).clone()
    }

    /// Reads the list again if it may have changed. If that fails, the old one stands.
    pub async fn refresh_listing(&self, limit: Limit<'_>) {
        let is_old = self.is_remote() && self.listing().read_at.elapsed() > REMOTE_LISTING_LIFE;
        if !self.session.take_tools_changed() && !is_old {
            return;
        }
        match limit.run(Listing::read(&self.session.peer)).await {
            Ok(Ok(listing)) => *lock(&self.listing) = listing.into(),
            Ok(Err(failure)) => self.note(&failure),
            Err(_) => {}
        }
    }

    pub async fn call(&self, mut request: CallToolRequestParams, limit: Limit<'_>) -> Outcome {
        let listing = self.listing();
        let schema = match listing.output_schema(&request.name) {
            Ok(schema) => schema,
            Err(why) => {
                let (server, tool) = (&self.remote.label, &request.name);
                let words = format!("{server} gives `{tool}` an unusable outputSchema: {why}");
                return Outcome::NotExecuted(words);
            }
        };
        let mut begun = false;
        let exchange = async {
            loop {
                let state = match self.session.peer.call_tool_once(request.clone()).await? {
                    CallToolResponse::Complete(result) => {
                        return answer::outcome(result, schema, limit.deadline);
                    }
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
        self.note(&failure);
        let reason = self.remote.explain(&failure);
        match failure.kind {
            Kind::Answered => Outcome::Failed(reason),
            // Over HTTP this is also the body of a 5xx, whose status the library keeps to itself.
            Kind::Faulted if !self.is_remote() => Outcome::Failed(reason),
            Kind::Refused | Kind::NotSent if !begun => Outcome::NotExecuted(reason),
            Kind::Faulted | Kind::Refused | Kind::NotSent | Kind::Lost | Kind::Unanswered => {
                Outcome::Unknown(reason)
            }
        }
    }

    fn is_remote(&self) -> bool {
        self.remote.process.is_none()
    }

    /// After some failures the next call should get a new connection.
    fn note(&self, failure: &Failure) {
        let is_spent = match failure.kind {
            Kind::NotSent | Kind::Lost => true,
            // After a restart many HTTP servers answer an old session with an error, not with 404.
            Kind::Answered | Kind::Faulted | Kind::Refused => {
                let words = failure.words.to_lowercase();
                self.is_remote() && (words.contains("session") || words.contains("http 400"))
            }
            Kind::Unanswered => false,
        };
        self.spent.fetch_or(is_spent, Ordering::Relaxed);
    }
}

impl Remote {
    fn explain(&self, Failure { kind, words }: &Failure) -> String {
        let details = self.process.as_ref().map(|process| match kind {
            Kind::NotSent | Kind::Lost => process.last_words(),
            Kind::Unanswered => process.recent_words(),
            Kind::Answered | Kind::Faulted | Kind::Refused => String::new(),
        });
        format!("{} {words}{}", self.label, details.unwrap_or_default())
    }
}

async fn start(
    transport: impl Transport<RoleClient> + 'static,
    mode: ClientLifecycleMode,
) -> Result<(Session, Listing), Failure> {
    let session = Session::open(transport, mode).await?;
    // No other handshake would mend a bad list, so its failure must not read as a refusal.
    let listing = Listing::read(&session.peer).await.map_err(|failure| match failure.kind {
        Kind::NotSent | Kind::Lost | Kind::Unanswered => failure,
        Kind::Answered | Kind::Faulted | Kind::Refused => {
            Failure::new(Kind::Unanswered, format!("lists no tools: it {}", failure.words))
        }
    })?;
    Ok((session, listing))
}
