//! The small notations of `add-node`'s flags, each read into its part of `node.json`.

use std::collections::HashSet;

use piflow_core::plan::ToolAddress;
use piflow_core::token::is_key;
use serde_json::{Map, Value, json};

use crate::preset::Preset;

type Parsed<T = Value> = Result<T, String>;

/// An id is also the name of the node's folder, and must not lead out of `nodes/`.
pub fn node_id(id: &str) -> Parsed<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if id.starts_with(|c: char| c.is_ascii_alphanumeric()) && id.chars().all(allowed) {
        return Ok(id.into());
    }
    Err("an id starts with a letter or a digit, and goes on with those, `-`, `_` or `.`".into())
}

/// `to=from`
pub fn seed(text: &str) -> Parsed {
    let (to, from) = pair(text, '=').ok_or("expected TO=FROM")?;
    Ok(json!({"when": "pre", "writes": [to], "transform": {"kind": "seed", "from": from}}))
}

/// `to=from[,from…]`
pub fn project(text: &str) -> Parsed {
    let parts = pair(text, '=').map(|(to, from)| (to, list(from)));
    let (to, reads) = parts.filter(|it| !it.1.is_empty()).ok_or("expected TO=FROM[,FROM…]")?;
    let from = if let [only] = reads[..] { json!(only) } else { json!(reads) };
    let transform = json!({"kind": "project", "from": from});
    Ok(json!({"when": "post", "writes": [to], "reads": reads, "transform": transform}))
}

/// `source=…,mapRef=…,key=…`, in any order.
pub fn registry_project(text: &str) -> Parsed {
    let entries: Vec<_> = text.split(',').map(|entry| pair(entry, '=')).collect();
    let get = |key| entries.iter().flatten().find(|entry| entry.0 == key).map(|entry| entry.1);
    let (3, Some(source), Some(map), Some(key)) =
        (entries.len(), get("source"), get("mapRef"), get("key"))
    else {
        return Err("expected source=FILE,mapRef=FILE,key=KEY".into());
    };
    let transform = json!({"kind": "projectRegistry", "source": source, "mapRef": map, "key": key});
    Ok(json!({"when": "post", "transform": transform}))
}

/// `cmd[:arg,arg…][@cwd]`, as the body of a `run`.
pub fn command(text: &str) -> Parsed {
    let placed = text.rsplit_once('@').filter(|(command, _)| !command.is_empty());
    let (command, cwd) = placed.unwrap_or((text, ""));
    let (program, args) = command.split_once(':').unwrap_or((command, ""));
    if program.is_empty() {
        return Err("expected CMD[:ARG,ARG…][@CWD]".into());
    }
    Ok(without_blanks(json!({"cmd": program, "args": list(args), "cwd": given(cwd)})))
}

/// `from=to[:reducer]`
pub fn promote(text: &str) -> Parsed {
    let parts = pair(text, '=').filter(|(from, to)| from.contains(':') && !to.starts_with(':'));
    let (from, to) = parts.ok_or("expected FILE:PATH=CHANNEL[:REDUCER], or @return for FILE")?;
    let (to, reducer) = to.split_once(':').unwrap_or((to, ""));
    let transform = json!({"kind": "promote", "from": from, "to": to, "reducer": given(reducer)});
    Ok(json!({"when": "post", "transform": without_blanks(transform)}))
}

/// `node[:max]`
pub fn reroute(text: &str) -> Parsed {
    let (node, max) = text.split_once(':').unwrap_or((text, "2"));
    let max = max.parse::<u32>().ok().filter(|max| *max >= 1 && !node.is_empty());
    let max = max.ok_or("expected NODE[:MAX], where MAX counts all attempts, from 1")?;
    Ok(json!({"when": "on-failure", "action": {"kind": "rerouteTo", "node": node, "max": max}}))
}

