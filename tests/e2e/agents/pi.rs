//! The real pi.

use piflow_testkit::{API_KEY, Reply};
use serde_json::json;

use super::{assert_ended, in_run, pi_file, with_real_programs, writing};

#[test]
#[ignore = "needs pi"]
fn four_nodes_with_a_parallel_stage() {
    let (project, model) = with_real_programs();
    let after = |deps: &[&str], model: &str| {
        let inject: Vec<_> = deps.iter().map(|id| format!("{{{{RUN}}}}/{id}.md")).collect();
        json!({"deps": deps, "inject": inject, "model": model})
    };
    let nodes = [
        ("plan", json!({})),
        ("code", after(&["plan"], "large")),
        ("docs", after(&["plan"], "medium")),
        ("review", after(&["code", "docs"], "unpriced")),
    ];
    for (id, more) in nodes {
        let (task, file) = (format!("Your task: {id}."), format!("{id}.md"));
        project.node(id, writing(&task, &file, more));
        model.on(&task, [Reply::write(file, format!("text of {id}"))]);
    }
    // Each of the two finishes only once the other has written its file.
    let meet = "until [ -s code.md ] && [ -s docs.md ]; do sleep 0.05; done";
    model.on("task: code", [Reply::bash(meet)]).on("task: docs", [Reply::bash(meet)]);
    model.always("Your task", Reply::text("Done."));

    project.run(&[]).exits(0);
    assert_eq!(project.read(in_run("review.md")), "text of review");
    let review = &model.requests("task: review")[0];
    assert!(review.mentions("text of code") && review.mentions("text of docs"));
    assert_eq!(model.requests("task: plan")[0].model(), "small");
    assert!(model.requests("task: docs")[0].headers.contains_key("anthropic-version"));
    assert_eq!(project.record("plan")["usage"]["cost"], 0.000984);
    assert_eq!(project.record("review")["usage"]["cost"], json!(null));
}

#[test]
#[ignore = "needs pi"]
fn a_loose_match_is_reported_and_a_borrowed_price_is_not() {
    let (project, model) = with_real_programs();
    project.node("loose", writing("Go.", "a.md", json!({"model": "larg"})));
    project.node("new", writing("Go.", "b.md", json!({"model": "novel", "provider": "scripted"})));
    model.answer("Go.", |request| {
        let file = if request.model() == "large" { "a.md" } else { "b.md" };
        [Reply::write(file, "x"), Reply::text("Done.")].get(request.turn()).cloned()
    });

    project.run(&[]).exits(0);
    assert_ended(&project, "loose", "ok", "asked for the model `larg`, but `large` answered");
    assert_eq!(project.record("new")["usage"]["cost"], json!(null));
}

#[test]
#[ignore = "needs pi"]
fn a_model_in_pis_catalogue_finds_its_provider() {
    let (mut project, model) = with_real_programs();
    let mut models = project.json(pi_file("models.json", &project));
    models["providers"]["anthropic"] = json!({"baseUrl": model.origin()});
    project.write(pi_file("models.json", &project), models.to_string());
    project.env.push(("ANTHROPIC_API_KEY".into(), API_KEY.into()));
    project.node("a", writing("Go.", "a.md", json!({"model": "sonnet"})));
    model.on("Go.", [Reply::write("a.md", "x"), Reply::text("Done.")]);

    project.run(&[]).exits(0);
    assert!(model.requests("")[0].model().starts_with("claude-sonnet"));
}

#[test]
#[ignore = "needs pi"]
fn with_no_model_at_all_the_error_says_how_to_get_one() {
    let (project, _) = with_real_programs();
    std::fs::remove_dir_all(project.home.join(".pi")).unwrap();
    project.node("a", writing("Go.", "a.md", json!({})));
    project.run(&[]).exits(1).says("ANTHROPIC_API_KEY");
}

#[test]
#[ignore = "needs pi"]
fn a_usage_limit_is_waited_out_without_a_retry_to_spend() {
    let (project, model) = with_real_programs();
    project.node("a", writing("Go.", "a.md", json!({})));
    let limit = Reply::error(429, "You have hit your usage limit. Try again in 2 seconds.");
    model.on("Go.", [limit, Reply::write("a.md", "x"), Reply::text("Done.")]);
    project.run(&[]).exits(0);
}
