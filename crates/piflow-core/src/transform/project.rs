//! `project` and `projectRegistry`: JSON files derived from one JSON source.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Halt, Job};
use crate::json::{self, dotted};
use crate::plan::{Assemble, Projection, Registry, Union, WrapMerge};
use crate::token::render;

type Object = Map<String, Value>;

impl Job<'_> {
    pub(super) fn project(&mut self, source: &Value, projection: &Projection) -> Result<(), Halt> {
        let to = &projection.to;
        let derived = match verb(projection)? {
            Verb::Copy(path) => {
                dotted(source, path).ok_or(format!("the source has no `{path}`"))?.clone()
            }
            Verb::Assemble(it) => {
                let existing = self.existing_object(to);
                self.assemble(source, it, existing)?.into()
            }
            Verb::Merge(it) => {
                let existing = self.existing_object(to);
                self.wrap_merge(source, it, existing)?.into()
            }
            Verb::Union(it) => self.union(source, it)?.into(),
        };
        self.write(to, json::pretty(&derived))
    }

    pub(super) fn registry(&mut self, registry: &Registry) -> Result<(), Halt> {
        let Registry { source, map_ref, key } = registry;
        let (source, map) = (self.read_json(source)?, self.read_json(map_ref)?);
        let record = record(&map, key).ok_or(format!("{map_ref} has no record `{key}`"))?;
        let projections = record["projections"].as_object().filter(|it| !it.is_empty());
        let projections = projections.ok_or(format!("the record `{key}` has no `projections`"))?;
        for (name, projection) in projections {
            let outcome = match Projection::deserialize(projection) {
                Ok(projection) => self.project(&source, &projection),
                Err(error) => Err(Halt::Skipped(error.to_string())),
            };
            let what = format!("the projection `{name}` of {map_ref}");
            self.settle(&what, outcome).map_err(Halt::WriteFailed)?;
        }
        Ok(())
    }

    fn existing_object(&mut self, path: &str) -> Object {
        let content = self.files.read(path).unwrap_or_default();
        match json::parse(&content) {
            Ok(Value::Object(object)) => return object,
            _ if content.is_empty() => {}
            _ => self.notes.push(format!("{path} held no JSON object, so `project` replaced it")),
        }
        Object::new()
    }

    /// The value at `path` if it has the shape that `verb` needs, and otherwise a note.
    fn part<'v, T>(
        &mut self,
        verb: &str,
        source: &'v Value,
        path: &str,
        (shape, cast): (&str, fn(&'v Value) -> Option<T>),
    ) -> Option<T> {
        let part = dotted(source, path).and_then(cast);
        if part.is_none() {
            self.notes.push(format!("`{verb}` skipped `{path}`: the source has no {shape} there"));
        }
        part
    }

    fn assemble(
        &mut self,
        source: &Value,
        verb: &Assemble,
        mut target: Object,
    ) -> Result<Object, String> {
        let fields = fields(&verb.fields)?;
        let spread = verb
            .spread
            .as_ref()
            .and_then(|path| self.part("assemble", source, path, ("object", Value::as_object)));
        for (key, value) in spread.into_iter().flatten() {
            if !verb.fields.get(key).is_some_and(is_entity) {
                target.insert(key.clone(), value.clone());
            }
        }
        overlay(&mut target, source, fields);
        Ok(target)
    }

    fn wrap_merge(
        &mut self,
        source: &Value,
        verb: &WrapMerge,
        mut target: Object,
    ) -> Result<Object, String> {
        let wrapped = target.entry(&verb.wrap_into).or_insert(Value::Null);
        if !wrapped.is_object() {
            *wrapped = Object::new().into();
        }
        let updates = self.part("merge", source, &verb.from, ("object", Value::as_object));
        for (key, update) in updates.into_iter().flatten() {
            if let Some(value) = wrapped.get_mut(key).and_then(|entry| entry.get_mut("value")) {
                *value = update.clone();
            }
        }
        for (key, paths) in literals(verb)? {
            let first = paths.into_iter().find_map(|path| dotted(source, path));
            target.insert(key.into(), first.cloned().unwrap_or("".into()));
        }
        Ok(target)
    }

    fn union(&mut self, source: &Value, verb: &Union) -> Result<Object, String> {
        let key = verb.key.as_deref().unwrap_or("slot");
        let mut seen = HashSet::new();
        let mut rows = Vec::new();
        for reference in &verb.from {
            let (path, field) = reference.split_once("[].").unwrap_or((reference, key));
            let elements = self.part("union", source, path, ("array", Value::as_array));
            for element in elements.into_iter().flatten() {
                let identity = element.get(field).filter(|it| is_truthy(it));
                if let Some(identity) = identity.filter(|it| seen.insert(it.to_string())) {
                    rows.push(Value::from(row(verb, key, identity, element)));
                }
            }
        }
        let mut target = Object::new();
        overlay(&mut target, source, fields(&verb.envelope)?);
        target.insert(verb.items_key.as_deref().unwrap_or("items").into(), rows.into());
        Ok(target)
    }
}