/// `kind[:path[:severity[:param]]]`, where a part may be left empty.
pub fn check(text: &str) -> Parsed {
    let mut parts = text.splitn(4, ':').map(given);
    let kind = parts.next().flatten().ok_or("expected KIND[:PATH[:SEVERITY[:PARAM]]]")?;
    let [path, severity, param] = std::array::from_fn(|_| parts.next().flatten());
    let mut check = without_blanks(json!({"kind": kind, "path": path, "severity": severity}));
    if let Some(param) = param {
        // A pattern such as `[1]` or `404` is text, although it would parse.
        let textual = ["regex-present", "regex-absent", "contains-marker", "field-present"];
        check["param"] = if textual.contains(&kind) { text_of(param) } else { json_or_text(param) };
    }
    Ok(check)
}

/// `name=url`
pub fn mcp_server(text: &str) -> Parsed<(String, Value)> {
    let (name, url) = pair(text, '=').ok_or("expected NAME=URL")?;
    Ok((name.into(), json!({"transport": "http", "url": url})))
}

pub fn tool(address: &str) -> Parsed<String> {
    let forms = "expected a builtin such as `read`, `submit_result`, mcp.SERVER:TOOL, \
                 oc.PLUGIN:TOOL or tool:NAME";
    ToolAddress::parse(address).map(|_| address.into()).ok_or(forms.into())
}

/// The `tools` of a node: the preset's and then the flags', each once in whatever spelling.
pub fn tools(preset: Option<&Preset>, allow: &[String], deny: &[String]) -> Parsed {
    let (preset_allow, preset_deny) =
        preset.map(|it| (&it.allow[..], &it.deny[..])).unwrap_or_default();
    let mut seen = HashSet::new();
    let mut is_new =
        |address: &&String| ToolAddress::parse(address).is_none_or(|it| seen.insert(it));
    let denied: Vec<_> = preset_deny.iter().chain(deny).filter(&mut is_new).collect();
    let allowed: Vec<_> = preset_allow.iter().chain(allow).filter(&mut is_new).collect();
    // An empty `allow` would mean every builtin.
    if allowed.is_empty() && !(preset_allow.is_empty() && allow.is_empty()) {
        return Err("every tool that the node is allowed is also denied".into());
    }
    Ok(without_blanks(json!({"allow": allowed, "deny": denied})))
}

/// The name of an environment variable. A value would put what may be a secret in the template.
pub fn variable(name: &str) -> Parsed<String> {
    let refusal = "expected only a name; the value comes from the environment of the run";
    is_key(name).then(|| name.into()).ok_or(refusal.into())
}

/// `tier[:threshold]`
pub fn judge(text: &str) -> Parsed<(String, Option<String>)> {
    let (tier, threshold) = text.split_once(':').unwrap_or((text, ""));
    let tier = given(tier).ok_or("expected TIER[:THRESHOLD]")?;
    Ok((tier.into(), given(threshold).map(Into::into)))
}

/// `kind:prompt`
pub fn checkpoint(text: &str) -> Parsed<(String, String)> {
    let parts = pair(text, ':').filter(|(kind, _)| ["confirm", "input", "select"].contains(kind));
    let (kind, prompt) =
        parts.ok_or("expected confirm:QUESTION, input:QUESTION or select:QUESTION")?;
    Ok((kind.into(), prompt.into()))
}

/// Only a `confirm` is answered with anything but text.
pub fn checkpoint_default(kind: &str, text: &str) -> Value {
    if kind == "confirm" { json_or_text(text) } else { text_of(text) }
}

/// An object without the keys that say nothing: those that are null, `[]` or `{}`.
pub fn without_blanks(mut object: Value) -> Value {
    let is_blank = |value: &Value| {
        value.is_null()
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(Map::is_empty)
    };
    if let Some(map) = object.as_object_mut() {
        map.retain(|_, value| !is_blank(value));
    }
    object
}

/// One object with the keys of all of these, in order.
pub fn joined(objects: impl IntoIterator<Item = Value>) -> Value {
    objects.into_iter().filter_map(|it| it.as_object().cloned()).flatten().collect()
}

fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// The content of a JSON string, and anything else as it is.
fn text_of(text: &str) -> Value {
    serde_json::from_str::<String>(text).unwrap_or_else(|_| text.into()).into()
}

fn given(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

fn pair(text: &str, separator: char) -> Option<(&str, &str)> {
    let (left, right) = text.split_once(separator)?;
    given(left).zip(given(right))
}

fn list(text: &str) -> Vec<&str> {
    text.split(',').filter_map(given).collect()
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn malformed_values_are_refused() {
        type Parser = fn(&str) -> Parsed;
        let parsers: [(Parser, &[&str]); 7] = [
            (seed, &["a", "=b", "a="]),
            (project, &["a", "a=,"]),
            (registry_project, &["source=a,mapRef=b", "source=a,mapRef=b,key=c,kye=d"]),
            (command, &["", ":a"]),
            (promote, &["a.json=b", "a.json:k", "a.json:k=:set"]),
            (reroute, &[":2", "a:0", "a:two"]),
            (check, &["", ":a"]),
        ];
        for (parse, texts) in parsers {
            texts.iter().for_each(|text| assert!(parse(text).is_err(), "{text}"));
        }
    }

    #[test]
    fn a_param_is_json_only_where_the_kind_takes_it() {
        assert_eq!(check("non-empty:a::404").unwrap()["param"], json!(404));
        assert_eq!(check("regex-absent:a::404").unwrap()["param"], json!("404"));
        assert_eq!(command("@scope/tool").unwrap(), json!({"cmd": "@scope/tool"}));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// Each part may hold every separator that is not looked for within it.
        #[test]
        fn a_command_is_read_back(
            program in "[a-c/ ,=é]{1,6}",
            args in vec("[a-c :=@é]{1,6}", 0..4),
            cwd in "[a-c/:,=]{1,6}",
        ) {
            let expected = without_blanks(json!({"cmd": program, "args": args, "cwd": cwd}));
            prop_assert_eq!(command(&format!("{program}:{}@{cwd}", args.join(","))), Ok(expected));
        }

        #[test]
        fn a_check_is_read_back(
            path in option::of("[a-c/=,@]{1,6}"),
            severity in option::of("warn|fail"),
            param in "[a-c:0-9\\[\\]é]{1,8}",
        ) {
            let part = |part: &Option<String>| part.clone().unwrap_or_default();
            let text = format!("regex-present:{}:{}:{param}", part(&path), part(&severity));
            let expected = json!({"kind": "regex-present", "path": path, "severity": severity, "param": param});
            prop_assert_eq!(check(&text), Ok(without_blanks(expected)));
        }

        #[test]
        fn a_seed_and_a_promote_are_read_back(left in "[a-c@]{1,4}:[a-c.:]{0,4}", right in "[a-c={}]{1,6}") {
            let seeded = seed(&format!("{left}={right}")).unwrap();
            prop_assert_eq!((&seeded["writes"][0], &seeded["transform"]["from"]), (&json!(left), &json!(right)));
            let promoted = promote(&format!("{left}={right}:append")).unwrap();
            let expected = json!({"kind": "promote", "from": left, "to": right, "reducer": "append"});
            prop_assert_eq!(&promoted["transform"], &expected);
        }

        #[test]
        fn no_text_gives_an_empty_string_or_a_panic(text in "[a1:=,@é]{0,10}") {
            for parse in [seed, project, registry_project, command, promote, reroute, check] {
                prop_assert!(!parse(&text).is_ok_and(|value| value.to_string().contains("\"\"")));
            }
        }

        #[test]
        fn an_accepted_id_is_one_plain_folder_name(id in "[a./\\\\_-]{0,5}") {
            let one_name = Path::new(&id).components().eq([Component::Normal(id.as_ref())]);
            prop_assert!(node_id(&id).is_err() || one_name);
        }
    }
}
