//! What a node's agent is given, and what blocks the node instead.

use piflow_core::plan::ScriptFolder;
use piflow_core::token::Text;
use piflow_engine::tools::ToolReply;
use serde_json::json;

use super::{Bench, TOKEN, allowing, mentions, script_tool};

#[test]
fn a_node_gets_exactly_what_it_allows() {
    let bench = Bench::new();
    bench.stub("normal");
    script_tool(&bench.project, "greet", "echo hello $2", json!({"description": "Greets."}));
    let allowed = ["fs:read", "submit_result", "mcp.stub:open_count", "tool:greet", "oc.calc:add"];
    let toolbox = bench.bind(&allowing(&allowed)).unwrap();
    assert_eq!(toolbox.names(), ["read", "stub_open_count", "greet", "calc_add", "submit_result"]);
    assert_eq!(toolbox.hosted()[1].description, "Greets.");

    let call = |name, arguments| toolbox.call(name, arguments, &bench.stop);
    let good = |text: &str| ToolReply { text: text.into(), is_error: false };
    assert_eq!(call("stub_open_count", json!({})), good(r#"{"open":0}"#));
    assert_eq!(call("greet", json!({"who": "Ada"})), good("hello Ada"));
    assert_eq!(call("calc_add", json!({"a": 2, "b": 0.5})), good("2.5"));
    assert!(call("stub_echo", json!({"text": "not allowed"})).is_error);
    assert_eq!(bench.stub.log()[1..], ["open_count"]);
}

#[test]
fn a_tool_that_does_not_exist_blocks_the_node() {
    let bench = Bench::new();
    let why = |address| bench.bind(&allowing(&[address])).err().unwrap();
    bench.stub("normal");
    mentions(&why("mcp.stub:ecoh"), &["cannot bind `mcp.stub:ecoh`", "Did you mean `echo`?"]);
    mentions(&why("mcp.stbu:echo"), &[".mcp.json", "Did you mean `stub`?"]);
    mentions(&why("oc.tavily:tavily_serch"), &["Did you mean `oc.tavily:tavily_search`?"]);
    mentions(&why("oc.tavily:tavily_search"), &["no MCP server is named `openclaw`"]);
    mentions(&why("tool:absent"), &["tools/absent/tool.json"]);
    bench.stub("no-tools");
    mentions(&why("mcp.stub:echo"), &["lists no tools"]);
}

#[test]
fn optional_excuses_only_a_missing_folder() {
    let bench = Bench::new();
    let mut tools = allowing(&["read", "tool:extra"]);
    let folder = ScriptFolder { path: Text("lib/extra".into()), optional: true };
    tools.scripts.insert("extra".into(), folder);
    assert_eq!(bench.bind(&tools).unwrap().names(), ["read"]);
    bench.project.write("lib/extra/tool.json", "{");
    mentions(&bench.bind(&tools).err().unwrap(), &["lib/extra/tool.json", "line 1"]);
}

#[test]
fn openclaw_tools_go_to_the_server_of_that_name() {
    let bench = Bench::new();
    let script = bench.project.read("work/mcp-stub.sh").replace("open_count", "memory_get");
    bench.project.write("work/mcp-stub.sh", script);
    let mut tools = allowing(&["oc.memory-core:memory_get"]);
    tools.servers.insert("openclaw".into(), bench.stub.definition("normal"));
    let reply = bench.bind(&tools).unwrap().call("memory_core_memory_get", json!({}), &bench.stop);
    assert_eq!(reply.text, r#"{"open":0}"#);
}

#[test]
fn a_templates_server_is_jailed_and_the_users_own_is_not() {
    let bench = Bench::new();
    bench.stub("normal");
    bench.project.write("private.txt", "private").write("work/open.txt", "open");
    let mut tools = allowing(&["mcp.stub:read_file"]);
    let read = |tools: &_, path| {
        let arguments = json!({"path": bench.project.root.join(path)});
        bench.bind(tools).unwrap().call("stub_read_file", arguments, &bench.stop).text
    };
    assert_eq!(read(&tools, "private.txt"), "private");
    tools.servers.insert("stub".into(), bench.stub.definition("normal"));
    assert_eq!(read(&tools, "private.txt"), "unreadable");
    assert_eq!(read(&tools, "work/open.txt"), "open");
}

#[test]
fn a_reply_holds_no_credential_and_fits_a_context() {
    let bench = Bench::new();
    let mut definition = bench.stub.definition("normal");
    definition["env"] = json!({"STUB_TOKEN": TOKEN, "STUB_SETTING": "${CARGO_PKG_NAME}"});
    bench.server(definition);
    let toolbox = bench.bind(&allowing(&["mcp.stub:reveal", "mcp.stub:long"])).unwrap();

    let revealed = toolbox.call("stub_reveal", json!({}), &bench.stop).text;
    let (masked, home) = (bench.host.secrets.mask(TOKEN), std::env::var("HOME").unwrap());
    assert_eq!(revealed, format!("{masked} piflowctl {home}"));
    assert!(!revealed.contains(TOKEN));

    let long = toolbox.call("stub_long", json!({}), &bench.stop).text;
    assert!(long.len() < 110_000 && long.contains("the whole result has 300000 bytes"));
}
