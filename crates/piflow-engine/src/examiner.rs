//! Patterns, schemas and conditions whose cost can explode. Their libraries cannot be interrupted,
//! so that work is done by a process of this same binary, which can be killed.

use std::collections::BTreeMap;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use piflow_core::flow::Values;
use piflow_core::flow::condition::Condition;
use piflow_core::json_schema::{self, Schema};
use piflow_core::plan::{SchemaSource, Test};
use piflow_core::{check, json, pattern};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::driver::own_program;

const NAME: &str = "piflow-examiner";
const LONGEST: Duration = Duration::from_secs(30);
/// What a check gets when the work has used up the node's time.
const SHORTEST: Duration = Duration::from_secs(5);
/// Up to this size, work that cannot explode is not worth a process.
const SMALL_BYTES: usize = 1 << 20;

/// One line of JSON, which the bytes to examine follow.
#[derive(Serialize, Deserialize)]
enum Task {
    Check(Test, Option<Value>),
    Schema(Value),
    Condition(String),
}

/// [`check::evaluate`], in bounded time.
pub(crate) fn check(
    test: &Test,
    content: Option<&[u8]>,
    schema_file: Option<Value>,
    deadline: Instant,
) -> Result<(), String> {
    let may_explode = match test {
        Test::RegexPresent(js) | Test::RegexAbsent(js) => Some(pattern::may_backtrack(js)),
        Test::JsonSchema(SchemaSource::Schema(schema)) => Some(json_schema::may_explode(schema)),
        _ => schema_file.as_ref().map(json_schema::may_explode),
    };
    match may_explode.zip(content) {
        Some((may_explode, content)) if may_explode || content.len() > SMALL_BYTES => {
            delegate(&Task::Check(test.clone(), schema_file), content, Some(deadline))
        }
        _ => check::evaluate(test, content, schema_file.as_ref()),
    }
}

/// [`Schema::violations`], in bounded time. Running out of it is a violation.
pub(crate) fn violations(schema: &Schema, value: &Value, deadline: Option<Instant>) -> Vec<String> {
    if !json_schema::may_explode(schema.source()) && json::size(value) <= SMALL_BYTES {
        return schema.violations(value);
    }
    delegate(&Task::Schema(schema.source().clone()), value.to_string().as_bytes(), deadline)
        .unwrap_or_else(|why| vec![why])
}

/// [`Condition::holds`], in bounded time.
pub(crate) fn holds(when: &str, values: &Values<'_>, deadline: Instant) -> Result<bool, String> {
    let condition = Condition::parse(when)?;
    if !condition.read()?.has_loop {
        return condition.holds(values.context, values.outputs);
    }
    let content = json!([values.context, values.outputs]).to_string();
    delegate(&Task::Condition(when.into()), content.as_bytes(), Some(deadline))
}

/// If this process was started as an examiner, does its one task.
pub fn examiner_main() -> Option<ExitCode> {
    std::env::args_os().next().filter(|name| name == NAME)?;
    Some(serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn delegate<T: DeserializeOwned>(
    task: &Task,
    content: &[u8],
    deadline: Option<Instant>,
) -> Result<T, String> {
    let left = deadline.map_or(LONGEST, |it| it.saturating_duration_since(Instant::now()));
    let limit = left.clamp(SHORTEST, LONGEST);
    let answer = ask(task, content, limit).map_err(|error| match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            let what = match task {
                Task::Check(..) | Task::Schema(_) => "pattern or schema",
                Task::Condition(_) => "condition",
            };
            format!("it took over {} s; simplify the {what}", limit.as_secs())
        }
        _ => format!("it could not be examined: {error}"),
    })?;
    serde_json::from_slice(&answer).unwrap_or(Err("examining it ran out of memory".into()))
}

fn ask(task: &Task, content: &[u8], limit: Duration) -> io::Result<Vec<u8>> {
    let (mut socket, theirs) = UnixStream::pair()?;
    socket.set_read_timeout(Some(limit))?;
    let mut examiner = Command::new(own_program().map_err(io::Error::other)?)
        .arg0(NAME)
        .env_clear()
        // Ctrl-C is for the driver to act on, and must not pass for a failed check.
        .process_group(0)
        .stdin(OwnedFd::from(theirs.try_clone()?))
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .spawn()?;
    let (head, mut answer) = (format!("{}\n", json!((task, content.len()))), Vec::new());
    let sent = socket.write_all(head.as_bytes()).and_then(|()| socket.write_all(content));
    let received = sent.and_then(|()| socket.read_to_end(&mut answer));
    examiner.kill().and_then(|()| examiner.wait()).and(received).map(|_| answer)
}

fn serve() -> io::Result<()> {
    let (mut input, mut head) = (io::stdin().lock(), String::new());
    input.read_line(&mut head)?;
    let (task, length): (Task, usize) = serde_json::from_str(&head)?;
    let mut content = vec![0; length];
    input.read_exact(&mut content)?;
    drop(input);
    // Nothing more is sent, so this returns only when the driver has died.
    std::thread::spawn(|| {
        let _ = io::stdin().read_exact(&mut [0]);
        std::process::exit(1)
    });
    writeln!(io::stdout(), "{}", json!(carry_out(task, &content)))
}

fn carry_out(task: Task, content: &[u8]) -> Result<Value, String> {
    let unreadable = |error: serde_json::Error| error.to_string();
    Ok(match task {
        Task::Check(test, schema_file) => {
            check::evaluate(&test, Some(content), schema_file.as_ref())?.into()
        }
        Task::Schema(schema) => {
            let value = serde_json::from_slice(content).map_err(unreadable)?;
            Schema::new(&schema)?.violations(&value).into()
        }
        Task::Condition(when) => {
            let (context, outputs): (Map<_, _>, BTreeMap<String, Value>) =
                serde_json::from_slice(content).map_err(unreadable)?;
            let outputs = outputs.iter().map(|(step, output)| (step.as_str(), output)).collect();
            Condition::parse(&when)?.holds(&context, &outputs)?.into()
        }
    })
}
