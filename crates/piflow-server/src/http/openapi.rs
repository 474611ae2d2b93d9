//! The two public routes, and the OpenAPI document that one of them serves.

use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Map, Value, json};

use super::start::LONGEST_DELIVERY_ID;
use crate::runs::{LARGEST_PAGE, USUAL_PAGE};

/// A route that needs the token.
#[derive(Default)]
struct Operation {
    method: &'static str,
    path: &'static str,
    id: &'static str,
    summary: &'static str,
    /// Names in [`parameters`], besides those in the path.
    parameters: &'static [&'static str],
    /// A name in [`schemas`].
    body: Option<&'static str>,
    /// Each status of success, with a name in [`schemas`].
    answers: &'static [(&'static str, &'static str)],
}

const STARTS: &[(&str, &str)] = &[("202", "Receipt"), ("200", "Run")];
const EVENTS: &str = "Events";

pub fn routes() -> Router {
    Router::new()
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        .route("/openapi.json", get(async || Json(document())))
}

#[rustfmt::skip]
fn operations() -> Vec<Operation> {
    let get = |path, id, summary, answers| Operation { method: "get", path, id, summary, answers, ..Operation::default() };
    let post = |path, id, summary, answers| Operation { method: "post", ..get(path, id, summary, answers) };
    let start = |path, id, summary, parameters| Operation { parameters, body: Some("Input"), ..post(path, id, summary, STARTS) };
    let view = |path, id, summary, parameters| Operation { parameters, ..get(path, id, summary, &[("200", "View")]) };
    let flow_options = &["dry_run", "wait", "Idempotency-Key"];
    vec![
        get("/api/flows", "listFlows", "Flows, with their versions, next firing and load errors", &[("200", "Flows")]),
        start("/api/flows/{name}/run", "runFlow", "Run a flow's active version; the body is its context", flow_options),
        start("/api/flows/{name}/versions/{version}/run", "runFlowVersion", "Run a stored version of a flow", flow_options),
        get("/api/workflows", "listWorkflows", "Templates, with their arguments and load errors", &[("200", "Workflows")]),
        start("/api/workflows/{name}/run", "runWorkflow", "Run a template; the body is its arguments", &["wait", "Idempotency-Key"]),
        Operation { parameters: &["status", "source", "limit", "cursor"], ..get("/api/runs", "listRuns", "Runs, newest first", &[("200", "Page")]) },
        get("/api/runs/{run}", "getRun", "One run, with its nodes and open questions", &[("200", "Run")]),
        Operation { parameters: &["after", "Last-Event-ID"], ..get("/api/runs/{run}/events", "followRun", "Server-sent events, until the run ends", &[("200", EVENTS)]) },
        Operation { body: Some("Answer"), ..post("/api/runs/{run}/reply", "reply", "Answer a question; the first answer wins", &[("200", "Reply")]) },
        post("/api/runs/{run}/cancel", "cancelRun", "Stop a run and its processes", &[("200", "Receipt")]),
        Operation { parameters: &["wait"], ..post("/api/runs/{run}/resume", "resumeRun", "Let a stopped run go on", STARTS) },
        view("/api/inbox", "viewInbox", "The open questions of all runs, with the files under review", &[]),
        view("/api/runs/{run}/graph", "viewGraph", "A run's nodes, edges and times", &[]),
        view("/api/runs/{run}/findings", "viewFindings", "A run's anomalies, root causes and critical path", &[]),
        view("/api/runs/{run}/file", "viewFile", "The latest recorded version of a file", &["file"]),
        view("/api/runs/{run}/nodes/{node}", "viewNode", "Why a node ran, and its attempts", &[]),
        view("/api/runs/{run}/nodes/{node}/attempts/{attempt}/prompt", "viewPrompt", "What an agent was told", &[]),
        view("/api/runs/{run}/nodes/{node}/attempts/{attempt}/transcript", "viewTranscript", "What an agent said and did", &["from"]),
        view("/api/runs/{run}/nodes/{node}/attempts/{attempt}/output", "viewOutput", "The end of what its commands printed", &[]),
        view("/api/runs/{run}/nodes/{node}/attempts/{attempt}/file", "viewWrittenFile", "A file as an attempt left it", &["file"]),
        view("/api/runs/{run}/nodes/{node}/attempts/{attempt}/diff", "viewDiff", "How an attempt differs from an earlier one", &["since", "since_node"]),
        post("/api/pause", "pause", "Pause every run before its next step", &[("200", "Paused")]),
        post("/api/unpause", "unpause", "Let paused runs go on", &[("200", "Paused")]),
        Operation {
            parameters: &["Idempotency-Key"],
            body: Some("Payload"),
            ..post("/webhooks/{path}", "deliverWebhook", "Start the flow with this path. One with `secret_env` takes a signature instead of the token", &[("202", "Receipt"), ("200", "Status")])
        },
    ]
}

