//! The user's pi settings, and the part of them that one agent gets: a single provider.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use indexmap::IndexSet;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::providers;
use crate::agent::builtin::moved_to;
use crate::agent::home::{self, LoginFormat, pick, read_json};
use crate::agent::programs::facts::Price;
use crate::agent::programs::{Setup, items, keys};
use crate::agent::{Route, Setback, failed_to};
use crate::secrets::is_secret_name;
use crate::sync::lock;

pub const FOLDER_VARIABLE: &str = "PI_CODING_AGENT_DIR";
/// What bears on talking to a model. The rest is about the terminal, or loads the user's own code.
const SHARED_SETTINGS: &[&str] = &[
    "compaction",
    "defaultThinkingLevel",
    "httpIdleTimeoutMs",
    "httpProxy",
    "images",
    "modelThinkingLevels",
    "retry",
    "shellPath",
    "thinkingBudgets",
    "transport",
    "websocketConnectTimeoutMs",
];
const DEFAULT_CONTEXT_WINDOW: u64 = 128_000;

#[derive(Default)]
pub struct PiConfig {
    pub folder: PathBuf,
    pub settings: Value,
    pub models: Value,
    pub auth: Value,
}

impl PiConfig {
    pub fn read() -> Result<Self, String> {
        Self::read_from(home::user_folder(FOLDER_VARIABLE, ".pi/agent"))
    }

    pub fn read_from(folder: PathBuf) -> Result<Self, String> {
        let read = |name| read_json(&folder.join(name));
        let (settings, models) = (read("settings.json")?, read("models.json")?);
        Ok(Self { settings, models, auth: read("auth.json")?, folder })
    }

    /// The providers in `models.json` that list a model.
    pub fn listing(&self, model: &str) -> Vec<&str> {
        let providers = keys(&self.models["providers"]);
        providers.filter(|provider| self.listed(provider, model).is_some()).collect()
    }

    /// The model in the settings, unless it belongs to a provider other than the one given.
    pub fn default_model(&self, provider: Option<&str>) -> Option<&str> {
        let applies = provider.is_none_or(|name| self.settings["defaultProvider"] == name);
        self.settings["defaultModel"].as_str().filter(|_| applies)
    }

    /// Fills the private settings folder with what the attempt's provider needs.
    pub fn lend(&self, setup: &mut Setup) -> Result<(), Setback> {
        let route = setup.invocation.route;
        let provider = self.provider(route);
        let mut settings = pick(&self.settings, SHARED_SETTINGS);
        // Keeping a cache warm costs money that no event reports.
        settings["cacheWarming"] = json!("off");
        if let Some(model) = provider.and_then(|name| self.default_model(Some(name))) {
            settings["defaultProvider"] = json!(provider);
            settings["defaultModel"] = json!(model);
        }
        setup.write("settings.json", &settings)?;
        setup.pass(&["PI_CACHE_RETENTION", "PI_PACKAGE_DIR"]);
        self.lend_search_programs(setup)?;
        let Some(provider) = provider else { return Ok(()) };

        let model = route.model.as_deref().or(settings["defaultModel"].as_str());
        if let Some(listed) = model.and_then(|model| self.listed(provider, model)) {
            let window = listed["contextWindow"].as_u64();
            setup.facts.context_window = window.or(Some(DEFAULT_CONTEXT_WINDOW));
            if listed["cost"].is_object() {
                setup.facts.price = Price::Declared;
            }
        }
        self.lend_provider(provider, setup)
    }

    fn lend_provider(&self, provider: &str, setup: &mut Setup) -> Result<(), Setback> {
        self.check_server(provider)?;
        let (key_variables, other_variables) = providers::variables(provider);
        setup.pass(&[key_variables, other_variables].concat());
        let mut models = pick(&self.models["providers"], &[provider]);
        resolve_keys(&mut models, &self.folder.join("models.json"), setup)?;
        setup.write("models.json", json!({"providers": models}))?;
        // A cache of the provider's catalogue, which pi can do without.
        let store = read_json(&self.folder.join("models-store.json")).unwrap_or_default();
        setup.write("models-store.json", pick(&store, &[provider]))?;

        if self.auth[provider]["type"] != "oauth" {
            let mut auth = pick(&self.auth, &[provider]);
            resolve_keys(&mut auth, &self.folder.join("auth.json"), setup)?;
            return Ok(setup.write("auth.json", auth)?);
        }
        let entry = provider.replace('~', "~0").replace('/', "~1");
        let format = LoginFormat {
            file: "auth.json",
            keys: &[provider],
            renewed: ["access", "refresh", "expires"].map(|it| format!("/{entry}/{it}")).into(),
            expiry: &|auth| Timestamp::from_millisecond(auth[provider]["expires"].as_i64()?).ok(),
        };
        setup.lend_login(&self.folder, format)
    }

    /// A key in the environment belongs to the server that the environment names.
    fn check_server(&self, provider: &str) -> Result<(), String> {
        let own = &self.models["providers"][provider];
        let is_in_files = self.auth[provider].is_object()
            || own["baseUrl"].is_string()
            || own["apiKey"].is_string();
        if is_in_files || moved_to(provider).is_none() {
            return Ok(());
        }
        Err(format!(
            "pi does not read {}_BASE_URL, and would send the prompt and the key to `{provider}` \
             itself. Pass `--executor builtin`, or give `{provider}` a `baseUrl` in {}",
            provider.to_uppercase(),
            self.folder.join("models.json").display()
        ))
    }