pub(super) fn validate(projection: &Projection) -> Result<(), String> {
    match verb(projection)? {
        Verb::Copy(_) => Ok(()),
        Verb::Assemble(assemble) => fields(&assemble.fields).map(drop),
        Verb::Merge(merge) => literals(merge).map(drop),
        Verb::Union(union) => fields(&union.envelope).map(drop),
    }
}

enum Verb<'a> {
    Copy(&'a str),
    Assemble(&'a Assemble),
    Merge(&'a WrapMerge),
    Union(&'a Union),
}

fn verb(projection: &Projection) -> Result<Verb<'_>, String> {
    match (&projection.copy, &projection.assemble, &projection.merge, &projection.union) {
        (Some(path), None, None, None) => Ok(Verb::Copy(path)),
        (None, Some(assemble), None, None) => Ok(Verb::Assemble(assemble)),
        (None, None, Some(merge), None) => Ok(Verb::Merge(merge)),
        (None, None, None, Some(union)) => Ok(Verb::Union(union)),
        _ => Err("a projection has exactly one of `copy`, `assemble`, `merge` and `union`".into()),
    }
}

/// Where a key of the target gets its value.
enum Field<'a> {
    From {
        path: &'a str,
        default: Option<&'a Value>,
    },
    Constant(&'a Value),
    /// The agent writes it, so it stays as it is.
    Entity,
}

fn fields(authored: &Object) -> Result<Vec<(&str, Field<'_>)>, String> {
    let only = |field: &Object, keys: &[&str]| field.keys().all(|key| keys.contains(&&**key));
    let mut fields = Vec::new();
    for (key, value) in authored {
        let field = match value {
            _ if is_entity(value) => Field::Entity,
            Value::String(path) => Field::From { path, default: None },
            Value::Object(it)
                if let Some(value) = it.get("value")
                    && only(it, &["value"]) =>
            {
                Field::Constant(value)
            }
            Value::Object(it)
                if let Some(Value::String(path)) = it.get("from")
                    && only(it, &["from", "default"]) =>
            {
                Field::From { path, default: it.get("default") }
            }
            _ => {
                let forms = "a dotted path, `{value}` or `{from, default}`";
                return Err(format!("`{key}` must be {forms}, not {}", json::brief(value)));
            }
        };
        fields.push((key.as_str(), field));
    }
    Ok(fields)
}

fn is_entity(field: &Value) -> bool {
    field.as_str().is_some_and(|text| text.starts_with("@entity:"))
}

fn overlay(target: &mut Object, source: &Value, fields: Vec<(&str, Field<'_>)>) {
    for (key, field) in fields {
        let value = match field {
            Field::From { path, default } => dotted(source, path).or(default),
            Field::Constant(value) => Some(value),
            Field::Entity => continue,
        };
        match value {
            Some(value) => target.insert(key.into(), value.clone()),
            None => target.shift_remove(key),
        };
    }
}

fn literals(merge: &WrapMerge) -> Result<Vec<(&str, Vec<&str>)>, String> {
    let mut literals = Vec::new();
    for (key, value) in &merge.literals {
        let paths = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let paths: Option<_> = paths.iter().map(Value::as_str).collect();
        let paths = paths.ok_or(format!("`{key}` must be a dotted path or a list of them"))?;
        literals.push((key.as_str(), paths));
    }
    Ok(literals)
}

fn row(union: &Union, key: &str, identity: &Value, element: &Value) -> Object {
    let mut row = Object::from_iter([(key.into(), identity.clone())]);
    for field in &union.carry {
        let own = element.get(field);
        let value = match union.defaults.get(field) {
            Some(default) => own.filter(|it| is_truthy(it)).or(Some(default)),
            None => own,
        };
        row.extend(value.map(|value| (field.clone(), value.clone())));
        if let Some(path) = union.path.as_ref().filter(|path| path.by_field == *field) {
            let kind = own.map(render).unwrap_or_default();
            let folder = path.dir.get(&*kind).unwrap_or(&path.default_dir);
            let extension = path.ext.get(&*kind).unwrap_or(&path.default_ext);
            row.insert("path".into(), format!("{folder}/{}.{extension}", render(identity)).into());
        }
    }
    row.extend(union.row.clone());
    row
}

/// As in JavaScript.
fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(truth) => *truth,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(_) | Value::Object(_) => true,
    }
}

/// The record whose id is `key`, else the first whose id is `key:…`.
fn record<'v>(registry: &'v Value, key: &str) -> Option<&'v Value> {
    let mut arrays = registry.as_object()?.values().filter_map(Value::as_array);
    let records =
        arrays.find(|it| !it.is_empty() && it.iter().all(|record| record["id"].is_string()))?;
    let family = |record: &'v Value| record["id"].as_str()?.split(':').next();
    let exact = records.iter().find(|record| record["id"] == key);
    exact.or_else(|| records.iter().find(|record| family(record) == Some(key)))
}
