//! Providers and models: those in `known.json`, and those in pi's `models.json`, which has the same
//! shape and wins.

use std::sync::LazyLock;

use piflow_core::usage::{Usage, to_nano_usd};
use reqwest::Url;
use serde_json::Value;

use super::failure::Retry;
use crate::agent::Route;
use crate::agent::home::{self, variable};
use crate::agent::programs::{PiConfig, items, keys};
use crate::http;

const NO_MODEL: &str = "no model is set up. Set ANTHROPIC_API_KEY or OPENAI_API_KEY; or, for a \
    local server, set OPENAI_BASE_URL (Ollama's is http://localhost:11434/v1) and pass `--model NAME`";

static KNOWN: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("known.json")).expect("the file is a constant")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    ChatCompletions,
    Responses,
    Messages,
}

pub struct Model {
    pub id: String,
    pub api: Api,
    /// Ends in a slash, and lacks only the last part of a request's path.
    pub url: Url,
    pub key: Option<Setting>,
    /// Where the key comes from or belongs, for messages.
    pub key_source: String,
    pub headers: Vec<(String, Setting)>,
    pub context_window: Option<u64>,
    pub max_tokens: Option<u32>,
    /// False for a model that the user lists without `reasoning`, and for GPT before 5.
    pub may_think: bool,
    pub retry: Retry,
    cost: Value,
}

/// A key or a header.
pub enum Setting {
    Text(String),
    Command(String),
}

/// What is said about one provider.
struct Provider<'a> {
    name: &'a str,
    known: &'a Value,
    own: &'a Value,
    login: &'a Value,
    /// That server gets none of the stored keys and headers, nor the built-in prices.
    moved_to: Option<String>,
}

/// The provider and the model, given what the node and the run say of them.
pub fn choose_model(
    config: &PiConfig,
    provider: Option<&str>,
    model: Option<&str>,
) -> Result<(String, String), String> {
    let default = config.settings["defaultProvider"].as_str();
    let names = default.into_iter().chain(keys(&KNOWN)).chain(keys(&config.models["providers"]));
    let all: Vec<_> = names.map(|name| Provider::new(config, name)).collect();
    let ready = |name: &str| all.iter().find(|it| it.name == name && it.is_set_up());
    let (provider, model) = match (provider, model.and_then(|it| it.split_once('/'))) {
        (Some(name), _) => {
            let found = all.iter().find(|it| it.name.eq_ignore_ascii_case(name) && it.exists());
            let unknown = || {
                let file = config.folder.join("models.json");
                let known = keys(&KNOWN).collect::<Vec<_>>().join(", ");
                format!(
                    "the provider `{name}` is neither built in ({known}) nor in {}",
                    file.display()
                )
            };
            (found.ok_or_else(unknown)?, model)
        }
        (None, Some((prefix, rest))) if let Some(named) = ready(prefix) => (named, Some(rest)),
        (None, _) => {
            let maker = model.and_then(maker).and_then(ready);
            (maker.or_else(|| all.iter().find(|it| it.is_set_up())).ok_or(NO_MODEL)?, model)
        }
    };
    let name = provider.name;
    let model =
        model.or_else(|| config.default_model(Some(name))).or_else(|| provider.first_model());
    let model =
        model.ok_or_else(|| format!("`{name}` has no default model; pass `--model NAME`"))?;
    Ok((name.into(), model.into()))
}

/// `*_BASE_URL` of a built-in provider, if it names another server than the usual one.
pub fn moved_to(provider: &str) -> Option<String> {
    let usual = KNOWN[provider]["baseUrl"].as_str()?;
    let url = variable(&format!("{}_BASE_URL", provider.to_uppercase()))?;
    Some(url.trim().to_owned()).filter(|url| url.trim_end_matches('/') != usual)
}

fn maker(model: &str) -> Option<&'static str> {
    let makers = [("claude-", "anthropic"), ("gpt-", "openai")];
    let named = makers.into_iter().find(|(prefix, _)| model.starts_with(prefix));
    named.map(|(_, maker)| maker).or(model.contains('/').then_some("openrouter"))
}

