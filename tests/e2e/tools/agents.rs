//! Tools as a node's agent meets them in a run.

use std::path::Path;
use std::process::Stdio;

use piflow_testkit::mcp::StdioStub;
use piflow_testkit::{ModelServer, Reply, install_stub_pi};
use serde_json::{Value, json};

use super::{TOKEN, mentions, script_tool};
use crate::project::{Project, RUN, TEMPLATE, wait_until};

const CUE: &str = "Use your tools.";

/// Runs real pi with `server-everything`, which `define` puts in the node or in the project.
fn pi_uses_its_tools(define: fn(&Project, &mut Value, Value)) {
    let (mut project, model) = (Project::new(), ModelServer::start());
    model.configure_pi(&project.home);
    project.env = [
        ("PATH", std::env::var("PATH").unwrap().as_str()),
        // Nothing in this name says that it is a secret.
        ("TICKET", TOKEN),
        ("UNRELATED_API_KEY", "invented-unrelated-key"),
    ]
    .map(|(name, value)| (name.into(), value.into()))
    .into();
    let pid_file = project.root.join(RUN).join("out/server.pid");
    let server = json!({
        "transport": "stdio",
        "command": "sh",
        "args": ["-c", "echo $$ > \"$0\"; exec mcp-server-everything", pid_file],
        "env": {"SERVICE_TOKEN": "${TICKET}"},
    });
    let parameters = json!({"properties": {"who": {"type": "string"}}, "required": ["who"]});
    script_tool(&project, "greet", "echo \"hello $2\"", json!({"parameters": parameters}));
    let allow = ["bash", "write", "mcp.all:get-sum", "mcp.all:get-env", "tool:greet", "edit"];
    let mut node = json!({
        "prompt": CUE,
        "tools": {"allow": allow, "deny": ["fs:edit"]},
        "contract": {"artifacts": ["out/sum.txt"], "owns": ["out/**"]},
    });
    define(&project, &mut node, server);
    project.node("add", node);

    // Turned to upper case, the secret would slip past any masking.
    let look = "{ env; cat /proc/$(cat out/server.pid)/environ; } 2>&1 | tr a-z A-Z";
    model.on(
        CUE,
        [
            Reply::call("all_get_sum", json!({"a": 19, "b": 23})),
            Reply::call("greet", json!({"who": "Ada"})),
            Reply::call("all_get_env", json!({})),
            Reply::bash(look),
            Reply::call("all_echo", json!({"message": "not allowed"})),
            Reply::write("out/sum.txt", "42"),
            Reply::text("Done."),
        ],
    );
    project.run(&[]).exits(0);

    let last = model.requests(CUE).pop().unwrap();
    assert_eq!(last.tools(), ["all_get_env", "all_get_sum", "bash", "greet", "write"]);
    assert_eq!(last.tool_schema("all_get_sum").unwrap()["required"], json!(["a", "b"]));
    let results = last.tool_results();
    assert_eq!(results[..2], ["The sum of 19 and 23 is 42.", "hello Ada"]);
    let server_environment: Value = serde_json::from_str(&results[2]).unwrap();
    assert_eq!(server_environment["SERVICE_TOKEN"], "***");
    assert_eq!(server_environment.get("UNRELATED_API_KEY"), None);
    mentions(&results[3], &["PATH=", "/ENVIRON: PERMISSION DENIED"]);
    mentions(&results[4], &["all_echo", "not found"]);
    assert!(!last.mentions(TOKEN) && !last.mentions(&TOKEN.to_uppercase()));

    assert!(!any_file_holds(&project.root, TOKEN));
    let pid = std::fs::read_to_string(pid_file).unwrap();
    assert!(!Path::new("/proc").join(pid.trim()).exists());
}

fn any_file_holds(path: &Path, text: &str) -> bool {
    match std::fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| any_file_holds(&entry.unwrap().path(), text)),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(text),
    }
}

#[test]
#[ignore = "needs pi and mcp-server-everything"]
fn pi_uses_a_templates_server_without_seeing_its_secret() {
    pi_uses_its_tools(|_, node, server| node["mcp"] = json!({"servers": {"all": server}}));
}

