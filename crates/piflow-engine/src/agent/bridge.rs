//! Serves `submit_result` and the hosted tools to an agent, as an MCP server on a Unix socket in
//! the agent's private folder. The tools run on the engine's side, so their secrets stay there.
//!
//! This is the tool-calling part of MCP and no more. It runs on the attempt's own threads, because
//! it borrows the attempt's toolbox.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread::{self, Scope};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use super::builtin::use_file_tool;
use super::offer::{definitions, submit};
use super::{AgentError, Call, SUBMIT_TOOL, failed_to};
use crate::process::{Cell, StopSignal};
use crate::sync::lock;
use crate::tools::call::Limit;
use crate::tools::{MAX_REPLY_BYTES, ToolDefinition, ToolReply, Toolbox};

/// The server's name in an agent's MCP settings.
pub const SERVER: &str = "piflow";
/// In bytes, with room for the notes that the engine and the program add.
pub const LONGEST_REPLY: usize = MAX_REPLY_BYTES + MAX_REPLY_BYTES / 4;
const RELAY_FLAG: &str = "--relay-tools";
const PROTOCOL: &str = "2025-06-18";
const MAX_REQUEST_BYTES: u64 = 8 << 20;

pub struct Bridge<'a> {
    pub socket: PathBuf,
    /// In the shape of MCP's `tools/list`.
    pub tools: Vec<Value>,
    listener: UnixListener,
    toolbox: &'a Toolbox,
    submit_parameters: &'a Value,
    files: Option<FileTools<'a>>,
    /// Raised once the agent is gone, which ends the calls in flight.
    ended: StopSignal,
}

/// The built-in agent's file tools, for a program that has none.
struct FileTools<'a> {
    names: &'a [String],
    /// Not the program's cell, whose home holds its key. The lock keeps two edits of a file apart.
    cell: Mutex<Cell>,
    cwd: &'a Path,
    deadline: Instant,
}

