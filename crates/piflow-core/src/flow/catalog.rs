//! What the compiler of flows has to ask of whoever can start tools.

use std::path::Path;

use serde_json::Value;

pub trait Catalog {
    fn mcp_tools(&self, server: &str) -> Listing;
    /// Says what keeps the script tool in `folder` from being called.
    fn check_script(&self, folder: &Path, name: &str) -> Result<(), String>;
}

#[derive(Clone, Debug)]
pub enum Listing {
    Tools(Vec<Signature>),
    /// The server is defined, and the caller chose not to start it.
    NotAsked,
    Unreachable(String),
    Undefined(String),
}

/// What a tool says about itself. The schemas are JSON Schema.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub name: String,
    pub description: String,
    pub input: Option<Value>,
    pub output: Option<Value>,
}