    /// pi downloads `rg` and `fd` into its folder for users who lack them.
    fn lend_search_programs(&self, setup: &mut Setup) -> Result<(), Setback> {
        if let Ok(programs) = self.folder.join("bin").canonicalize() {
            let link = setup.invocation.folder.join("bin");
            std::os::unix::fs::symlink(&programs, &link).map_err(failed_to("create", &link))?;
            setup.reads.push(programs);
        }
        Ok(())
    }

    /// The provider that pi would use with the user's whole set-up. `None` if it has none.
    fn provider<'a>(&'a self, route: &'a Route) -> Option<&'a str> {
        let default = self.settings["defaultProvider"].as_str();
        let known = default.into_iter().chain(providers::names().map(|name| -> &str { name }));
        let known = known.chain(keys(&self.models["providers"])).chain(keys(&self.auth));
        let known: IndexSet<_> = known.collect();
        let spelled = |name: &str| known.iter().copied().find(|it| it.eq_ignore_ascii_case(name));
        if let Some(chosen) = &route.provider {
            return spelled(chosen).or(Some(chosen));
        }
        let ready: Vec<_> = known.iter().copied().filter(|name| self.is_set_up(name)).collect();
        let Some(model) = &route.model else { return ready.first().copied() };
        let prefix = model.split_once('/').and_then(|(prefix, _)| spelled(prefix));
        let named = prefix.filter(|name| ready.contains(name));
        let offering = || (ready.len() > 1).then(|| offering(model, &ready)).flatten();
        named.or_else(offering).or(ready.first().copied())
    }

    fn is_set_up(&self, provider: &str) -> bool {
        self.auth[provider].is_object()
            || self.models["providers"][provider]["apiKey"].is_string()
            || providers::variables(provider).0.iter().any(|it| home::variable(it).is_some())
    }

    fn listed(&self, provider: &str, model: &str) -> Option<&Value> {
        let models = items(&self.models["providers"][provider]["models"]);
        models.iter().find(|listed| listed["id"] == model)
    }
}

/// Which of several providers offers a model. Only pi knows its catalogue, so it is asked, once.
fn offering<'a>(model: &str, providers: &[&'a str]) -> Option<&'a str> {
    static CATALOGUES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut catalogues = lock(&CATALOGUES);
    let catalogue = catalogues.entry(providers.join(" ")).or_insert_with(|| {
        let arguments = ["--offline", "--no-approve", "--no-extensions", "--list-models"];
        home::ask("pi", &arguments).unwrap_or_default()
    });
    let rows = catalogue.lines().map(|row| row.split_whitespace().take(2).collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter_map(|row| <[&str; 2]>::try_from(row).ok()).collect();
    let find = |matches: &dyn Fn(&str) -> bool| {
        let offers = |name: &&str| rows.iter().any(|[it, id]| it == name && matches(id));
        providers.iter().copied().find(offers)
    };
    let bare = model.rsplit_once(':').map_or(model, |(bare, _level)| bare).to_lowercase();
    find(&|id| id == model || id == bare).or_else(|| find(&|id| id.to_lowercase().contains(&bare)))
}

/// Makes the keys and headers in a provider's settings work in the jail, and known as secrets.
fn resolve_keys(settings: &mut Value, file: &Path, setup: &mut Setup) -> Result<(), String> {
    let fields = match settings {
        Value::Array(list) => {
            return list.iter_mut().try_for_each(|it| resolve_keys(it, file, setup));
        }
        Value::Object(fields) => fields,
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => return Ok(()),
    };
    for (name, value) in fields {
        match (name.as_str(), value) {
            ("apiKey" | "key", Value::String(key)) => resolve_key(key, true, file, setup)?,
            ("headers" | "env", Value::Object(pairs)) => {
                for (name, value) in pairs {
                    let is_secret =
                        name.eq_ignore_ascii_case("authorization") || is_secret_name(name);
                    if let Value::String(value) = value {
                        resolve_key(value, is_secret, file, setup)?;
                    }
                }
            }
            (_, value) => resolve_keys(value, file, setup)?,
        }
    }
    Ok(())
}

/// A value is `!command`, or text in which `$NAME` and `${NAME}` are variables.
fn resolve_key(
    value: &mut String,
    is_secret: bool,
    file: &Path,
    setup: &mut Setup,
) -> Result<(), String> {
    if let Some(command) = value.strip_prefix('!') {
        *value = setup.fetch_key(command, file)?.replace('$', "$$").replace('!', "$!");
        return Ok(());
    }
    if is_secret && !home::is_placeholder(value) && !value.contains('$') {
        setup.call.secrets.add(value);
    }
    for after in value.replace("$$", "").split('$').skip(1) {
        let is_end = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let name = after.trim_start_matches('{').split(is_end).next().unwrap_or_default();
        if is_secret { setup.pass_key(name) } else { setup.pass(&[name]) }
    }
    Ok(())
}