impl Model {
    /// Runs no key command, and contacts no server.
    pub fn find(config: &PiConfig, route: &Route) -> Result<Self, String> {
        let (name, id) = choose_model(config, route.provider.as_deref(), route.model.as_deref())?;
        let provider = Provider::new(config, &name);
        let listed =
            |of: &'_ Value| items(&of["models"]).iter().find(|it| it["id"] == *id).cloned();
        let own = listed(provider.own).unwrap_or_default();
        let known = listed(provider.known).filter(|_| provider.moved_to.is_none());
        let known = known.unwrap_or_default();
        let layers =
            [&provider.own["modelOverrides"][&id], &own, &known, provider.own, provider.known];
        let field =
            |key: &str| layers.iter().find_map(|layer| layer.get(key)).unwrap_or(&Value::Null);
        let wrong = |problem: String| format!("the provider `{name}`: {problem}");

        let api = match field("api").as_str().unwrap_or_default() {
            "openai-responses" if provider.moved_to.is_none() => Api::Responses,
            "openai-responses" | "openai-completions" => Api::ChatCompletions,
            "anthropic-messages" => Api::Messages,
            other => {
                return Err(wrong(format!(
                    "its `api` is {other:?}, and the builtin executor speaks openai-completions, \
                     openai-responses and anthropic-messages; use `--executor pi`"
                )));
            }
        };
        let base = provider.moved_to.as_deref().or(field("baseUrl").as_str()).unwrap_or_default();
        let url = base_url(base, api).ok_or_else(|| {
            let moved = provider.moved_to.as_ref().map(|_| provider.variable_name("BASE_URL"));
            let source = moved.unwrap_or("`baseUrl` in models.json".into());
            wrong(format!("{source} must be a URL that starts with http:// or https://"))
        })?;
        let (key, key_source) = provider.key().map_err(wrong)?;
        if key.is_none() && provider.known["baseUrl"] == base {
            return Err(wrong(format!("it has no key; set {key_source}")));
        }
        let mut headers = Vec::new();
        for layer in layers.iter().rev().filter(|_| provider.moved_to.is_none()) {
            for (header, value) in layer["headers"].as_object().into_iter().flatten() {
                let value = value.as_str().map(Setting::read).transpose().map_err(wrong)?;
                headers.extend(value.map(|value| (header.to_lowercase(), value)));
            }
        }
        let is_old_gpt = ["gpt-3", "gpt-4"].iter().any(|family| id.starts_with(family));
        Ok(Self {
            context_window: field("contextWindow").as_u64(),
            max_tokens: field("maxTokens").as_u64().and_then(|it| it.try_into().ok()),
            may_think: field("reasoning").as_bool().unwrap_or(own.is_null() && !is_old_gpt),
            retry: Retry::read(&config.settings["retry"]),
            cost: field("cost").clone(),
            id,
            api,
            url,
            key,
            key_source,
            headers,
        })
    }

    pub fn has_price(&self) -> bool {
        self.is_on_openrouter() || self.cost.is_object()
    }

    pub fn is_on_openrouter(&self) -> bool {
        self.url.host_str() == Some("openrouter.ai")
    }

    /// In billionths of a dollar. Unknown unless each kind of token that was used has a price.
    pub(super) fn price(&self, usage: &Usage) -> Option<u64> {
        let input = usage.tokens() - usage.output_tokens;
        let above =
            |tier: &&Value| tier["inputTokensAbove"].as_u64().filter(|floor| input > *floor);
        let tier =
            items(&self.cost["tiers"]).iter().filter(|it| above(it).is_some()).max_by_key(above);
        let prices = tier.unwrap_or(&self.cost).as_object()?;
        let used = [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cacheRead", usage.cache_read),
            ("cacheWrite", usage.cache_creation),
        ];
        let used = used.into_iter().filter(|(_, tokens)| *tokens > 0);
        let dollars =
            used.map(|(kind, tokens)| Some(prices.get(kind)?.as_f64()? * tokens as f64 / 1e6));
        dollars.sum::<Option<f64>>().map(to_nano_usd)
    }
}

