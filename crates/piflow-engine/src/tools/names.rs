//! Which tools a node is granted, and the names under which its agent sees them.

use std::borrow::Cow;
use std::collections::HashMap;

use piflow_core::plan::{BUILTIN_TOOLS, ToolAddress, Tools};

use crate::skill::Skill;

pub(super) const SUBMIT: &str = "submit_result";
/// The longest tool name that every model provider takes.
const MAX_NAME: usize = 64;
const DIGEST_LENGTH: usize = 8;
const MAX_LISTED: usize = 20;

/// Adds what `skill` requires to what the node allows, unless the node denies it.
pub fn with_skill<'t>(tools: &'t Tools, skill: Option<&Skill>) -> Result<Cow<'t, Tools>, String> {
    let mut tools = Cow::Borrowed(tools);
    let Some(Skill { name, requires, allowed, .. }) = skill else { return Ok(tools) };
    for required in requires {
        let problem = |what: &str| format!("the skill `{name}` requires `{required}`, {what}");
        let address = ToolAddress::parse(required).ok_or_else(|| {
            problem(&format!("which is not a tool. {}", suggest(required, &BUILTIN_TOOLS)))
        })?;
        let is_it = |entry: &String| ToolAddress::parse(entry).as_ref() == Some(&address);
        if allowed.as_ref().is_some_and(|allowed| !allowed.iter().any(is_it)) {
            return Err(problem("which is not in its own `allowed` list"));
        }
        if !tools.allow.contains(&address) && !tools.deny.contains(&address) {
            tools.to_mut().allow.push(address);
        }
    }
    Ok(tools)
}

/// One name for each address, in order.
pub(super) fn assign(addresses: &[ToolAddress]) -> Result<Vec<String>, String> {
    let mut names = vec![String::new(); addresses.len()];
    let mut owners = HashMap::new();
    // Those with a fixed name choose first, so that the order of the list cannot cause a clash.
    let mut order: Vec<_> = addresses.iter().enumerate().collect();
    order.sort_by_key(|(_, address)| prefix(address).is_some());
    for (index, address) in order {
        let mut name = valid(&plain_name(address));
        let reserved = name == SUBMIT && *address != ToolAddress::SubmitResult;
        let taken = owners.get(&name).is_some_and(|owner| *owner != address);
        match prefix(address) {
            Some(prefix) if reserved || taken => name = valid(&format!("{prefix}{name}")),
            None if reserved => {
                return Err(format!("`{address}` takes the engine's own tool name"));
            }
            Some(_) | None => {}
        }
        match owners.insert(name.clone(), address) {
            None => names[index] = name,
            Some(other) if other == address => {
                return Err(format!("`{address}` is allowed twice: remove one from tools.allow"));
            }
            Some(other) => {
                return Err(format!("`{other}` and `{address}` would both be named `{name}`"));
            }
        }
    }
    Ok(names)
}

/// A sentence that offers the name closest to `wanted`, or else lists the names.
pub(crate) fn suggest(wanted: &str, known: &[impl AsRef<str>]) -> String {
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let distance = |name| strsim::osa_distance(&wanted.to_lowercase(), &str::to_lowercase(name));
    let closest = known.iter().map(|name| (distance(name), name)).min();
    match closest {
        None => "There are none.".into(),
        Some((distance, name)) if distance <= wanted.len().div_ceil(4) => {
            format!("Did you mean `{name}`?")
        }
        Some(_) if known.len() > MAX_LISTED => {
            let (shown, others) = known.split_at(MAX_LISTED);
            format!("There are: {}, and {} more.", shown.join(", "), others.len())
        }
        Some(_) => format!("There are: {}.", known.join(", ")),
    }
}

fn plain_name(address: &ToolAddress) -> String {
    match address {
        ToolAddress::Builtin(name) | ToolAddress::Script(name) => name.clone(),
        ToolAddress::SubmitResult => SUBMIT.into(),
        ToolAddress::Mcp { server: owner, tool }
        | ToolAddress::OpenClaw { plugin: owner, tool } => {
            format!("{owner}_{tool}").replace('-', "_")
        }
    }
}

/// What goes before a generated name that is taken.
fn prefix(address: &ToolAddress) -> Option<&'static str> {
    match address {
        ToolAddress::Builtin(_) | ToolAddress::SubmitResult | ToolAddress::Script(_) => None,
        ToolAddress::Mcp { .. } => Some("mcp_"),
        ToolAddress::OpenClaw { .. } => Some("sdk_"),
    }
}

fn valid(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.len() <= MAX_NAME {
        return name;
    }
    let digest = blake3::hash(name.as_bytes()).to_hex();
    format!("{}_{}", &name[..MAX_NAME - DIGEST_LENGTH - 1], &digest[..DIGEST_LENGTH])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(addresses: &[&str]) -> Vec<ToolAddress> {
        addresses.iter().map(|address| ToolAddress::parse(address).unwrap()).collect()
    }

    fn skill(requires: &[&str], allowed: Option<&[&str]>) -> Skill {
        let owned = |list: &[&str]| list.iter().map(ToString::to_string).collect();
        let (requires, allowed) = (owned(requires), allowed.map(owned));
        Skill { name: "audit".into(), folder: "/audit".into(), requires, allowed }
    }

    #[test]
    fn a_generated_name_that_is_taken_gets_a_prefix() {
        let addresses =
            ["mcp.a-b:c.d", "tool:a_b_c_d", "mcp.calc:add", "oc.calc:add", "mcp.submit:result"];
        let expected = ["mcp_a_b_c_d", "a_b_c_d", "calc_add", "sdk_calc_add", "mcp_submit_result"];
        assert_eq!(assign(&parsed(&addresses)).unwrap(), expected);
    }

    #[test]
    fn two_entries_with_one_name_are_refused() {
        let error = |addresses| assign(&parsed(addresses)).unwrap_err();
        assert!(error(&["read", "fs:read"]).contains("`read` is allowed twice"));
        assert!(error(&["mcp.a:b", "mcp.a:b"]).contains("`mcp.a:b` is allowed twice"));
        assert!(error(&["read", "tool:read"]).contains("would both be named `read`"));
        assert!(error(&["tool:submit_result"]).contains("the engine's own"));
    }

    #[test]
    fn long_names_stay_distinct_within_the_limit() {
        let long = |end| format!("mcp.{}:{end}", "s".repeat(70));
        let names = assign(&parsed(&[&long("a"), &long("b")])).unwrap();
        assert_ne!(names[0], names[1]);
        assert!(names.iter().all(|name| name.len() == MAX_NAME && name.starts_with("sss")));
    }

    #[test]
    fn a_skill_adds_what_is_neither_present_nor_denied() {
        let tools = Tools { allow: parsed(&["read"]), deny: parsed(&["bash"]), ..Tools::default() };
        let wanting = skill(&["fs:read", "sh:bash", "mcp.a:b"], Some(&["read", "bash", "mcp.a:b"]));
        assert_eq!(with_skill(&tools, Some(&wanting)).unwrap().allow, parsed(&["read", "mcp.a:b"]));

        let error = |skill| with_skill(&tools, Some(&skill)).unwrap_err();
        assert!(error(skill(&["write"], Some(&["read"]))).contains("`allowed` list"));
        assert!(error(skill(&["wirte"], None)).contains("Did you mean `write`?"));
    }
}
