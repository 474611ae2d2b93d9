//! OpenTelemetry traces, sent to a collector on loopback.

use std::net::TcpListener;
use std::process::Command;

use piflow_testkit::Collector;
use piflow_testkit::served::{Client, SERVER_TOKEN, Served};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::observing::reports::{RUN_FLOW, flow_project};
use crate::project::{Output, Project, RUN, TEMPLATE, wait_until};
use crate::steering::WAIT;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const TRACE: &str = "0123456789abcdef0123456789abcdef";
const CALLER: &str = "00000000000000ca";

impl Project {
    /// The long timeout keeps a loaded machine from losing spans.
    fn trace_to(&mut self, collector: &Collector, variables: &[(&str, &str)]) {
        let url = collector.url();
        let usual = [(ENDPOINT, url.as_str()), ("OTEL_EXPORTER_OTLP_TIMEOUT", "60000")];
        self.env.retain(|(name, _)| !name.starts_with("OTEL_") && name != "TRACEPARENT");
        self.env.extend(usual.iter().chain(variables).map(|it| (it.0.into(), it.1.into())));
    }
}

fn one_task() -> Project {
    let project = Project::new();
    project.task("a", &[], "echo > a.txt");
    project
}

fn decode(collector: &Collector) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let mut python = Command::new("python3");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/observing/decode_otlp.py"));
    for (index, export) in collector.received().iter().enumerate() {
        let file = folder.path().join(index.to_string());
        std::fs::write(&file, &export.body).unwrap();
        python.arg(file);
    }
    serde_json::from_str(&Output::from(python.output().unwrap()).exits(0).stdout).unwrap()
}