fn document() -> Value {
    let mut paths = Map::new();
    for operation in operations() {
        paths.entry(operation.path).or_insert(json!({}))[operation.method] = operation.describe();
    }
    for (path, id, schema) in
        [("/healthz", "health", "Status"), ("/openapi.json", "describe", "Input")]
    {
        let answer = json!({"description": "Needs no token", "content": content(schema)});
        let operation = json!({"operationId": id, "security": [], "responses": {"200": answer}});
        paths.insert(path.into(), json!({"get": operation}));
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Piflow", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "parameters": parameters(),
            "schemas": schemas(),
        },
    })
}

impl Operation {
    fn describe(&self) -> Value {
        let in_path = self.path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
        let names = in_path.chain(self.parameters.iter().copied());
        let parameters: Vec<_> =
            names.map(|name| json!({"$ref": format!("#/components/parameters/{name}")})).collect();
        let answers = self.answers.iter().copied().chain([("default", "Error")]);
        let responses: Map<_, _> = answers
            .map(|(status, name)| {
                (status.into(), json!({"description": name, "content": content(name)}))
            })
            .collect();
        let mut operation = json!({
            "operationId": self.id, "summary": self.summary, "parameters": parameters,
            "responses": responses,
        });
        if let Some(name) = self.body {
            operation["requestBody"] =
                json!({"required": name == "Answer", "content": content(name)});
        }
        operation
    }
}

fn content(schema: &str) -> Value {
    match schema {
        EVENTS => json!({"text/event-stream": {}}),
        _ => json!({"application/json": {"schema": reference(schema)}}),
    }
}

fn reference(schema: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{schema}")})
}

#[rustfmt::skip]
fn parameters() -> Map<String, Value> {
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean", "default": false}));
    let number = json!({"type": "integer", "minimum": 0, "maximum": u32::MAX});
    let page = json!({"type": "integer", "minimum": 1, "maximum": LARGEST_PAGE, "default": USUAL_PAGE});
    let key = json!({"type": "string", "minLength": 1, "maxLength": LONGEST_DELIVERY_ID});
    let all = [
        ("path", "name", &text, "A flow's `name` or its file's stem; for a template, its folder in .piflow/"),
        ("path", "version", &number, "A `version` that the flow has had"),
        ("path", "run", &text, "A run's address as listed, or its id if no other run has it"),
        ("path", "path", &text, "The flow's `webhook_path`"),
        ("path", "node", &text, "A node's id"),
        ("path", "attempt", &number, "An attempt's number, from 1"),
        ("query", "file", &text, "A file's `path` as listed"),
        ("query", "from", &number, "The `next` of the page before"),
        ("query", "since", &number, "The number of the earlier attempt"),
        ("query", "since_node", &text, "Its node, if that is another round's"),
        ("query", "dry_run", &flag, "Call no tool"),
        ("query", "wait", &flag, "Answer with 200 and the whole run, once it has ended or parked"),
        ("query", "status", &text, "Only runs with this status"),
        ("query", "source", &text, "Only runs of the flow or workflow with this name"),
        ("query", "limit", &page, "The size of the page"),
        ("query", "cursor", &text, "The `next` of the page before"),
        ("query", "after", &number, "Leave out the events up to this id"),
        ("header", "Last-Event-ID", &number, "As `after`"),
        ("header", "Idempotency-Key", &key, "A repeat starts nothing, and is answered with the first one's run"),
    ];
    let describe = |(place, name, schema, about): (&str, &str, &Value, &str)| {
        let parameter = json!({"name": name, "in": place, "required": place == "path" || ["file", "since"].contains(&name), "schema": schema, "description": about});
        (name.into(), parameter)
    };
    all.into_iter().map(describe).collect()
}

