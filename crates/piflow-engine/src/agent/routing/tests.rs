use piflow_core::plan::{Escalation, Work};
use serde_json::{Value, json};

use super::*;

fn router(tiers: Value, defaults: Defaults) -> Router {
    let home = tempfile::tempdir().unwrap();
    let write = |name, text: String| std::fs::write(home.path().join(name), text).unwrap();
    write("model-tiers.json", format!("\u{feff}{tiers}"));
    write("settings.json", json!({"defaultProvider": "one", "defaultModel": "small"}).to_string());
    let models = r#"{"providers": { // pi allows comments
        "one": {"models": [{"id": "small"}]}, "two": {"models": [{"id": "small"}, {"id": "big"}]},
    }}"#;
    write("models.json", models.into());
    let pi = OnceLock::from(PiConfig::read_from(home.path().into()));
    Router { pi, usual_executor: Executor::Pi.into(), ..Router::load(home.path(), defaults) }
}

fn tiers() -> Value {
    let tiers = json!({"fast": "small", "deep": "big", "sharp": "claude-x", "blank": " "});
    json!({"active": true, "tiers": tiers, "claude": {"deep": "opus"}})
}

fn on(model: ModelChoice) -> Agent {
    Agent { model, ..Agent::default() }
}

fn tier(name: &str) -> ModelChoice {
    ModelChoice::Tier(name.into())
}

fn node(id: &str, agent: Agent) -> Node {
    Node { id: id.into(), work: Work::Agent(agent.into()), ..Node::default() }
}

fn chosen(router: &Router, agent: &Agent) -> String {
    let route = router.route("a", agent, None).unwrap();
    format!("{}/{}", route.provider.unwrap_or_default(), route.model.unwrap_or_default())
}

#[test]
fn the_node_comes_before_the_run() {
    let (provider, model) = (Some("two".into()), Some("other".into()));
    let router = router(tiers(), Defaults { provider, model, ..Defaults::default() });
    assert_eq!(chosen(&router, &Agent::default()), "two/other");
    assert_eq!(chosen(&router, &on(tier("fast"))), "two/small");
    assert_eq!(chosen(&router, &Agent { provider: Some("x".into()), ..on(tier("deep")) }), "x/big");
    assert_eq!(chosen(&router, &on(ModelChoice::TierOrModel("deep".into()))), "two/big");
    assert_eq!(chosen(&router, &on(ModelChoice::TierOrModel("new".into()))), "two/new");
}

#[test]
fn a_provider_is_passed_only_if_chosen_or_listing_the_model() {
    let router = router(tiers(), Defaults::default());
    assert_eq!(chosen(&router, &Agent::default()), "/");
    assert_eq!(chosen(&router, &on(ModelChoice::Model("new".into()))), "/new");
    assert_eq!(chosen(&router, &on(tier("fast"))), "one/small");

    let agent = Agent { provider: Some("one".into()), ..Agent::default() };
    let escalated = router.route("a", &agent, Some(&tier("deep"))).unwrap();
    assert_eq!(escalated.provider.as_deref(), Some("two"));
}

#[test]
fn claude_code_takes_only_its_own_models_from_the_tiers() {
    let node_executors = [("a".into(), Executor::ClaudeCode)].into();
    let defaults = Defaults { executor: Some(Executor::Pi), node_executors, ..Defaults::default() };
    let router = router(tiers(), Defaults { model: Some("small".into()), ..defaults });
    let models = ["deep", "sharp", "fast", "unknown"].map(|name| chosen(&router, &on(tier(name))));
    assert_eq!(models, ["/opus", "/claude-x", "/", "/"]);
}

#[test]
fn an_unusable_tier_names_its_remedy() {
    let mut escalating = node("a", Agent::default());
    escalating.recovery.escalate = Some(Escalation { model: tier("blank"), evidence: vec![] });
    for (tiers, node, remedy) in [
        (tiers(), node("a", on(tier("huge"))), "piflowctl model set huge <model>"),
        (tiers(), escalating, "piflowctl model set blank <model>"),
        (json!({"tiers": {"fast": "small"}}), node("a", on(tier("fast"))), "model activate"),
        (json!({"tiers": 3}), node("a", on(tier("fast"))), "model-tiers.json: invalid type"),
    ] {
        let plan = Plan { nodes: vec![node], ..Plan::default() };
        let errors = router(tiers, Defaults::default()).check_models(&plan);
        assert!(matches!(&errors[..], [error] if error.to_string().contains(remedy)), "{errors:?}");
    }
}

#[test]
fn a_judge_may_not_share_the_model_that_its_producer_gets_by_default() {
    let errors = |judge: &str| {
        let judge = node("judge", Agent { judges: Some("a".into()), ..on(tier(judge)) });
        let plan = Plan { nodes: vec![node("a", Agent::default()), judge], ..Plan::default() };
        router(tiers(), Defaults::default()).check_models(&plan)
    };
    assert!(matches!(&errors("fast")[..], [RouteError::SharedModel { .. }]));
    assert_eq!(errors("deep"), []);
}

#[test]
fn writing_the_tiers_keeps_keys_that_we_do_not_know() {
    let home = tempfile::tempdir().unwrap();
    assert_eq!(Tiers::read(home.path()).unwrap(), Tiers::default());
    std::fs::write(Tiers::path(home.path()), r#"{"note": "mine"}"#).unwrap();
    let mut tiers = Tiers::read(home.path()).unwrap();
    tiers.tiers.insert("fast".into(), "small".into());
    tiers.write(home.path()).unwrap();
    let written: Value =
        serde_json::from_slice(&std::fs::read(Tiers::path(home.path())).unwrap()).unwrap();
    assert_eq!(written, json!({"active": false, "tiers": {"fast": "small"}, "note": "mine"}));
}