/// Each span under its parent, which has to be of its trace and to last at least as long.
fn tree(spans: &[Value], parent: &Value) -> Vec<String> {
    let id = parent["id"].as_str().unwrap();
    let mut lines = Vec::new();
    for span in spans.iter().filter(|span| span["parent"] == id) {
        if parent.get("name").is_some() {
            let times = [&parent["start"], &span["start"], &span["end"], &parent["end"]];
            assert!(times.map(|it| it.as_u64().unwrap()).is_sorted(), "{span} in {parent}");
            assert_eq!(span["trace"], parent["trace"]);
        }
        assert_eq!(span["failed"], span.get("error.type").is_some());
        let error = span["error.type"].as_str().map_or(String::new(), |it| format!(": {it}"));
        lines.push(format!("{}{error}", span["name"].as_str().unwrap()));
        lines.extend(tree(spans, span).iter().map(|line| format!("  {line}")));
    }
    lines
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn a_run_is_a_trace_in_the_genai_conventions() {
    let (mut project, collector) = (Project::new(), Collector::start(&[]));
    project.stub_agent(r#"tool write '{"path":"a.txt"}'; echo > a.txt; say Done"#);
    project.agent_task("a", &[], json!({}));
    project.task_with("b", &["a"], "true", json!({"retries": 1}));
    project.trace_to(
        &collector,
        &[
            ("TRACEPARENT", &format!("00-{TRACE}-{CALLER}-01")),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "GZIP"),
            ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "2"),
            ("OTEL_RESOURCE_ATTRIBUTES", "service.name=other, team=a%2Cb"),
            ("OTEL_SERVICE_NAME", "nightly"),
        ],
    );
    project.run(&[]).exits(1);

    assert_eq!(collector.received()[1].headers["content-encoding"], "gzip");
    let spans = decode(&collector);
    assert_eq!(
        tree(&spans, &json!({"id": CALLER})),
        [
            "invoke_workflow demo: failed",
            "  invoke_agent a",
            "  node b: contract",
            "  node b: contract"
        ]
    );
    let expected = json!({
        "trace": TRACE, "service.name": "nightly", "team": "a,b", "piflow.run.id": "one",
        "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "a",
        "gen_ai.usage.input_tokens": 200, "gen_ai.usage.cache_read.input_tokens": 80,
        "gen_ai.usage.output_tokens": 40, "gen_ai.response.finish_reasons": ["stop"],
        "piflow.agent.cost_usd": 0.002, "piflow.agent.tool_calls": 1,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&spans[0][key], value, "{key}");
    }
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn a_flow_has_a_span_for_each_call_and_its_child_run_below_one() {
    let mut project = flow_project(&[
        "id: list, args: {all: [1, 2]}",
        "id: each, for_each: '{{list.output.all}}', args: {n: '{{item}}'}",
    ]);
    let collector = Collector::start(&[]);
    project.write("flows/inner.yaml", project.read("flows/main.yaml").replace("main", "inner"));
    let outer = "tool_allowlist: [flow.inner, skill.echo], steps: [{id: sub, tool: flow.inner}]";
    project.write("flows/main.yaml", format!("flow: {{name: main, {outer}}}"));
    project.trace_to(&collector, &[]);
    project.piflowctl(&RUN_FLOW).exits(0);
    assert_eq!(
        tree(&decode(&collector), &json!({"id": ""})),
        [
            "invoke_workflow main",
            "  node sub",
            "    execute_tool flow.inner",
            "      invoke_workflow inner",
            "        node list",
            "          execute_tool skill.echo",
            "        node each",
            "          execute_tool skill.echo",
            "          execute_tool skill.echo",
        ]
    );
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn the_next_driver_ends_the_trace_of_one_that_crashed() {
    let (mut project, collector) = (one_task(), Collector::start(&[]));
    project.task("slow", &["a"], &format!("{WAIT}; echo > slow.txt"));
    project
        .node("ask", json!({"deps": ["slow"], "checkpoint": {"kind": "confirm", "prompt": "Go?"}}));
    project.trace_to(&collector, &[("OTEL_BSP_SCHEDULE_DELAY", "20")]);
    let driver = project.start_run(&[]);
    project.wait_for("slow", "running");
    wait_until("a span comes while the run goes on", || !collector.received().is_empty());
    driver.signal(Signal::KILL);
    driver.finish();
    project.release();
    project.run(&["--no-wait"]).exits(3);
    project.piflowctl(&["reply", RUN, "ask", "no"]).exits(0);
    project.run(&[]).exits(1);
    assert_eq!(
        tree(&decode(&collector), &json!({"id": ""})),
        [
            "invoke_workflow demo: crash",
            "  node a",
            "  node slow: crash",
            "invoke_workflow demo",
            "  node slow",
            "  node ask",
            "invoke_workflow demo: failed",
            "  question ask: refused",
        ]
    );
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn the_server_sends_a_trace_for_each_run_before_it_stops() {
    let (mut project, collector) = (one_task(), Collector::start(&[]));
    // So that only stopping sends them.
    project.trace_to(&collector, &[("OTEL_BSP_SCHEDULE_DELAY", "600000")]);
    project.env.push(("PIFLOW_TOKEN".into(), SERVER_TOKEN.into()));
    let mut served = Served::start(&mut project.command(&["serve"])).unwrap();
    for _ in 0..2 {
        let mut client = Client::connect(&served.address).unwrap();
        client.call("POST /api/workflows/demo/run?wait=true", &[], "").unwrap().is(200);
    }
    kill_process(Pid::from_child(&served.child), Signal::TERM).unwrap();
    assert!(served.child.wait().unwrap().success());
    let spans = decode(&collector);
    assert_eq!(tree(&spans, &json!({"id": ""})), ["invoke_workflow demo", "  node a"].repeat(2));
    assert!(spans.iter().any(|span| span["trace"] != spans[0]["trace"]));
}

#[test]
fn no_prompt_reply_argument_or_secret_is_sent() {
    let (mut project, collector) = (Project::new(), Collector::start(&[]));
    project.stub_agent(
        r#"tool read '{"path":"private-path"}'; echo private-stderr >&2; say private-reply
        MODEL=model-sk-invented; fail private-error"#,
    );
    project.agent_task("a", &[], json!({"prompt": "private-prompt {{arg.topic}}"}));
    project.trace_to(&collector, &[("SOME_API_KEY", "sk-invented")]);
    project.run(&["--arg", "topic=private-topic"]).exits(1).says("private-error");
    let [export] = &collector.received()[..] else { panic!("not one export") };
    assert!(export.mentions("invoke_agent a"));
    assert!(!export.mentions("private") && !export.mentions("sk-invented"), "{export:?}");
}

#[test]
fn the_variables_say_where_to_send_and_whether() {
    let mut project = one_task();
    let mut exports = |variables: &[(&str, &str)]| {
        let collector = Collector::start(&[]);
        let values =
            Vec::from_iter(variables.iter().map(|it| it.1.replace("URL", &collector.url())));
        let variables =
            Vec::from_iter(variables.iter().zip(&values).map(|(it, value)| (it.0, &**value)));
        project.trace_to(&collector, &variables);
        assert_eq!(project.piflowctl(&["run", TEMPLATE]).exits(0).stderr, "");
        collector.received()
    };
    let based = exports(&[
        (ENDPOINT, "URL/otlp/"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20aW52ZW50ZWQ=, x-team = a"),
    ]);
    assert_eq!(based[0].path, "/otlp/v1/traces");
    let header = |name: &str| based[0].headers[name].to_str().unwrap();
    assert_eq!(
        ["authorization", "x-team", "content-type"].map(header),
        ["Basic aW52ZW50ZWQ=", "a", "application/x-protobuf"]
    );
    assert_eq!(exports(&[("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "URL")])[0].path, "/");

    let unsampled = format!("00-{TRACE}-{CALLER}-00");
    let by_ratio = ("OTEL_TRACES_SAMPLER", "traceidratio");
    for (variables, count) in [
        (&[(ENDPOINT, "")][..], 0),
        (&[("OTEL_SDK_DISABLED", "True")], 0),
        (&[("OTEL_TRACES_EXPORTER", "none")], 0),
        (&[by_ratio, ("OTEL_TRACES_SAMPLER_ARG", "0")], 0),
        (&[("TRACEPARENT", &unsampled)], 0),
        (&[("TRACEPARENT", &unsampled), by_ratio], 1),
        (&[("TRACEPARENT", "00-broken-00")], 1),
    ] {
        assert_eq!(exports(variables).len(), count, "{variables:?}");
    }
}

#[test]
fn only_a_passing_refusal_is_tried_again() {
    let mut project = one_task();
    let partial = b"\x0a\x09\x08\x01\x12\x05old\x1b!";
    for (answer, tries, complaint) in [
        ((503, &b""[..]), 2, ""),
        ((400, b""), 1, "400 Bad Request"),
        ((200, partial), 1, r"rejected some: old\u{1b}!"),
    ] {
        let collector = Collector::start(&[answer]);
        project.trace_to(&collector, &[]);
        let output = project.run(&[]).exits(0).says(complaint);
        assert_eq!((collector.received().len(), output.stderr.is_empty()), (tries, tries == 2));
    }
}

#[test]
fn a_bad_setting_or_a_silent_collector_is_told_and_the_run_passes() {
    let (mut project, collector) = (one_task(), Collector::start(&[]));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}/invented-key", silent.local_addr().unwrap());
    for (variables, complaint) in [
        (&[(ENDPOINT, "invented-key:4318")][..], "ENDPOINT must be a URL"),
        (&[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")], "PROTOCOL must be `http/protobuf`"),
        (&[("OTEL_EXPORTER_OTLP_HEADERS", "invented-key")], "HEADERS must be `key=value"),
        (&[("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent.pem")], "CERTIFICATE must be a file"),
        (&[(ENDPOINT, &silent), ("OTEL_EXPORTER_OTLP_TIMEOUT", "")], "did not take them in time"),
    ] {
        project.trace_to(&collector, variables);
        let output = project.run(&[]).exits(0).says(complaint);
        assert!(!output.stderr.contains("invented-key"), "{}", output.stderr);
    }
    assert!(collector.received().is_empty());
}