/// If this process was started as a relay, joins its standard streams to a bridge. That is how an
/// agent that can only start an MCP server reaches one on a socket.
pub fn relay_main() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let socket = arguments.next().filter(|flag| flag == RELAY_FLAG).and(arguments.next())?;
    let relayed = UnixStream::connect(socket).and_then(|from_engine| {
        let to_engine = from_engine.try_clone()?;
        thread::spawn(move || {
            forward(io::stdin(), &to_engine).ok();
            to_engine.shutdown(Shutdown::Write)
        });
        forward(from_engine, io::stdout())
    });
    let failed = relayed.inspect_err(|error| eprintln!("cannot reach the node's tools: {error}"));
    Some(failed.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

/// Not `io::copy`: its splice holds a pipe's lock while it waits, which blocks the other end.
fn forward(from: impl Read, mut to: impl Write) -> io::Result<()> {
    BufReader::new(from).lines().try_for_each(|line| writeln!(to, "{}", line?))
}

impl<'a> Bridge<'a> {
    /// `None` if the node has nothing but the agent's own tools.
    pub fn open(
        cell: &Cell,
        call: &Call<'a>,
        lends_file_tools: bool,
    ) -> Result<Option<Self>, AgentError> {
        let lent = if lends_file_tools { call.tools.builtins() } else { &[] };
        let listed = |tool: ToolDefinition| {
            let ToolDefinition { name, description, parameters } = tool;
            // Claude Code would put a long reply in a file, which the node may have no tool to read.
            let meta = json!({"anthropic/maxResultSizeChars": LONGEST_REPLY});
            json!({"name": name, "description": description, "inputSchema": parameters, "_meta": meta})
        };
        let tools: Vec<_> = definitions(call, lent).into_iter().map(listed).collect();
        if tools.is_empty() {
            return Ok(None);
        }
        let socket = cell.tmp().join(".tools");
        std::fs::remove_file(&socket).ok();
        let listener = UnixListener::bind(&socket).map_err(failed_to("listen on", &socket))?;
        let (toolbox, submit_parameters) = (call.tools, call.submit_parameters);
        let ended = StopSignal::default();
        let twin = (!lent.is_empty()).then(|| cell.twin()).transpose()?;
        let files = twin.map(|cell| FileTools {
            names: lent,
            cell: Mutex::new(cell),
            cwd: call.cwd,
            deadline: call.deadline,
        });
        Ok(Some(Self { socket, tools, listener, toolbox, submit_parameters, files, ended }))
    }

    /// The program and arguments of a relay to this bridge.
    pub fn relay(&self) -> Result<(PathBuf, [String; 2]), AgentError> {
        let program = std::env::current_exe().map_err(failed_to("find", "piflowctl".as_ref()))?;
        Ok((program, [RELAY_FLAG.into(), self.socket.to_string_lossy().into()]))
    }

    /// Answers while `agent` runs. Connections end with the processes that hold them, and those
    /// are all gone when it returns.
    pub fn serve_during<T>(&self, agent: impl FnOnce() -> T) -> io::Result<T> {
        let (gone, alive) = io::pipe()?;
        Ok(thread::scope(|scope| {
            scope.spawn(move || self.accept_until(&gone, scope));
            let result = agent();
            self.ended.raise();
            drop(alive);
            result
        }))
    }

    fn accept_until<'s>(&'s self, gone: &io::PipeReader, scope: &'s Scope<'s, '_>) {
        while !self.ended.is_raised() {
            let mut ready =
                [PollFd::new(gone, PollFlags::IN), PollFd::new(&self.listener, PollFlags::IN)];
            if poll(&mut ready, None).is_err() {
                continue;
            }
            if !ready[0].revents().is_empty() {
                return;
            }
            if let Ok((connection, _)) = self.listener.accept() {
                // Out of threads, the connection is dropped and the call fails.
                thread::Builder::new().spawn_scoped(scope, move || self.converse(&connection)).ok();
            }
        }
    }

    /// Each request has a thread, since a model may call several slow tools at once.
    fn converse(&self, connection: &UnixStream) {
        let replies = &Mutex::new(connection);
        let mut requests = BufReader::new(connection);
        thread::scope(|scope| {
            loop {
                let mut line = Vec::new();
                let read = (&mut requests).take(MAX_REQUEST_BYTES).read_until(b'\n', &mut line);
                let (Ok(1..), Ok(request)) = (read, serde_json::from_slice(&line)) else { return };
                let answering = thread::Builder::new().spawn_scoped(scope, move || {
                    let line = format!("{}\n", self.answer(&request)?);
                    replies.lock().ok()?.write_all(line.as_bytes()).ok()
                });
                if answering.is_err() {
                    return;
                }
            }
        });
    }

    /// `None` for a notification.
    fn answer(&self, request: &Value) -> Option<Value> {
        let mut reply = json!({"jsonrpc": "2.0", "id": request.get("id")?});
        match request["method"].as_str()? {
            "initialize" => {
                reply["result"] = json!({
                    "protocolVersion": PROTOCOL,
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": SERVER, "version": env!("CARGO_PKG_VERSION")},
                });
            }
            "ping" => reply["result"] = json!({}),
            "tools/list" => reply["result"] = json!({"tools": self.tools}),
            "tools/call" => {
                let (text, is_error) = self.call(&request["params"]);
                reply["result"] =
                    json!({"content": [{"type": "text", "text": text}], "isError": is_error});
            }
            _ => reply["error"] = json!({"code": -32601, "message": "Method not found"}),
        }
        Some(reply)
    }

    /// The reply's text, and whether it is an error.
    fn call(&self, parameters: &Value) -> (String, bool) {
        let name = parameters["name"].as_str().unwrap_or_default();
        let arguments = parameters.get("arguments").cloned().unwrap_or_else(|| json!({}));
        let lent = self.files.as_ref().filter(|files| files.names.iter().any(|it| it == name));
        if let Some(FileTools { cell, cwd, deadline, .. }) = lent {
            let limit = Limit { deadline: *deadline, stop: &self.ended };
            let used = use_file_tool(&lock(cell), cwd, limit, name, &arguments);
            return reply(used.unwrap_or_else(|error| Err(error.to_string())));
        }
        if name != SUBMIT_TOOL || !self.toolbox.offers_submit() {
            let ToolReply { text, is_error } = self.toolbox.call(name, arguments, &self.ended);
            return (text, is_error);
        }
        reply(submit(self.submit_parameters, &arguments))
    }
}

fn reply(answer: Result<String, String>) -> (String, bool) {
    answer.map_or_else(|text| (text, true), |text| (text, false))
}