#[test]
#[ignore = "needs pi and mcp-server-everything"]
fn pi_uses_the_projects_server_without_seeing_its_secret() {
    pi_uses_its_tools(|project, _, server| {
        project.write(".mcp.json", json!({"mcpServers": {"all": server}}).to_string());
    });
}

#[test]
fn a_server_without_tools_blocks_the_node_before_its_agent_starts() {
    let mut project = Project::new();
    project.env = vec![(
        "PATH".into(),
        install_stub_pi(&project.home.join("bin"), "echo 1 > out/ran; say Done"),
    )];
    let stub = StdioStub::install(&project.home);
    let run_with = |mode| {
        project
            .write(".mcp.json", json!({"mcpServers": {"stub": stub.definition(mode)}}).to_string());
        project.run(&[])
    };
    let contract = json!({"artifacts": ["out/ran"], "owns": ["out/**"]});
    project.node(
        "ask",
        json!({"prompt": CUE, "tools": {"allow": ["mcp.stub:echo"]}, "contract": contract}),
    );

    run_with("no-tools").exits(1).says("MCP server `stub` lists no tools");
    assert_eq!(project.record("ask")["status"], "blocked");
    assert!(!project.root.join(RUN).join("out/ran").exists());
    run_with("normal").exits(0);
}

#[test]
fn a_template_can_start_a_server_that_lies_in_the_workspace() {
    let mut project = Project::new();
    project.env = vec![(
        "PATH".into(),
        install_stub_pi(&project.home.join("bin"), "echo $TOOLS > tools.txt; say Done"),
    )];
    StdioStub::install(&project.root.join("server"));
    let server = json!({"transport": "stdio", "command": "sh", "args": ["{{WORKSPACE}}/server/mcp-stub.sh"]});
    let node = |read_scope: &str| {
        json!({
            "prompt": CUE,
            "tools": {"allow": ["mcp.stub:echo"]},
            "mcp": {"servers": {"stub": server}},
            "contract": {"artifacts": ["tools.txt"], "readScope": [read_scope]},
        })
    };
    project.node("ask", node("{{RUN}}")).run(&[]).exits(1).says("add it to contract.readScope");
    project.node("ask", node("{{WORKSPACE}}/server")).run(&[]).exits(0);
    assert_eq!(project.read(format!("{RUN}/tools.txt")), "stub_echo\n");
}

#[test]
fn a_skill_brings_its_tools_and_their_server_does_not_survive_a_killed_run() {
    let mut project = Project::new();
    let path = install_stub_pi(&project.home.join("bin"), "echo $TOOLS > out/tools; sleep 600");
    project.env = vec![("PATH".into(), path)];
    let stub = StdioStub::install(&project.home);
    let servers = json!({"mcpServers": {"stub": stub.definition("stubborn")}});
    project.write(".mcp.json", servers.to_string());
    project.write(".agents/skills/audit/SKILL.md", "---\nrequires: [mcp.stub:ledger, bash]\n---\n");
    project.write(format!("{TEMPLATE}/nodes/ask/prompt.md"), CUE);
    let node = json!({
        "prompt": {"file": "prompt.md", "skill": "audit"},
        "tools": {"allow": ["read"], "deny": ["bash"]},
        "contract": {"artifacts": ["out/tools"], "owns": ["out/**"]},
    });
    project.node("ask", node);

    let mut run = project.command(&["run", TEMPLATE, "--run", "one"]);
    let mut run = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let tools = || std::fs::read_to_string(project.root.join(RUN).join("out/tools"));
    wait_until("the agent starts", || tools().is_ok_and(|tools| tools.ends_with('\n')));
    let server = Path::new("/proc").join(stub.log()[0].strip_prefix("start ").unwrap());
    let was_running = server.exists();
    run.kill().unwrap();
    run.wait().unwrap();

    assert_eq!((tools().unwrap().trim(), was_running), ("read,stub_ledger", true));
    wait_until("the server is gone", || !server.exists());
}
