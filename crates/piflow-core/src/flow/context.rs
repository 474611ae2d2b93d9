//! Holding what a trigger or a person gives against a flow's `context_schema`.

use serde_json::{Map, Value};

use crate::json::brief;
use crate::plan::{ContextField, ContextType, Flow, Trigger};

pub const INTENT_KEY: &str = "intent_id";
pub const CHAT_KEY: &str = "original_chat_id";
const PAYLOAD_KEY: &str = "payload";
const EVENT_KEY: &str = "event";
const MOST_MISTAKES: usize = 20;
const ALWAYS_SUPPLIED: [&str; 3] = [INTENT_KEY, CHAT_KEY, "original_message_id"];

/// The first mistakes, each naming its key.
type Admitted = Result<Map<String, Value>, Vec<String>>;

impl Flow {
    /// The keys that need no declaration, because a trigger supplies them.
    pub fn supplied_keys(&self) -> impl Iterator<Item = &'static str> + use<> {
        let own: &[&str] = match self.trigger {
            Trigger::Manual | Trigger::Telegram { .. } => &[],
            Trigger::Cron { .. } => &["scheduled_at"],
            Trigger::Webhook { .. } => &[PAYLOAD_KEY],
            Trigger::Event { .. } => &[PAYLOAD_KEY, EVENT_KEY],
        };
        ALWAYS_SUPPLIED.iter().chain(own).copied()
    }

    /// What a run by hand starts from: the schedule's context, if there is one.
    pub fn preset_context(&self) -> Map<String, Value> {
        let Trigger::Cron { context, .. } = &self.trigger else { return Map::new() };
        context.clone()
    }

    pub fn field(&self, name: &str) -> Option<&ContextField> {
        self.context.iter().find(|field| field.name == name)
    }

    /// The context of a run: `given` with its types checked and the defaults filled in. A `null`
    /// counts as absent.
    pub fn admit(&self, mut given: Map<String, Value>) -> Admitted {
        given.retain(|_, value| !value.is_null());
        let is_supplied = |name: &str| self.supplied_keys().any(|key| key == name);
        let mut mistakes = Vec::new();
        for (name, value) in &mut given {
            // Chat and message ids are numbers to Telegram and text to most flows.
            let kind = self.field(name).map(|field| &field.kind);
            if ALWAYS_SUPPLIED.contains(&name.as_str()) {
                let wanted = kind.unwrap_or(&ContextType::String);
                *value = wanted.read(&crate::token::render(value)).unwrap_or(value.take());
            }
            if let Some(whole) = integer(value).filter(|_| kind == Some(&ContextType::Int)) {
                *value = whole;
            }
            match kind {
                _ if mistakes.len() == MOST_MISTAKES => break,
                Some(kind) if !kind.admits(value) => {
                    mistakes.push(format!("`{name}` must be {kind}, not {}", brief(value)));
                }
                None if !is_supplied(name) => mistakes.push(self.undeclared(name)),
                Some(_) | None => {}
            }
        }
        for ContextField { name, kind, required, default } in &self.context {
            match default {
                _ if given.contains_key(name) => {}
                Some(default) => drop(given.insert(name.clone(), default.clone())),
                None if *required && !is_supplied(name) => {
                    mistakes.push(format!("`{name}` is required: give {kind}"));
                }
                None => {}
            }
        }
        if mistakes.is_empty() { Ok(given) } else { Err(mistakes) }
    }

    /// The same for `key=value` words, each read as its key's type.
    pub fn admit_texts(&self, pairs: impl IntoIterator<Item = (String, String)>) -> Admitted {
        let typed = |(name, text): (String, String)| {
            let value = match self.field(&name) {
                Some(field) => field.kind.read(&text),
                None if name == PAYLOAD_KEY => serde_json::from_str(&text).ok(),
                None => None,
            };
            (name, value.unwrap_or(text.into()))
        };
        self.admit(pairs.into_iter().map(typed).collect())
    }

    /// The same for the body of a webhook or an event, of which only declared keys count.
    pub fn admit_payload(&self, payload: &Value) -> Admitted {
        let declared =
            |field: &ContextField| Some((field.name.clone(), payload.get(&field.name)?.clone()));
        let mut given: Map<_, _> = self.context.iter().filter_map(declared).collect();
        given.insert(PAYLOAD_KEY.into(), payload.clone());
        if let Trigger::Event { event } = &self.trigger {
            given.entry(EVENT_KEY).or_insert(event.as_str().into());
        }
        self.admit(given)
    }

    fn undeclared(&self, name: &str) -> String {
        let names: Vec<_> = self.context.iter().map(|it| format!("`{}`", it.name)).collect();
        let declared = if names.is_empty() { "none".into() } else { names.join(", ") };
        format!("`{name}` is not a context key of this flow, which declares {declared}")
    }
}

