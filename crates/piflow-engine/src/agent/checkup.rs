//! The doctor's look at executors, keys and tiers. Contacts no model.

use std::path::Path;

use piflow_core::plan::{Agent, Executor, ModelChoice};

use super::builtin::Model;
use super::programs::{self, PiConfig, Program};
use super::routing::usual_executor;
use super::{Defaults, Router, Tiers, home};
use crate::doctor::{Finding, Health};
use crate::http;

pub fn checkup(piflow_home: &Path) -> Vec<Finding> {
    let router = Router::load(piflow_home, Defaults::default());
    let builtin = |model| -> Result<String, String> {
        let agent = Agent { executor: Some(Executor::Builtin), model, ..Agent::default() };
        let config = PiConfig::read()?;
        let route = router.route("", &agent, None).map_err(|error| error.to_string())?;
        Model::find(&config, &route).map(|model| describe(&model))
    };
    let needs_builtin = usual_executor() == Executor::Builtin;
    // pi has providers and logins of which the built-in executor knows nothing.
    let finding = |subject: &str, result: Result<String, String>| match result {
        Err(why) if !needs_builtin => {
            Finding::new(subject, Health::Absent, format!("on builtin: {why}"))
        }
        result => Finding::of(subject, result),
    };
    let usual = if needs_builtin { "builtin, as pi is not on PATH" } else { "pi, found on PATH" };
    let mut findings = vec![Finding::new("default executor", Health::Good, usual)];
    findings.extend(programs::ALL.map(installation));
    findings.push(match PiConfig::read() {
        Ok(_) => match builtin(ModelChoice::Default) {
            // A local server is set up by its address alone, and each run names a model.
            Err(_) if builtin(ModelChoice::Model("any".into())).is_ok() => {
                let words = "no default model; give `run` one with `--model NAME`";
                Finding::new("builtin", Health::Absent, words)
            }
            result => finding("builtin", result),
        },
        Err(why) => Finding::of("pi's settings", Err(why)),
    });
    let absent = |words: &str| Finding::new("tiers", Health::Absent, words);
    match Tiers::read(piflow_home) {
        Err(error) => {
            findings.push(Finding::of("tiers", Err(format!("{error}; mend or delete it"))))
        }
        Ok(tiers) if tiers.tiers.is_empty() => {
            findings.push(absent("none is set; run `piflowctl model set fast MODEL`"));
        }
        Ok(tiers) if !tiers.active => {
            findings.push(absent("switched off; run `piflowctl model activate`"))
        }
        Ok(tiers) => findings.extend(tiers.tiers.iter().map(|(tier, model)| {
            let subject = format!("tier {tier}");
            match model.trim() {
                "" => Finding::of(
                    &subject,
                    Err(format!("it is blank; run `piflowctl model set {tier} MODEL`")),
                ),
                _ if needs_builtin => finding(&subject, builtin(ModelChoice::Model(model.clone()))),
                model => Finding::new(&subject, Health::Good, model),
            }
        })),
    }
    findings
}

fn installation(program: &dyn Program) -> Finding {
    let name = program.name();
    match (programs::check_installed(program), programs::find_on_path(name)) {
        (Err(why), None) => Finding::new(name, Health::Absent, why),
        (checked, path) => {
            let mute = |why| format!("`{name} --version` failed, as {why}; run it to see why");
            let starts = checked.and_then(|()| home::ask(name, &["--version"]).map_err(mute));
            Finding::of(name, starts.map(|_| path.unwrap_or_default().display().to_string()))
        }
    }
}

fn describe(model: &Model) -> String {
    let key = model
        .key
        .as_ref()
        .map_or("no key".into(), |_| format!("the key from {}", model.key_source));
    let price =
        if model.has_price() { "" } else { "; it has no price, so its cost will be unknown" };
    format!("{} at {}, with {key}{price}", model.id, http::origin(&model.url))
}
