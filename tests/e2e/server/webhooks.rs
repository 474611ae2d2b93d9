//! Deliveries from other services.

use serde_json::json;

use super::{Site, assert_has};

const BODY: &str = r#"{"n":1}"#;
/// Of [`BODY`] with the secret `open sesame`, made with `openssl dgst -sha256 -hmac`.
const SIGNATURE: (&str, &str) = (
    "X-Hub-Signature-256",
    "sha256=cb9a96c2c28aab67f9939ef212e645c8edce57c96e938169a59dcab817826bec",
);

fn hooked(config: &str) -> Site {
    let site = Site::new();
    site.flow("main", &format!("
        trigger: webhook
        trigger_config: {{webhook_path: /git/push, {config}}}
        context_schema: [{{name: n, type: int, required: true}}]
        steps: [{{id: a, tool: skill.note, args: {{n: ['{{{{ctx.n}}}}', '{{{{ctx.payload}}}}']}}}}]"));
    site
}

#[test]
fn a_signed_delivery_starts_one_run_also_across_a_restart() {
    let mut site = hooked("secret_env: HOOK_SECRET");
    site.set("HOOK_SECRET", "open sesame").boot(&[]);
    let route = "POST /webhooks/git/push";
    let deliver = |site: &Site, id| {
        site.client().send(route, &[SIGNATURE, ("X-GitHub-Delivery", id)], BODY).unwrap().is(202)
    };
    let answers = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| deliver(&site, "first"))).map(|it| it.join().unwrap())
    });
    let run = &answers[0]["run"];
    assert!(answers.iter().all(|answer| answer["run"] == *run));
    site.reaches(run.as_str().unwrap(), "completed");
    site.boot(&[]);
    assert_eq!(deliver(&site, "first"), json!({"run": run, "status": "completed"}));
    assert_ne!(deliver(&site, "second")["run"], *run);

    site.client().send(route, &[SIGNATURE], r#"{"n":2}"#).unwrap().is(401);
    site.client().call(route, &[], BODY).unwrap().is(401);
    site.client().send(route, &[SIGNATURE, ("X-GitHub-Event", "ping")], BODY).unwrap().is(200);
    site.notes_become(json!([[1, {"n": 1}], [1, {"n": 1}]]));
}

#[test]
fn a_secret_that_is_not_set_lets_nobody_in() {
    let mut site = hooked("secret_env: HOOK_SECRET");
    site.boot(&[]);
    site.client().call("POST /webhooks/git/push", &[SIGNATURE], BODY).unwrap().is(401);
    assert_has(&site.listed("main")["problem"], "HOOK_SECRET is not set");
}

#[test]
fn without_a_secret_it_takes_the_token_and_equal_bodies_are_no_duplicates() {
    let mut site = hooked("");
    site.boot(&[]);
    site.client().send("POST /webhooks/git/push", &[SIGNATURE], BODY).unwrap().is(401);
    let body = json!({"n": 5, "undeclared": true});
    (0..2).for_each(|_| drop(site.post("/webhooks/git/push", body.clone()).is(202)));
    assert_has(site.post("/webhooks/git/push", json!({"n": "5"})).is(422), "`n` must be");
    site.notes_become(json!([[5, body], [5, body]]));
}

#[test]
fn a_form_from_github_counts_as_its_json_and_a_whole_fraction_as_an_int() {
    let mut site = hooked("");
    site.boot(&[]);
    let form = "payload=%7B%22n%22%3A2.0%2C%22text%22%3A%22a+b%2B%C3%A9%22%7D";
    site.client().call("POST /webhooks/git/push", &[], form).unwrap().is(202);
    site.notes_become(json!([[2, {"n": 2.0, "text": "a b+é"}]]));
}
