//! A step's `when`: a CEL expression over `ctx` and the outputs of earlier steps.

use std::collections::{BTreeMap, HashMap};

use cel::common::ast::operators::{EQUALS, NOT_EQUALS};
use cel::common::ast::{EntryExpr, Expr, LiteralValue};
use cel::{Context, ExecutionError, IdedExpr, Program};
use serde_json::{Map, Value};

/// The parser and the evaluator recurse, and a condition is a line or two.
const LONGEST: usize = 1_000;
const MOST_BRACKETS: usize = 12;
/// CEL's names for types, which are identifiers too.
const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

/// A variable and the fields selected from it, such as `["ctx", "depth"]`.
pub type Path = Vec<String>;

pub struct Condition(Program);

#[derive(Debug, Default)]
pub struct Reading {
    pub paths: Vec<Path>,
    /// The paths that `==` or `!=` compares with a literal. CEL finds values of different types
    /// unequal, and does not complain.
    pub equalities: Vec<(Path, Value)>,
    /// It uses a macro such as `all`. Those nest, so its time has no useful bound.
    pub has_loop: bool,
}

/// The variable for a step, as `-` would subtract.
pub fn variable(step: &str) -> String {
    step.replace('-', "_")
}

pub fn is_type_name(name: &str) -> bool {
    TYPES.contains(&name)
}

impl Condition {
    pub fn parse(expression: &str) -> Result<Self, String> {
        let depths = expression.chars().scan(0_usize, |depth, c| {
            *depth =
                (*depth + usize::from("([{".contains(c))).saturating_sub(")]}".contains(c).into());
            Some(*depth)
        });
        if expression.len() > LONGEST || depths.max() > Some(MOST_BRACKETS) {
            return Err(format!(
                "it is over {LONGEST} bytes long or {MOST_BRACKETS} brackets deep"
            ));
        }
        Program::compile(expression).map(Self).map_err(|failure| {
            let first = failure.errors.first();
            first.map(|it| format!("at character {}: {}", it.pos.1, it.msg)).unwrap_or_default()
        })
    }

    /// All that it reads.
    pub fn read(&self) -> Result<Reading, String> {
        let context = Context::default();
        let mut walk = Walk { context: &context, bound: Vec::new(), found: Reading::default() };
        walk.visit(self.0.expression())?;
        Ok(walk.found)
    }

    pub fn holds(
        &self,
        ctx: &Map<String, Value>,
        outputs: &BTreeMap<&str, &Value>,
    ) -> Result<bool, String> {
        let mut context = Context::default();
        context.add_variable_from_value("ctx", to_cel(&ctx.clone().into()));
        for (step, output) in outputs {
            context.add_variable_from_value(
                variable(step),
                HashMap::from([("output", to_cel(output))]),
            );
        }
        match self.0.execute(&context) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(other) => Err(format!("it gives a {}, not true or false", other.type_of())),
            Err(error @ ExecutionError::NoSuchKey(_)) => {
                Err(format!("{error}; test for what may be absent with `has(…)`"))
            }
            Err(error) => Err(error.to_string()),
        }
    }
}

/// The library's own conversion makes every count a `uint`, which `count + 1` then refuses.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => (number.as_i64().map(cel::Value::Int))
            .or(number.as_u64().map(cel::Value::UInt))
            .unwrap_or(cel::Value::Float(number.as_f64().unwrap_or_default())),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, field)| (key.as_str(), to_cel(field)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}

struct Walk<'a> {
    context: &'a Context<'a, 'a>,
    /// The variables of the macros around the current place, such as `x` in `all(x, …)`.
    bound: Vec<String>,
    found: Reading,
}