fn schemas() -> Value {
    let [text, flag, number, any_object] =
        ["string", "boolean", "integer", "object"].map(|kind| json!({"type": kind}));
    let maybe_text = json!({"type": ["string", "null"]});
    let list = |items: Value| json!({"type": "array", "items": items});
    let object = |required: &[&str], properties: Value| json!({"type": "object", "required": required, "properties": properties});
    let mut answer = object(
        &["value"],
        json!({
            "id": maybe_text, "value": {"type": ["string", "boolean", "number"]},
            "reason": maybe_text, "by": maybe_text, "hash": maybe_text,
        }),
    );
    answer["additionalProperties"] = false.into();
    json!({
        "Input": any_object,
        "Payload": {},
        "View": {"type": "object", "description": "For the web monitor; its fields change with the page"},
        "Answer": answer,
        "Error": object(&["code", "error"], json!({"code": text, "error": text})),
        "Status": object(&["status"], json!({"status": text})),
        "Paused": object(&["paused"], json!({"paused": flag})),
        "Receipt": object(&["run", "status"], json!({"run": text, "status": text})),
        "Reply": object(&["nodeId", "hash", "value"], json!({
            "nodeId": text, "hash": text, "value": {}, "reason": text, "by": text, "at": text,
        })),
        "Diagnostic": object(&["level", "code", "message", "file"], json!({
            "level": text, "code": text, "message": text, "file": text, "help": maybe_text,
            "line": {"type": ["integer", "null"]}, "column": {"type": ["integer", "null"]},
        })),
        "Source": object(&["name", "path", "runnable", "diagnostics"], json!({
            "name": text, "path": text, "runnable": flag, "description": maybe_text,
            "diagnostics": list(reference("Diagnostic")), "input": any_object, "trigger": any_object,
            "version": number, "versions": list(number.clone()), "nextFiring": maybe_text,
            "problem": text,
        })),
        "Flows": object(&["flows", "paused"], json!({"flows": list(reference("Source")), "paused": flag})),
        "Workflows": object(&["workflows"], json!({"workflows": list(reference("Source"))})),
        "Summary": object(&["run", "source", "status", "startedAt"], json!({
            "run": text, "source": text, "status": text, "folder": text, "nodes": number,
            "finished": number, "startedAt": text, "updatedAt": text, "tokens": number,
            "cost": {"type": ["number", "null"]},
        })),
        "Page": object(&["runs", "next"], json!({"runs": list(reference("Summary")), "next": maybe_text})),
        "Question": object(&["nodeId", "kind", "prompt", "hash"], json!({
            "nodeId": text, "kind": text, "prompt": text, "hash": text, "choices": list(text.clone()),
            "files": list(text.clone()), "undelivered": maybe_text,
        })),
        "Run": object(&["run", "status"], json!({
            "run": text, "source": text, "status": text, "done": flag, "folder": text,
            "startedAt": text, "updatedAt": text, "nodes": any_object, "context": any_object,
            "steps": any_object, "questions": list(reference("Question")), "trouble": text,
        })),
    })
}
