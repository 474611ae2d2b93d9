//! The tools that a server offers, and what it promises of their results.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use piflow_core::json_schema::Schema;
use rmcp::model::PaginatedRequestParams;
use rmcp::{Peer, RoleClient};
use serde_json::{Map, Value};

use super::failure::{Failure, Kind};
use crate::tools::suggest;

const MAX_TOOLS: usize = 10_000;
const MAX_PAGES: usize = 1_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub input_schema: Map<String, Value>,
    pub output_schema: Option<Map<String, Value>>,
    /// The server says that the tool changes nothing.
    pub read_only: bool,
    /// The server says that repeating a call has no further effect.
    pub idempotent: bool,
}

pub(super) struct Listing {
    pub tools: Arc<[Tool]>,
    pub read_at: Instant,
    /// For each tool that has one. Few of a server's tools are ever called.
    output_schemas: HashMap<String, (Value, OnceLock<Result<Schema, String>>)>,
}

impl Listing {
    /// Reads every page.
    pub async fn read(peer: &Peer<RoleClient>) -> Result<Self, Failure> {
        let (mut tools, mut seen, mut cursor) = (Vec::<Tool>::new(), HashSet::new(), None);
        loop {
            let request = PaginatedRequestParams::default().with_cursor(cursor.clone());
            // An empty cursor is a cursor like any other. A server that means "no more" by it
            // refuses it, or starts again.
            let may_be_past_end = cursor.as_deref() == Some("");
            let page = match peer.list_tools(Some(request)).await.map_err(Failure::from) {
                Err(failure) if may_be_past_end && failure.kind == Kind::Answered => break,
                page => page?,
            };
            let more: Vec<_> = page.tools.into_iter().map(Tool::from).collect();
            if may_be_past_end && more.first().is_none_or(|first| tools.contains(first)) {
                break;
            }
            tools.extend(more);
            let Some(next) = page.next_cursor else { break };
            let endless = |words: String| Err(Failure::new(Kind::Unanswered, words));
            if !seen.insert(next.clone()) {
                return endless("repeats a cursor, so its tool list never ends".into());
            }
            if tools.len() > MAX_TOOLS || seen.len() >= MAX_PAGES {
                return endless(format!("lists more than {MAX_TOOLS} tools or {MAX_PAGES} pages"));
            }
            cursor = Some(next);
        }
        let declared = |tool: &Tool| {
            Some((tool.name.clone(), (tool.output_schema.clone()?.into(), OnceLock::new())))
        };
        let output_schemas = tools.iter().filter_map(declared).collect();
        Ok(Self { tools: tools.into(), read_at: Instant::now(), output_schemas })
    }

    /// What a result of `tool` has to fit, or why no result could be checked.
    pub fn output_schema(&self, tool: &str) -> Result<Option<&Schema>, &String> {
        let declared = self.output_schemas.get(tool);
        declared
            .map(|(schema, built)| built.get_or_init(|| Schema::new(schema)).as_ref())
            .transpose()
    }
}

impl Tool {
    /// Finds `name` among the tools of `server`, or says what it has instead.
    pub fn find<'t>(tools: &'t [Self], server: &str, name: &str) -> Result<&'t Self, String> {
        if tools.is_empty() {
            return Err(format!("MCP server `{server}` lists no tools"));
        }
        tools.iter().find(|tool| tool.name == name).ok_or_else(|| {
            let known: Vec<_> = tools.iter().map(|tool| &tool.name).collect();
            format!("MCP server `{server}` has no tool `{name}`. {}", suggest(name, &known))
        })
    }
}

impl From<rmcp::model::Tool> for Tool {
    fn from(tool: rmcp::model::Tool) -> Self {
        let annotations = tool.annotations.unwrap_or_default();
        Self {
            name: tool.name.into(),
            description: tool.description.map(Into::into).or(tool.title).unwrap_or_default(),
            input_schema: Arc::unwrap_or_clone(tool.input_schema),
            output_schema: tool.output_schema.map(Arc::unwrap_or_clone),
            read_only: annotations.read_only_hint == Some(true),
            idempotent: annotations.idempotent_hint == Some(true),
        }
    }
}