impl Walk<'_> {
    fn visit(&mut self, node: &IdedExpr) -> Result<(), String> {
        if let Some(path) = path_of(node) {
            self.found.paths.extend(Some(path).filter(|path| !self.bound.contains(&path[0])));
            return Ok(());
        }
        match &node.expr {
            Expr::Select(select) => self.visit(&select.operand),
            Expr::Call(call) => {
                self.check_function(node)?;
                if let (EQUALS | NOT_EQUALS, [left, right]) = (&*call.func_name, &call.args[..]) {
                    let pair = |path, literal| path_of(path).zip(literal_of(literal));
                    let found = pair(left, right).or_else(|| pair(right, left));
                    self.found.equalities.extend(found.filter(|it| !self.bound.contains(&it.0[0])));
                }
                call.target
                    .as_deref()
                    .into_iter()
                    .chain(&call.args)
                    .try_for_each(|it| self.visit(it))
            }
            Expr::List(list) => list.elements.iter().try_for_each(|it| self.visit(it)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(it) => self.visit(&it.key).and(self.visit(&it.value)),
                EntryExpr::StructField(it) => self.visit(&it.value),
            }),
            Expr::Comprehension(it) => {
                self.found.has_loop = true;
                self.visit(&it.iter_range)?;
                let outer = self.bound.len();
                self.bound
                    .extend([&it.iter_var, &it.accu_var].into_iter().chain(&it.iter_var2).cloned());
                self.visit(&it.loop_step)?;
                self.bound.truncate(outer);
                Ok(())
            }
            Expr::Struct(it) => Err(format!("there is no type `{}`", it.type_name)),
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Ok(()),
        }
    }

    /// The library lists no functions, so the call is tried with `null` for every operand.
    fn check_function(&self, node: &IdedExpr) -> Result<(), String> {
        let mut probe = node.clone();
        let Expr::Call(call) = &mut probe.expr else { return Ok(()) };
        for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
            operand.expr = Expr::Literal(LiteralValue::Null);
        }
        match self.context.resolve(&probe) {
            Err(ExecutionError::UndeclaredReference(name)) => {
                Err(format!("there is no function `{name}`"))
            }
            Ok(_) | Err(_) => Ok(()),
        }
    }
}

fn literal_of(node: &IdedExpr) -> Option<Value> {
    match &node.expr {
        Expr::Literal(LiteralValue::Boolean(flag)) => Some((*flag.inner()).into()),
        Expr::Literal(LiteralValue::Int(number)) => Some((*number.inner()).into()),
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner().into()),
        _ => None,
    }
}

fn path_of(node: &IdedExpr) -> Option<Path> {
    match &node.expr {
        Expr::Ident(name) => Some(vec![name.clone()]),
        Expr::Select(select) => {
            let mut path = path_of(&select.operand)?;
            path.push(select.field.clone());
            Some(path)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_an_expression_reads_is_found() {
        let paths = |expression: &str| Condition::parse(expression)?.read().map(|it| it.paths);
        let found = paths("has(ctx.a) && list.output.rows.exists(x, x.n > size(other.output))");
        let found: Vec<_> = found.unwrap().iter().map(|path| path.join(".")).collect();
        assert_eq!(found, ["ctx.a", "list.output.rows", "other.output"]);
        assert_eq!(paths("ctx.a.startWith('x')").unwrap_err(), "there is no function `startWith`");
        assert!(paths("ctx.a.startsWith('x') || ctx.a.matches('y') || 1 in [1]").is_ok());
        assert!(paths("ctx.a ==").is_err() && paths(&"(".repeat(500)).is_err());
    }

    #[test]
    fn whole_numbers_and_fractions_mix() {
        let output = json!({"open": 2, "confidence": 1});
        let outputs = [("count-up", &output)].into();
        let holds = |expression| Condition::parse(expression)?.holds(&Map::new(), &outputs);
        assert_eq!(
            holds("count_up.output.open + 1 == 3 && count_up.output.confidence >= 0.6"),
            Ok(true)
        );
        assert_eq!(holds("has(ctx.absent)"), Ok(false));
        assert!(holds("ctx.absent == 1").is_err() && holds("count_up.output.open").is_err());
    }
}
