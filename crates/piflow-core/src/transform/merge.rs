//! `fold`, `concat` and `reconcile`.

use serde::Deserialize;
use serde_json::Value;

use super::{Halt, Job};
use crate::plan::{Concat, Fold, Reconcile};
use crate::token::render;
use crate::{json, text};

/// The content of a JSON file after its top-level key `into` has been set.
pub fn fold_into(target: &[u8], into: &str, value: &Value) -> Result<Vec<u8>, String> {
    match json::parse(target) {
        Ok(Value::Object(mut object)) => {
            object.insert(into.into(), value.clone());
            Ok(json::pretty(&object).into())
        }
        Ok(_) => Err("the target is not a JSON object".into()),
        Err(error) => Err(format!("the target is not valid JSON: {error}")),
    }
}

impl Job<'_> {
    pub(super) fn fold(&mut self, fold: &Fold) -> Result<(), Halt> {
        let value = self.read_json(&fold.from)?;
        let Err(cause) = self.files.fold(&fold.to, &fold.into, value) else { return Ok(()) };
        // Looking only now keeps the usual path under the lock.
        let target_is_sound = self.read_json(&fold.to)?.is_object();
        Err(if target_is_sound { Halt::WriteFailed(cause) } else { Halt::Skipped(cause) })
    }

    pub(super) fn concat(&mut self, concat: &Concat) -> Result<(), Halt> {
        let glob = Glob::new(&concat.glob);
        let listed = self.files.list(glob.folder());
        let mut names =
            listed.map_err(|cause| format!("cannot list {}: {cause}", glob.folder()))?;
        names.retain(|name| glob.matches(name) && name != Glob::new(&concat.to).name);
        names.sort();
        if names.is_empty() {
            return Err(format!("no file matches {}", concat.glob).into());
        }
        let heading = concat.heading.as_deref().unwrap_or("## {name}");
        let mut parts = Vec::new();
        for name in names {
            let path = format!("{}{name}", glob.prefix);
            let content = self.read(&path)?;
            let content = text::decode(&content).map_err(|cause| format!("{path}: {cause}"))?;
            let pieces = heading.split("{name}").map(|piece| piece.replace("{path}", &path));
            let heading = pieces.collect::<Vec<_>>().join(&name);
            parts.push(format!("{heading}\n\n{}", text::unix_lines(content.trim_end())));
        }
        self.write(&concat.to, parts.join("\n\n") + "\n")
    }

    pub(super) fn reconcile(&mut self, reconcile: &Reconcile) -> Result<(), Halt> {
        let Reconcile { from, to, .. } = reconcile;
        let array_at = reconcile.array_at.as_deref().unwrap_or("slots");
        let from_at = reconcile.from_at.as_deref().unwrap_or("slots");
        let key = reconcile.key.as_deref().unwrap_or("slot");
        let fields = copied_fields(reconcile)?;
        let (source, mut target) = (self.read_json(from)?, self.read_json(to)?);
        let updates = json::dotted(&source, from_at).and_then(Value::as_object);
        let updates = updates.ok_or(format!("{from} has no object at `{from_at}`"))?;
        let rows = json::dotted_mut(&mut target, array_at).and_then(Value::as_array_mut);
        let rows = rows.ok_or(format!("{to} has no array at `{array_at}`"))?;
        let mut matched = false;
        for row in rows.iter_mut().filter_map(Value::as_object_mut) {
            let Some(update) = row.get(key).and_then(|id| updates.get(&*render(id))) else {
                continue;
            };
            matched = true;
            for field in fields.iter().filter(|field| field.applies_to(update)) {
                row.extend(
                    update.get(&field.name).map(|value| (field.name.clone(), value.clone())),
                );
            }
        }
        if !matched {
            return Err(format!("no row's `{key}` is a key of `{from_at}` in {from}").into());
        }
        self.write(to, json::pretty(&target))
    }
}

/// One folder, and a file name in which only `*` is special.
pub(super) struct Glob<'a> {
    /// The folder with its final slash, or nothing.
    prefix: &'a str,
    name: &'a str,
}

impl<'a> Glob<'a> {
    pub fn new(glob: &'a str) -> Self {
        let (prefix, name) = glob.split_at(glob.rfind('/').map_or(0, |slash| slash + 1));
        Self { prefix, name }
    }

    pub fn folder(&self) -> &'a str {
        match self.prefix {
            "" => ".",
            "/" => "/",
            prefix => &prefix[..prefix.len() - 1],
        }
    }

    pub fn validate(&self) -> Result<(), String> {
        if self.prefix.contains('*') || self.name.is_empty() {
            return Err("`glob` is one folder and a file name, such as `notes/*.md`".into());
        }
        Ok(())
    }

    fn matches(&self, name: &str) -> bool {
        let mut pieces = self.name.split('*');
        let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else {
            return false;
        };
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
        rest.is_some_and(|rest| rest.ends_with(last))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CopiedField {
    name: String,
    when: Option<Condition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    field: String,
    equals: Value,
}

impl CopiedField {
    fn applies_to(&self, update: &Value) -> bool {
        self.when.as_ref().is_none_or(|when| {
            update.get(&when.field).is_some_and(|value| json::equal(value, &when.equals))
        })
    }
}

pub(super) fn copied_fields(reconcile: &Reconcile) -> Result<Vec<CopiedField>, String> {
    let read = |field: &Value| match field {
        Value::String(name) => Ok(CopiedField { name: name.clone(), when: None }),
        other => CopiedField::deserialize(other).map_err(|_| {
            let found = json::brief(other);
            format!(
                "an entry of `fields` is a name or `{{name, when: {{field, equals}}}}`, not {found}"
            )
        }),
    };
    reconcile.fields.iter().map(read).collect()
}
