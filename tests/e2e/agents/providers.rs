//! An agent gets the settings and key of one provider, and nothing of the others.

use serde_json::{Value, json};

use super::{in_run, is_recorded, pi_file, with_stub, writing};
use crate::project::{Project, RUN, sh};

/// Runs an agent that shows all that it was given, for a user with four providers.
fn given(settings: Value, flags: &[&str]) -> (String, Project) {
    let mut project = with_stub(
        r#"{ echo "$ARGS"; env; cat "$PI_CODING_AGENT_DIR"/*.json; echo; } | tee seen.txt; say Done"#,
    );
    project.node("show", writing("Show.", "seen.txt", json!({})));
    let models = json!({"providers": {
        "house": {"apiKey": "${HOUSE}", "models": [{"id": "house-model"}]},
        "vault": {"apiKey": "!cat ~/key", "models": [{"id": "vault-model"}]},
    }});
    let auth = json!({"groq": {"type": "api_key", "key": "invented-groq-1"}});
    project.write(project.home.join("key"), "invented-vault-1\n");
    project.write(pi_file("models.json", &project), format!("\u{feff}// mine\r\n{models}"));
    project.write(pi_file("auth.json", &project), auth.to_string());
    project.write(pi_file("settings.json", &project), settings.to_string());
    project.env.push(("HOUSE".into(), "invented-house-1".into()));
    project.env.push(("OPENAI_API_KEY".into(), "invented-openai-1".into()));
    project.run(flags).exits(0);
    (project.read(in_run("seen.txt")), project)
}

#[test]
fn only_the_chosen_providers_key_arrives_and_it_is_masked() {
    let default = json!({"defaultProvider": "groq", "defaultModel": "fast"});
    for (settings, flags, provider) in [
        (json!({}), &[][..], "openai"),
        (default.clone(), &[], "groq"),
        (default.clone(), &["--provider", "OpenAI"], "openai"),
        (default.clone(), &["--model", "openai/gpt"], "openai"),
        (default.clone(), &["--model", "house-model"], "house"),
        (default, &["--model", "vault-model"], "vault"),
    ] {
        let (seen, project) = given(settings, flags);
        let key = format!("invented-{provider}-1");
        assert!(seen.contains(&key) && seen.matches("invented-").count() == 1, "{flags:?}: {seen}");
        let logs = project.piflowctl(&["logs", RUN, "--node", "show"]).says("***");
        assert!(!logs.stdout.contains(&key) && is_recorded(&project, "***"));
    }
}

#[test]
fn pis_own_default_is_left_to_pi_and_the_users_packages_stay_out() {
    let settings = json!({"defaultProvider": "groq", "defaultModel": "fast", "packages": ["mine"]});
    let (seen, _) = given(settings, &[]);
    assert!(seen.contains(r#""defaultModel":"fast""#), "{seen}");
    assert!(!seen.contains("--provider") && !seen.contains("packages"), "{seen}");
}

#[test]
fn broken_settings_are_named() {
    let project = with_stub("");
    project.node("show", writing("Show.", "seen.txt", json!({})));
    project.write(pi_file("models.json", &project), "{\n  \"providers\": ]");
    project.run(&[]).exits(1).says("models.json").says("line 2");
}

#[test]
fn the_nodes_commands_cannot_read_the_agents_key() {
    let project = with_stub("echo x > a.md; say Done");
    let after = sh("! grep -r invented-groq ~");
    project.node("a", writing("Go.", "a.md", json!({"op": [after]})));
    let auth = json!({"groq": {"type": "api_key", "key": "invented-groq-1"}});
    project.write(pi_file("auth.json", &project), auth.to_string());
    project.run(&[]).exits(0);
}
