//! A document's values, each with its line.

use std::sync::Arc;

use serde_json::Value;

/// A value and its line. An alias shares its anchor's node, so nothing is copied before the limits are checked.
#[derive(Debug)]
pub struct Node {
    pub line: usize,
    /// The size and depth that it has with every alias written out.
    pub bytes: usize,
    pub depth: usize,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Scalar(Value),
    /// An unquoted `<<`.
    Merge,
    List(Vec<Arc<Node>>),
    /// Sorted by key.
    Map(Vec<(String, Field)>),
}

/// A map's value, and the line of its key.
#[derive(Clone, Debug)]
pub struct Field {
    pub line: usize,
    pub merged: bool,
    pub value: Arc<Node>,
}

impl Node {
    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Merge => "<<".into(),
            Content::List(items) => items.iter().map(|item| item.to_value()).collect(),
            Content::Map(fields) => fields.iter().map(|(key, field)| (key.clone(), field.value.to_value())).collect(),
        }
    }

    pub fn field(&self, key: &str) -> Option<&Field> {
        let Content::Map(fields) = &self.content else { return None };
        fields.binary_search_by(|(known, _)| known.as_str().cmp(key)).ok().map(|at| &fields[at].1)
    }

    pub fn items(&self) -> Option<&[Arc<Node>]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    pub fn line_of(&self, mut path: &str) -> usize {
        let (mut node, mut line) = (self, self.line);
        while let Some(step) = node.step(path) {
            (node, line, path) = step;
        }
        line
    }

    /// The child that `path` starts with, its line, and the rest of the path.
    fn step<'a>(&self, path: &'a str) -> Option<(&Self, usize, &'a str)> {
        let found = |(key, rest): (&str, &'a str)| self.field(key).map(|field| (&*field.value, field.line, rest));
        if let Some((key, rest)) = path.strip_prefix('[').and_then(|path| path.split_once(']')) {
            let Some(items) = self.items() else { return found((key.trim_matches('"'), rest)) };
            return items.get(key.parse::<usize>().ok()?).map(|item| (&**item, item.line, rest));
        }
        // Keys such as `nvidia.com/gpu` hold dots themselves, so the longest that exists is taken.
        let path = path.strip_prefix('.').unwrap_or(path);
        let ends = [path.len()].into_iter().chain(path.rmatch_indices(['.', '[']).map(|(at, _)| at));
        ends.map(|end| path.split_at(end)).find_map(found)
    }
}
