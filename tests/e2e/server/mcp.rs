//! `piflowctl mcp`, driven by the official client SDK.

use std::process::Command;

use serde_json::json;

use super::{NOTING, Site};
use crate::project::{BINARY, Output};

#[test]
#[ignore = "needs node and the MCP client SDK"]
fn the_official_client_lists_checks_starts_and_follows_but_cannot_answer() {
    let site = Site::new();
    site.flow("main", NOTING).write("flows/broken.yaml", "flow:\n  steps: 3\n");
    site.node("ask", json!({"checkpoint": {"kind": "confirm", "prompt": "Ship it?"}}));
    let mut client = Command::new("node");
    client.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/server/mcp-client.ts")).arg(BINARY);
    client.current_dir(&site.root).env_clear().env("HOME", &site.home);
    client.env("PATH", std::env::var_os("PATH").unwrap());
    Output::from(client.output().unwrap()).exits(0);
    assert_eq!(site.notes(), json!(["from an agent"]));
}
