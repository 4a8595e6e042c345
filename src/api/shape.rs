//! Checks an object against its CRD's schema, as the API server would, for use with no cluster.

use serde_json::Value;

use crate::raw::Json;
use crate::values::{Problem, Quantity, Span, names};

/// Reports unknown fields, wrong types and broken bounds. Nulls are dropped, as the API server drops them.
pub fn check(object: &mut Value, schema: &Value) -> Vec<Problem> {
    let mut problems = Vec::new();
    walk(object, schema, "", &mut problems);
    problems
}

fn walk(value: &mut Value, schema: &Value, path: &str, problems: &mut Vec<Problem>) {
    if let Err(message) = check_one(value, schema) {
        problems.push(Problem::new(path, message));
        return;
    }
    let child = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    match value {
        Value::Array(items) if schema["items"].is_object() => {
            for (index, item) in items.iter_mut().enumerate() {
                walk(item, &schema["items"], &format!("{path}[{index}]"), problems);
            }
        }
        Value::Object(map) if schema["properties"].is_object() || schema["additionalProperties"].is_object() => {
            map.retain(|_, value| !value.is_null());
            for name in schema["required"].items().iter().map(Json::text).filter(|name| !map.contains_key(*name)) {
                problems.push(Problem::new(child(name), "is required"));
            }
            for (name, value) in map {
                if let Some(field) = schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    walk(value, field, &child(name), problems);
                } else {
                    let known = schema["properties"].entries().map(|(known, _)| known);
                    let way_out = names::way_out(name, known, "remove it");
                    problems.push(Problem::new(child(name), format!("unknown field; {way_out}")));
                }
            }
        }
        _ => {}
    }
}

fn check_one(value: &Value, schema: &Value) -> Result<(), String> {
    match schema["title"].text() {
        "quantity" => return Quantity::from_json(value).map(drop).map_err(|error| error.to_string()),
        "duration" => {
            let text = value.as_str().map_or_else(|| format!("{value} "), str::to_owned);
            return text.parse::<Span>().map(drop).map_err(|error| error.to_string());
        }
        _ => {}
    }
    let (fits, wanted) = match schema["type"].text() {
        "string" => (value.is_string(), "text; put it in quotes"),
        "boolean" => (value.is_boolean(), "true or false"),
        "integer" => (value.is_i64(), "a whole number"),
        "array" => (value.is_array(), "a list"),
        "object" => (value.is_object(), "a map"),
        _ => (true, ""),
    };
    if !fits {
        return Err(format!("must be {wanted}"));
    }
    if schema["enum"].is_array() && !schema["enum"].items().contains(value) {
        let words: Vec<_> = schema["enum"].items().iter().map(Json::text).collect();
        return Err(format!("{value} is not one of {}", words.join(", ")));
    }
    let sizes = [
        ("maxLength", value.text().len()),
        ("maxItems", value.items().len()),
        ("maxProperties", value.entries().count()),
    ];
    for (bound, size) in sizes {
        if let Some(most) = schema[bound].as_u64().filter(|most| size as u64 > *most) {
            return Err(format!("is too long: {size}, and the limit is {most}"));
        }
    }
    match (value.as_i64(), schema["minimum"].as_i64()) {
        (Some(number), Some(least)) if number < least => Err(format!("must be at least {least}")),
        _ => Ok(()),
    }
}
