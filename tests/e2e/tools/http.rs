//! Servers and webhooks reached over HTTP.

use piflow_core::plan::Channel;
use piflow_engine::notify;
use piflow_engine::secrets::Secrets;
use piflow_testkit::mcp::{CurrentStub, HttpStub};
use serde_json::json;

use super::{Bench, TOKEN, mentions, not_executed, unknown};
use crate::project::wait_until;

#[test]
fn an_expired_session_is_replaced_and_the_call_runs_once() {
    let (bench, stub) = (Bench::new(), HttpStub::start());
    let headers = json!({"Authorization": format!("Bearer {TOKEN}")});
    let server = bench.server(json!({"type": "http", "url": stub.url("/mcp"), "headers": headers}));
    assert_eq!(bench.value(&server, "echo", json!({"n": 1})), json!({"n": 1}));
    stub.expire_sessions();
    assert_eq!(bench.value(&server, "echo", json!({"n": 2})), json!({"n": 2}));

    let calls = stub.received();
    assert_eq!((calls.len(), stub.sessions()), (2, 2));
    assert_eq!(calls[1].headers["authorization"], format!("Bearer {TOKEN}"));
    assert_ne!(bench.host.secrets.mask(TOKEN), TOKEN);
}

#[test]
fn a_server_of_the_current_version_works() {
    let (bench, stub) = (Bench::new(), CurrentStub::start());
    let server = bench.server(json!({"url": stub.url()}));
    assert_eq!(bench.tools(&server).unwrap()[0].name, "echo");
    assert_eq!(bench.value(&server, "echo", json!({"n": 1})), json!({"n": 1}));
}

#[test]
fn only_a_refusal_counts_as_not_executed() {
    let (bench, stub) = (Bench::new(), HttpStub::start());
    let server = bench.server(json!({"url": stub.url("/mcp")}));
    let status = |code: u16| server.call("status", json!({"code": code}), bench.limit());
    mentions(&not_executed(status(401)), &["401", "`headers`"]);
    mentions(&not_executed(status(429)), &["429"]);
    mentions(&unknown(status(502)), &["502"]);
    mentions(&unknown(server.call("cut_off", json!({}), bench.limit())), &["without answering"]);
    mentions(&unknown(server.call("fault", json!({}), bench.limit())), &["Internal server error"]);
    assert_eq!(stub.received().len(), 5);
}

#[test]
fn a_call_that_loses_its_session_or_its_server_is_unknown() {
    let (bench, stub) = (Bench::new(), HttpStub::start());
    let server = bench.server(json!({"url": stub.url("/mcp")}));
    let call = |tool| server.call(tool, json!({}), bench.limit());
    std::thread::scope(|scope| {
        let in_flight = scope.spawn(|| call("stream_on"));
        wait_until("the call arrives", || stub.received().len() == 1);
        stub.expire_sessions();
        bench.value(&server, "echo", json!({}));
        mentions(&unknown(in_flight.join().unwrap()), &["ended the session"]);
        mentions(&unknown(call("lose_session")), &["ended the session"]);
        assert_eq!(stub.received().len(), 3);

        let in_flight = scope.spawn(|| call("send_invoice"));
        wait_until("the call arrives", || stub.received().len() == 4);
        drop(stub);
        mentions(&unknown(in_flight.join().unwrap()), &["dropped the connection"]);
    });
}

#[test]
fn a_wrong_address_is_reported_without_its_path() {
    let (bench, stub) = (Bench::new(), HttpStub::start());
    let reason = bench.tools(&bench.server(json!({"url": stub.url("/hidden")}))).unwrap_err();
    mentions(&reason, &[&stub.url(""), "404", "`url`"]);
    assert!(!reason.contains("hidden"), "{reason}");
}

#[test]
fn a_webhook_gets_one_masked_post() {
    let (stub, secrets) = (HttpStub::start(), Secrets::default());
    secrets.add(TOKEN);
    let headers = [("X-Team".into(), "${PIFLOW_TEST_UNSET:-blue}".into())].into();
    let channel = Channel { url: stub.url("/hook/200/key"), headers };
    notify::send(&channel, &json!({"node": "ship", "text": TOKEN}), &secrets).unwrap();

    let [post] = &stub.received()[..] else { panic!("{:?}", stub.received()) };
    assert_eq!(post.headers["x-team"], "blue");
    assert_eq!(post.body, json!({"node": "ship", "text": secrets.mask(TOKEN)}));
}

#[test]
fn a_failed_webhook_is_tried_once_and_reported_without_its_path() {
    let stub = HttpStub::start();
    let send = |url| {
        let channel = Channel { url, headers: Default::default() };
        notify::send(&channel, &json!({}), &Secrets::default())
    };
    let answered = |status| Err(format!("{} answered {status}", stub.url("")));
    assert_eq!(send(stub.url("/hook/500/key")), answered("500 Internal Server Error"));
    assert_eq!(send(stub.url("/hook/302/key")), answered("302 Found"));
    assert_eq!(stub.received().len(), 2);
    assert_eq!(send(stub.url("/hook/307/key")), Ok(()));
    mentions(&send("$PIFLOW_TEST_UNSET".into()).unwrap_err(), &["PIFLOW_TEST_UNSET is not set"]);
}
