//! A login that an agent renews stays valid for the user.

use std::os::unix::fs::PermissionsExt;

use piflow_testkit::{API_KEY, REFRESH_TOKEN, Reply};
use serde_json::{Value, json};

use super::{in_run, is_recorded, pi_file, rename_stub, with_real_programs, with_stub, writing};
use crate::project::{Project, wait_until};

fn login(number: u32) -> Value {
    let (access, refresh) = (format!("invented-a{number}"), format!("invented-r{number}"));
    json!({"type": "oauth", "access": access, "refresh": refresh, "expires": number})
}

/// A user logged in to `xai`, and an agent that leaves `left` in its own credentials file.
fn renewing(left: &Value, then: &str) -> Project {
    let project = with_stub(&format!(
        r#"echo '{left}' > "$PI_CODING_AGENT_DIR/auth.json"; echo x > a.md; {then}
        say Done; cat "$PI_CODING_AGENT_DIR/auth.json" >&2"#
    ));
    project.node("a", writing("Go.", "a.md", json!({"provider": "xai"})));
    let auth = json!({"xai": login(1), "meta": login(9)});
    project.write(pi_file("auth.json", &project), auth.to_string());
    project
}

#[test]
fn only_the_renewed_tokens_come_back() {
    let mut left = json!({"xai": login(2), "meta": {"type": "api_key", "key": "!date"}});
    left["xai"]["type"] = json!("api_key");
    left["xai"]["key"] = json!("!date");
    let project = renewing(&left, "");
    project.run(&[]).exits(0);
    let file = pi_file("auth.json", &project);
    assert_eq!(project.json(&file), json!({"xai": login(2), "meta": login(9)}));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(is_recorded(&project, "api_key") && !is_recorded(&project, "invented-"));
}

#[test]
fn claude_code_and_codex_logins_come_back_too() {
    let claude = |n: u32| {
        let (access, refresh) = (format!("access-{n}"), format!("refresh-{n}"));
        json!({"claudeAiOauth": {"accessToken": access, "refreshToken": refresh, "expiresAt": n}})
    };
    let codex = |n: u32| {
        let tokens =
            json!({"access_token": format!("access-{n}"), "refresh_token": format!("refresh-{n}")});
        json!({"tokens": tokens, "last_refresh": format!("2027-01-0{n}T00:00:00Z")})
    };
    for (executor, program, file, [old, new]) in [
        ("claude-code", "claude", ".claude/.credentials.json", [1, 2].map(claude)),
        ("codex", "codex", ".codex/auth.json", [1, 2].map(codex)),
    ] {
        let project = with_stub(&format!("grep -q refresh-1 ~/{file} && echo '{new}' > ~/{file}"));
        rename_stub(&project, program);
        project.node("a", json!({"prompt": "Go.", "executor": executor}));
        project.write(project.home.join(file), old.to_string());
        // The attempt fails, and the login must survive that.
        project.run(&[]).exits(1);
        assert_eq!(project.json(project.home.join(file)), new);
    }
}

#[test]
fn a_login_that_the_user_made_meanwhile_stands() {
    let project = renewing(&json!({"xai": login(2)}), "until [ -e go ]; do sleep 0.02; done");
    std::thread::scope(|scope| {
        scope.spawn(|| project.run(&[]).exits(0));
        let written = project.root.join(in_run("a.md"));
        wait_until("the agent runs", || written.metadata().is_ok_and(|it| it.len() > 0));
        project.write(pi_file("auth.json", &project), json!({"xai": login(3)}).to_string());
        project.write(in_run("go"), "");
    });
    assert_eq!(project.json(pi_file("auth.json", &project)), json!({"xai": login(3)}));
}

#[test]
#[ignore = "needs pi"]
fn parallel_nodes_renew_an_expired_login_once() {
    let (project, model) = with_real_programs();
    let small = json!({"id": "small", "api": "openai-completions", "baseUrl": model.base_url()});
    let gateway = json!({"oauth": "radius", "baseUrl": model.base_url(), "models": [small]});
    let models = json!({"providers": {"gateway": gateway}});
    let mut expired = login(1);
    expired["refresh"] = json!(REFRESH_TOKEN);
    expired["gateway"] = json!(model.origin());
    project.write(pi_file("models.json", &project), models.to_string());
    project.write(pi_file("auth.json", &project), json!({"gateway": expired}).to_string());
    for id in ["a", "b", "c"] {
        project.node(id, json!({"prompt": "Go.", "model": "small"}));
    }
    model.always("Go.", Reply::returning(json!({"status": "ok"})));

    project.run(&[]).exits(0);
    let renewed = &project.json(pi_file("auth.json", &project))["gateway"];
    assert!(renewed["access"] == API_KEY && renewed["refresh"] != REFRESH_TOKEN, "{renewed}");
}
