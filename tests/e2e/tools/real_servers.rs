//! The reference servers from npm.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use piflow_engine::mcp::{Server, Tool};
use piflow_engine::tools::call::Outcome;
use serde_json::json;

use super::{Bench, allowing, not_executed};
use crate::project::wait_until;

/// `server-everything` over HTTP, until dropped.
pub struct Listening(Child);

impl Listening {
    pub fn on(port: u16) -> Self {
        let mut command = Command::new("mcp-server-everything");
        command.arg("streamableHttp").env_clear().env("PORT", port.to_string());
        command.env("PATH", std::env::var_os("PATH").unwrap());
        let listening = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        listening
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn exercise_everything(bench: &Bench, server: &Server) {
    let tools = bench.tools(server).unwrap();
    let weather = Tool::find(&tools, "stub", "get-structured-content").unwrap();
    assert!(weather.output_schema.as_ref().unwrap()["properties"].get("humidity").is_some());
    assert!(
        bench.value(server, &weather.name, json!({"location": "Chicago"}))["humidity"].is_number()
    );
    assert_eq!(bench.value(server, "echo", json!({"message": "hi"})), "Echo: hi");
    let outcome = server.call("get-sum", json!({"a": "one"}), bench.limit());
    assert!(matches!(outcome, Outcome::Failed(_)), "{outcome:?}");
}

#[test]
#[ignore = "needs mcp-server-everything"]
fn everything_works_over_stdio_also_in_the_jail() {
    let bench = Bench::new();
    let definition = json!({"transport": "stdio", "command": "mcp-server-everything"});
    exercise_everything(&bench, &bench.server(definition.clone()));

    let mut tools = allowing(&["mcp.jailed:get-sum"]);
    tools.servers.insert("jailed".into(), definition);
    let reply =
        bench.bind(&tools).unwrap().call("jailed_get_sum", json!({"a": 2, "b": 3}), &bench.stop);
    assert_eq!(reply.text, "The sum of 2 and 3 is 5.");
}

#[test]
#[ignore = "needs mcp-server-everything"]
fn everything_works_over_http_and_after_a_restart() {
    let bench = Bench::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let listening = Listening::on(port);
    let server = bench.server(json!({"url": format!("http://127.0.0.1:{port}/mcp")}));
    exercise_everything(&bench, &server);

    drop(listening);
    let listening = Listening::on(port);
    // It answers the old session with 400 and not 404, so only the call after gets a new one.
    let echo = || server.call("echo", json!({"message": "hi"}), bench.limit());
    assert!(matches!(echo(), Outcome::Failed(reason) if reason.contains("session")));
    exercise_everything(&bench, &server);

    drop(listening);
    // The first call may still be written to the old connection.
    assert!(!matches!(echo(), Outcome::Done(_)));
    assert!(not_executed(echo()).contains("cannot be reached"));
}

#[test]
#[ignore = "needs mcp-server-filesystem"]
fn the_filesystem_server_reaches_the_folder_that_it_is_given() {
    let bench = Bench::new();
    bench.project.write("notes/old.txt", "old");
    let server = bench.server(json!({"command": "mcp-server-filesystem", "args": ["notes"]}));
    let path = |name| bench.project.root.join("notes").join(name);
    let read = bench.value(&server, "read_text_file", json!({"path": path("old.txt")}));
    assert_eq!(read, json!({"content": "old"}));
    bench.value(&server, "write_file", json!({"path": path("new.txt"), "content": "new"}));
    assert_eq!(bench.project.read("notes/new.txt"), "new");

    let tools = bench.tools(&server).unwrap();
    let hints = |name| Tool::find(&tools, "stub", name).map(|it| (it.read_only, it.idempotent));
    assert_eq!(hints("write_file"), Ok((false, true)));
    assert_eq!(hints("move_file"), Ok((false, false)));
    assert!(hints("read_text_file").unwrap().0);
}