impl ContextType {
    /// Reads a `type` of `context_schema`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Some((word, list)) = text.strip_suffix(']').and_then(|it| it.split_once('[')) {
            let words: Vec<String> = list.split(',').map(|it| it.trim().into()).collect();
            let is_enum = word.trim().eq_ignore_ascii_case("enum");
            return (is_enum && words.iter().all(|it| !it.is_empty())).then_some(Self::Enum(words));
        }
        Some(match text.to_lowercase().as_str() {
            "string" => Self::String,
            "int" => Self::Int,
            "number" => Self::Number,
            "bool" => Self::Bool,
            "list" => Self::List,
            "object" => Self::Object,
            _ => return None,
        })
    }

    pub fn admits(&self, value: &Value) -> bool {
        match self {
            Self::String => value.is_string(),
            Self::Int => value.is_i64() || value.is_u64(),
            Self::Number => value.is_number(),
            Self::Bool => value.is_boolean(),
            Self::List => value.is_array(),
            Self::Object => value.is_object(),
            Self::Enum(words) => words.iter().any(|word| value == word),
        }
    }

    /// The value of this type that `text` spells.
    pub fn read(&self, text: &str) -> Option<Value> {
        let value = match self {
            Self::String => text.into(),
            Self::Enum(words) => {
                let folded = text.trim().to_lowercase();
                let alike = || words.iter().find(|word| word.to_lowercase() == folded);
                words.iter().find(|word| *word == text).or_else(alike)?.as_str().into()
            }
            Self::Bool => text.trim().to_lowercase().parse::<bool>().ok()?.into(),
            Self::Int | Self::Number | Self::List | Self::Object => {
                let whole = text.trim().parse::<i64>().ok().map(Value::from);
                whole.or_else(|| serde_json::from_str(text).ok())?
            }
        };
        let whole = integer(&value).filter(|_| *self == Self::Int);
        whole.or(Some(value)).filter(|value| self.admits(value))
    }

    pub fn schema(&self) -> Value {
        let kind = match self {
            Self::Enum(words) => return serde_json::json!({"type": "string", "enum": words}),
            Self::String => "string",
            Self::Int => "integer",
            Self::Number => "number",
            Self::Bool => "boolean",
            Self::List => "array",
            Self::Object => "object",
        };
        serde_json::json!({"type": kind})
    }
}

/// `12.0` and `1e3`, as some languages write whole numbers, where they are exact.
fn integer(value: &Value) -> Option<Value> {
    let is_exact = |number: &f64| number.fract() == 0.0 && number.abs() < 2_f64.powi(53);
    value.as_f64().filter(is_exact).map(|number| (number as i64).into())
}

impl std::fmt::Display for ContextType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Enum(words) => return write!(f, "one of {}", words.join(", ")),
            Self::String => "a string",
            Self::Int => "a whole number",
            Self::Number => "a number",
            Self::Bool => "true or false",
            Self::List => "a list",
            Self::Object => "an object",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn admit(pairs: &[(&str, &str)]) -> Result<Value, Vec<String>> {
        let field = |name: &str, kind, required, default| ContextField {
            name: name.into(),
            kind: ContextType::parse(kind).unwrap(),
            required,
            default,
        };
        let context = vec![
            field("code", "string", true, None),
            field("count", "int", false, None),
            field("depth", "enum[quick, deep]", false, Some(json!("deep"))),
            field(CHAT_KEY, "string", true, None),
        ];
        let pairs = pairs.iter().map(|(key, text)| (key.to_string(), text.to_string()));
        Flow { context, ..Flow::default() }.admit_texts(pairs).map(Value::from)
    }

    #[test]
    fn text_is_read_as_the_declared_type() {
        assert_eq!(
            admit(&[("code", "007"), ("count", "9007199254740993")]).unwrap(),
            json!({"code": "007", "count": 9_007_199_254_740_993_i64, "depth": "deep"})
        );
    }

    #[test]
    fn every_mistake_is_named() {
        let mistakes = admit(&[("count", "2.5"), ("depth", "slow"), ("topic", "x")]).unwrap_err();
        let starts = ["`count` must be", "`depth` must be", "`topic` is not", "`code` is required"];
        assert_eq!(mistakes.len(), starts.len());
        assert!(
            mistakes.iter().zip(starts).all(|(it, start)| it.starts_with(start)),
            "{mistakes:?}"
        );
    }
}