impl<'a> Provider<'a> {
    fn new(config: &'a PiConfig, name: &'a str) -> Self {
        let (known, own) = (&KNOWN[name], &config.models["providers"][name]);
        Self { name, known, own, login: &config.auth[name], moved_to: moved_to(name) }
    }

    fn exists(&self) -> bool {
        self.known.is_object() || self.own.is_object()
    }

    fn is_set_up(&self) -> bool {
        let has_key = self.variable("API_KEY").is_some() || self.login["key"].is_string();
        self.exists()
            && (has_key
                || self.moved_to.is_some()
                || self.own["baseUrl"].is_string()
                || self.own["apiKey"].is_string())
    }

    /// Whatever speaks Anthropic's API serves Claude, but nothing says what OpenAI's imitators have.
    fn first_model(&self) -> Option<&'a str> {
        let serves_known = self.moved_to.is_none() || self.name == "anthropic";
        let known = self.known["models"][0]["id"].as_str().filter(|_| serves_known);
        self.own["models"][0]["id"].as_str().or(known)
    }

    /// The key, and where it is or belongs.
    fn key(&self) -> Result<(Option<Setting>, String), String> {
        let stored = [
            (&self.login["key"], "pi's auth.json"),
            (&self.own["apiKey"], "`apiKey` in models.json"),
        ];
        let stored = stored.into_iter().find_map(|(key, place)| Some((key.as_str()?, place)));
        Ok(match stored.filter(|_| self.moved_to.is_none()) {
            Some((key, place)) => (Some(Setting::read(key)?), place.into()),
            None if self.known.is_null() => (None, "`apiKey` in models.json".into()),
            None => (self.variable("API_KEY").map(Setting::Text), self.variable_name("API_KEY")),
        })
    }

    fn variable(&self, ending: &str) -> Option<String> {
        let value = variable(&self.variable_name(ending)).filter(|_| self.known.is_object());
        value.map(|value| value.trim().into())
    }

    fn variable_name(&self, ending: &str) -> String {
        format!("{}_{ending}", self.name.to_uppercase())
    }
}

impl Setting {
    /// pi's syntax: `!command`, or text with `$NAME` and `${NAME}`, where `$$` and `$!` stand for
    /// their second character.
    fn read(written: &str) -> Result<Self, String> {
        if let Some(command) = written.strip_prefix('!') {
            return Ok(Self::Command(command.into()));
        }
        let (mut text, mut rest) = (String::new(), written);
        while let Some((before, after)) = rest.split_once('$') {
            text += before;
            let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let name;
            (name, rest) = braced.unwrap_or(after.split_at(end.unwrap_or(after.len())));
            if !name.is_empty() {
                text += &variable(name).ok_or_else(|| format!("the variable {name} is not set"))?;
            } else if rest.starts_with(['$', '!']) {
                text += &rest[..1];
                rest = &rest[1..];
            } else {
                text.push('$');
            }
        }
        Ok(Self::Text(text + rest))
    }

    pub fn value(&self) -> Result<String, String> {
        match self {
            Self::Text(text) => Ok(text.trim().into()),
            Self::Command(command) => home::ask("sh", &["-c", command])
                .map_err(|why| format!("the key command in pi's settings failed: {why}")),
        }
    }
}

/// Anthropic's clients take the address without `/v1`, and OpenAI's with it.
fn base_url(written: &str, api: Api) -> Option<Url> {
    let mut url = http::parse_url(written).ok()?;
    let path = url.path().trim_end_matches('/');
    let version = if api == Api::Messages && !path.ends_with("/v1") { "/v1" } else { "" };
    url.set_path(&format!("{path}{version}/"));
    Some(url)
}
