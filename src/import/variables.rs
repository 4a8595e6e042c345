//! `%(NODEPOOL_X)`, which Nodepool replaces in a file's text before it parses it.

use serde_json::Value;

use super::Surroundings;
use crate::documents::MAX_BYTES;

const PREFIX: &str = "NODEPOOL_";
/// Stands round the name of a variable that is not set. It is harmless in YAML, so a file still imports when only
/// its ZooKeeper settings need the launcher's environment.
const UNSET: &str = "__unset__";

pub fn expand(text: &str, surroundings: &dyn Surroundings) -> String {
    let mut pieces = text.split("%(");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_variable =
            |name: &str| name.starts_with(PREFIX) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match piece.split_once(')').filter(|(name, _)| is_variable(name)) {
            Some((name, rest)) => {
                expanded += &surroundings.variable(name).unwrap_or_else(|| format!("{UNSET}{name}{UNSET}"));
                expanded += rest;
            }
            None => expanded.extend(["%(", piece]),
        }
        if expanded.len() > MAX_BYTES {
            // The parser refuses it for its size.
            break;
        }
    }
    expanded
}

/// A variable that `value` needed and that was not set.
pub fn unset_in(value: &Value) -> Option<&str> {
    fn named(text: &str) -> Option<&str> {
        text.split(UNSET).nth(1).filter(|name| name.starts_with(PREFIX))
    }
    match value {
        Value::String(text) => named(text),
        Value::Array(items) => items.iter().find_map(unset_in),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| named(key).or_else(|| unset_in(value))),
        _ => None,
    }
}
