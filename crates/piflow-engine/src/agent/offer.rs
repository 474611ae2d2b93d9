//! The engine's tools as a model is offered them, whichever executor it works for.

use piflow_core::json_schema::Schema;
use serde_json::{Map, Value, json};

use super::builtin::own_tool;
use super::programs::items;
use super::{Call, SUBMIT_TOOL};
use crate::examiner;
use crate::tools::ToolDefinition;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const VALUE_RULES: [&str; 3] = ["not", "enum", "const"];

/// The tools that the engine runs: those in `own`, the hosted ones and `submit_result`.
pub fn definitions(call: &Call, own: &[String]) -> Vec<ToolDefinition> {
    let submit = call.tools.offers_submit().then(|| ToolDefinition {
        name: SUBMIT_TOOL.into(),
        description: "Report the result of your task. Call it once, alone, at the end.".into(),
        parameters: call.submit_parameters.clone(),
    });
    let own = own.iter().map(|name| own_tool(name));
    own.chain(call.tools.hosted().iter().cloned()).chain(submit).map(flatten).collect()
}

/// What `submit_result` tells the model, when it accepts a result and when it does not.
pub fn submit(parameters: &Value, arguments: &Value) -> Result<String, String> {
    let faults = Schema::new(parameters)
        .map_or_else(|fault| vec![fault], |it| examiner::violations(&it, arguments, None));
    match faults.as_slice() {
        [] => Ok("Recorded. Your task is over; call no more tools.".into()),
        faults => Err(format!("Not recorded. Mend and call again:\n{}", faults.join("\n"))),
    }
}

/// Anthropic and OpenAI refuse the whole request if a tool's schema has one of these keywords at
/// its top. The model reads them in the description instead, and whoever runs the tool still checks
/// the arguments against the whole schema.
fn flatten(mut tool: ToolDefinition) -> ToolDefinition {
    let Some(schema) = tool.parameters.as_object_mut() else { return tool };
    let keywords = COMBINATORS.into_iter().chain(VALUE_RULES);
    let moved: Map<_, _> = keywords.filter_map(|it| schema.shift_remove_entry(it)).collect();
    if moved.is_empty() {
        return tool;
    }
    // The branches may be all that allows some of the properties.
    schema.shift_remove("unevaluatedProperties");
    schema.entry("type").or_insert(json!("object"));
    let branches = COMBINATORS.iter().filter_map(|it| moved.get(*it)).flat_map(items);
    let named = branches.filter_map(|branch| branch["properties"].as_object()).flatten();
    if let Some(properties) = schema.entry("properties").or_insert(json!({})).as_object_mut() {
        for (name, _) in named {
            properties.entry(name).or_insert(json!({}));
        }
    }
    tool.description += &format!("\nThe arguments must also fit: {}", Value::Object(moved));
    tool
}
