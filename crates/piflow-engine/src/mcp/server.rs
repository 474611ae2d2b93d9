//! A server that starts when it is first needed, and the pool that shares it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rmcp::model::CallToolRequestParams;
use serde_json::Value;

use super::connection::Connection;
use super::{Definition, Tool};
use crate::runtime;
use crate::secrets::Secrets;
use crate::sync::lock;
use crate::tools::Host;
use crate::tools::call::{Limit, Outcome, named_arguments};

/// Keeps one [`Server`] for each name, for as long as a run or a long-lived process needs it.
pub struct Pool {
    host: Arc<Host>,
    servers: Mutex<HashMap<String, Arc<Server>>>,
}

/// Calls from several threads run side by side on one connection. A server that has died is
/// started again by the next call. Dropping the last handle stops it.
pub struct Server {
    definition: Definition,
    host: Arc<Host>,
    credentials: Secrets,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
}

impl Pool {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, servers: Mutex::default() }
    }

    /// Starts nothing yet. A changed definition replaces the server of that name, which stops
    /// when those who hold it are done.
    pub fn server(&self, definition: Definition) -> Arc<Server> {
        let mut servers = lock(&self.servers);
        if let Some(same) = servers.get(&definition.name).filter(|it| it.definition == definition) {
            return same.clone();
        }
        let server = Arc::new(Server {
            definition,
            host: self.host.clone(),
            credentials: Secrets::from_environment(),
            connection: tokio::sync::Mutex::default(),
        });
        let replaced = servers.insert(server.definition.name.clone(), server.clone());
        // Stopping a server takes a moment, for which other callers need not wait.
        drop(servers);
        drop(replaced);
        server
    }
}

impl Server {
    /// Every page of the tool list.
    pub fn tools(&self, limit: Limit) -> Result<Arc<[Tool]>, String> {
        match runtime::block_on(self.connect(limit)) {
            Ok(connection) => Ok(connection.listing().tools.clone()),
            Err(reason) => Err(self.host.secrets.mask(&reason).into_owned()),
        }
    }

    pub fn call(&self, tool: &str, arguments: Value, limit: Limit) -> Outcome {
        let sent = runtime::block_on(async {
            let mut request = CallToolRequestParams::new(tool.to_owned());
            request.arguments = Some(named_arguments(arguments)?);
            let connection = self.connect(limit).await?;
            self.check(limit)?;
            Ok(connection.call(request, limit).await)
        });
        sent.unwrap_or_else(Outcome::NotExecuted).masked(&self.host.secrets)
    }

    /// The keys and tokens that the server may know, for masking what an agent reads.
    pub(crate) fn credentials(&self) -> &Secrets {
        &self.credentials
    }

    async fn connect(&self, limit: Limit<'_>) -> Result<Arc<Connection>, String> {
        self.check(limit)?;
        let mut current =
            limit.run(self.connection.lock()).await.map_err(|why| self.uncalled(why))?;
        if let Some(connection) = current.as_ref().filter(|it| it.is_usable()) {
            connection.refresh_listing(limit.at_most(self.definition.startup)).await;
            if connection.is_usable() {
                return Ok(connection.clone());
            }
        }
        // The old process goes first, in case it holds a port or a lock.
        *current = None;
        let opened =
            Connection::open(&self.definition, &self.host, &self.credentials, limit).await?;
        Ok(current.insert(Arc::new(opened)).clone())
    }

    fn check(&self, limit: Limit) -> Result<(), String> {
        limit.reached().map_or(Ok(()), |why| Err(self.uncalled(why)))
    }

    fn uncalled(&self, why: impl std::fmt::Display) -> String {
        format!("MCP server `{}` was not called: {why}", self.definition.name)
    }
}
