//! Edits raw JSON in place and records each edit as a JSON Patch operation, so nothing else is ever touched.

use json_patch::{AddOperation, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Map, Value};

use crate::raw::Json;

/// Keys and list indexes from the root down.
pub type FieldPath<'a> = &'a [&'a str];
#[doc(hidden)]
pub use FieldPath as Path;

/// An object under edit, with the patch that would make the same edits.
pub struct Draft {
    value: Value,
    patch: Vec<PatchOperation>,
}

impl Draft {
    /// Begins with no edits.
    pub fn new(value: Value) -> Self {
        Self { value, patch: Vec::new() }
    }

    /// The object as it is now.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The object and the patch.
    pub fn finish(self) -> (Value, Vec<PatchOperation>) {
        (self.value, self.patch)
    }

    /// The value at a path, or null.
    pub fn get(&self, path: FieldPath) -> &Value {
        path.iter().fold(&self.value, |value, step| match value {
            Value::Array(_) => step.parse::<usize>().map_or(&Value::Null, |index| &value[index]),
            _ => &value[*step],
        })
    }

    /// Sets a value, making whatever maps are missing above it.
    pub fn set(&mut self, path: FieldPath, value: impl Into<Value>) {
        let value = value.into();
        let Some((last, parents)) = path.split_last() else { return };
        match descend(&mut self.value, parents) {
            Some(Value::Object(map)) if map.get(*last) == Some(&value) => {}
            Some(Value::Object(map)) => {
                map.insert((*last).to_owned(), value.clone());
                self.record(path, value);
            }
            _ => self.set(parents, Map::from_iter([((*last).to_owned(), value)])),
        }
    }

    /// Sets a value, or with `None` removes it.
    pub fn put(&mut self, path: FieldPath, value: Option<impl Into<Value>>) {
        match value {
            Some(value) => self.set(path, value),
            None => self.remove(path),
        }
    }

    /// Sets every leaf of `value` that is not set yet.
    pub fn fill(&mut self, path: FieldPath, value: &Value) {
        match (self.get(path), value) {
            (_, Value::Null) => {}
            (Value::Object(_), Value::Object(_)) => {
                value.entries().for_each(|(key, inner)| self.fill(&[path, &[key]].concat(), inner));
            }
            (present, _) if present.is_blank() => self.set(path, value.clone()),
            _ => {}
        }
    }

    /// Sets `value` as a whole if nothing is there: for a probe or a profile, whose fields do not mix with another's.
    pub fn fill_whole(&mut self, path: FieldPath, value: &Value) {
        if self.get(path).is_blank() && !value.is_null() {
            self.set(path, value.clone());
        }
    }

    /// Sets every leaf of `value`, and keeps the other keys of the maps on the way.
    pub fn force(&mut self, path: FieldPath, value: &Value) {
        match (self.get(path), value) {
            (_, Value::Null) => {}
            (Value::Object(_), Value::Object(_)) => {
                value.entries().for_each(|(key, inner)| self.force(&[path, &[key]].concat(), inner));
            }
            _ => self.set(path, value.clone()),
        }
    }

    /// Appends the items that the list lacks. Items are the same if their `key` is, or, with no key, if they are equal.
    pub fn join(&mut self, path: FieldPath, items: &[Value], key: Option<&str>) {
        let same = |a: &Value, b: &Value| key.map_or_else(|| a == b, |key| a[key] == b[key]);
        for item in items {
            match descend(&mut self.value, path) {
                Some(Value::Array(list)) if list.iter().any(|present| same(present, item)) => {}
                Some(Value::Array(list)) => {
                    list.push(item.clone());
                    self.record(&[path, &["-"]].concat(), item.clone());
                }
                _ => self.set(path, vec![item.clone()]),
            }
        }
    }

    /// Removes a key or an item, if it is there.
    pub fn remove(&mut self, path: FieldPath) {
        let Some((last, parents)) = path.split_last() else { return };
        let removed = match (descend(&mut self.value, parents), last.parse::<usize>()) {
            (Some(Value::Object(map)), _) => map.remove(*last),
            (Some(Value::Array(list)), Ok(index)) if index < list.len() => Some(list.remove(index)),
            _ => None,
        };
        if removed.is_some() {
            self.patch.push(PatchOperation::Remove(RemoveOperation { path: pointer(path) }));
        }
    }

    /// Removes the items of a list that match.
    pub fn remove_where(&mut self, path: FieldPath, unwanted: impl Fn(&Value) -> bool) {
        // From the end, so that no removal moves the next.
        for index in (0..self.get(path).items().len()).rev() {
            if unwanted(&self.get(path)[index]) {
                self.remove(&[path, &[&index.to_string()]].concat());
            }
        }
    }

    // `add` on a map's key also replaces, so one operation serves both.
    fn record(&mut self, path: FieldPath, value: Value) {
        self.patch.push(PatchOperation::Add(AddOperation { path: pointer(path), value }));
    }
}

fn descend<'a>(root: &'a mut Value, path: FieldPath) -> Option<&'a mut Value> {
    path.iter().try_fold(root, |value, step| match value {
        Value::Array(list) => list.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(*step),
    })
}

fn pointer(path: FieldPath) -> PointerBuf {
    PointerBuf::from_tokens(path.iter().copied())
}
