//! Builds documents from a parser's events: anchors, merge keys, repeated keys, limits, and every value's line.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde_json::Value;

use super::{Dialect, Document, Fault, Location, MAX_ALIAS_BYTES, MAX_DEPTH, VALUE_BYTES};

/// A value and its line. An alias shares its anchor's node, so nothing is copied before the limits are checked.
#[derive(Debug)]
pub struct Node {
    line: usize,
    /// The size and depth that it has with every alias written out.
    bytes: usize,
    depth: usize,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Scalar(Value),
    /// An unquoted `<<`.
    Merge,
    List(Vec<Arc<Node>>),
    Map(BTreeMap<String, Field>),
}

#[derive(Clone, Debug)]
struct Field {
    line: usize,
    merged: bool,
    value: Arc<Node>,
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

    pub fn items_of(&self, key: &str) -> &[Arc<Node>] {
        let Content::Map(fields) = &self.content else { return &[] };
        match fields.get(key).map(|field| &field.value.content) {
            Some(Content::List(items)) => items,
            _ => &[],
        }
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
        let bracketed = path.strip_prefix('[').and_then(|path| path.split_once(']'));
        match &self.content {
            Content::List(items) => {
                let (index, rest) = bracketed?;
                items.get(index.parse::<usize>().ok()?).map(|item| (&**item, item.line, rest))
            }
            Content::Map(fields) => {
                let found = |(key, rest): (&str, &'a str)| fields.get(key).map(|f| (&*f.value, f.line, rest));
                if let Some((key, rest)) = bracketed {
                    return found((key.trim_matches('"'), rest));
                }
                // Keys such as `nvidia.com/gpu` hold dots themselves, so the longest that exists is taken.
                let path = path.strip_prefix('.').unwrap_or(path);
                let ends = [path.len()].into_iter().chain(path.rmatch_indices(['.', '[']).map(|(at, _)| at));
                ends.map(|end| path.split_at(end)).find_map(found)
            }
            _ => None,
        }
    }
}

/// A list or map whose end has not come yet.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<Arc<Node>>,
}

pub struct Builder {
    pub dialect: Dialect,
    file: Arc<str>,
    open: Vec<Open>,
    anchors: HashMap<usize, Arc<Node>>,
    aliased_bytes: usize,
    repeated_keys: Vec<(Location, String)>,
    documents: Vec<Document>,
}

/// What the parser calls no anchor.
pub const NO_ANCHOR: usize = 0;

impl Builder {
    pub fn new(file: &str, dialect: Dialect) -> Self {
        Self {
            dialect,
            file: file.into(),
            open: Vec::new(),
            anchors: HashMap::new(),
            aliased_bytes: 0,
            repeated_keys: Vec::new(),
            documents: Vec::new(),
        }
    }

    pub fn finish(self) -> Vec<Document> {
        self.documents
    }

    pub(super) fn scalar(&mut self, line: usize, anchor: usize, value: Value) -> Result<(), Fault> {
        let bytes = VALUE_BYTES + value.as_str().map_or(0, str::len);
        self.add(Arc::new(Node { line, bytes, depth: 0, content: Content::Scalar(value) }), anchor)
    }

    pub(super) fn merge_key(&mut self, line: usize, anchor: usize) -> Result<(), Fault> {
        self.add(Arc::new(Node { line, bytes: VALUE_BYTES, depth: 0, content: Content::Merge }), anchor)
    }

    pub(super) fn open_list(&mut self, line: usize, anchor: usize) -> Result<(), Fault> {
        self.begin(line, anchor, Content::List(Vec::new()))
    }

    pub(super) fn open_map(&mut self, line: usize, anchor: usize) -> Result<(), Fault> {
        self.begin(line, anchor, Content::Map(BTreeMap::new()))
    }

    pub(super) fn close(&mut self) -> Result<(), Fault> {
        self.open.pop().map_or(Ok(()), |open| self.add(Arc::new(open.node), open.anchor))
    }

    pub(super) fn alias(&mut self, line: usize, anchor: usize) -> Result<(), Fault> {
        let endless = || Fault::new(line, "this alias is inside the value that it stands for");
        let node = self.anchors.get(&anchor).ok_or_else(endless)?.clone();
        self.check_depth(line, node.depth)?;
        self.aliased_bytes += node.bytes;
        if self.aliased_bytes > MAX_ALIAS_BYTES {
            let limit = MAX_ALIAS_BYTES >> 20;
            return Err(Fault::new(line, format!("aliases expand to more than the limit of {limit} MiB")));
        }
        self.add(node, NO_ANCHOR)
    }

    fn begin(&mut self, line: usize, anchor: usize, content: Content) -> Result<(), Fault> {
        self.check_depth(line, 1)?;
        self.open.push(Open { node: Node { line, bytes: VALUE_BYTES, depth: 1, content }, anchor, key: None });
        Ok(())
    }

    fn check_depth(&self, line: usize, more: usize) -> Result<(), Fault> {
        if self.open.len() + more > MAX_DEPTH { Err(too_deep(line)) } else { Ok(()) }
    }

    fn add(&mut self, node: Arc<Node>, anchor: usize) -> Result<(), Fault> {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, node.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            if !matches!(node.content, Content::Scalar(Value::Null)) {
                let repeated_keys = std::mem::take(&mut self.repeated_keys);
                self.documents.push(Document { repeated_keys, ..Document::new(&self.file, node) });
            }
            return Ok(());
        };
        parent.node.bytes += node.bytes;
        parent.node.depth = parent.node.depth.max(node.depth + 1);
        match (&mut parent.node.content, parent.key.take()) {
            (Content::List(items), _) => items.push(node),
            (Content::Map(fields), Some(key)) if matches!(key.content, Content::Merge) => {
                merge(fields, &node, key.line, self.dialect)?;
            }
            (Content::Map(fields), Some(key)) => {
                let (name, line) = (key_text(&key)?, key.line);
                let earlier = fields.insert(name.clone(), Field { line, merged: false, value: node });
                if let Some(earlier) = earlier.filter(|earlier| !earlier.merged) {
                    if self.dialect == Dialect::Kubectl {
                        let first = earlier.line;
                        let cause = format!("the key {name:?} is already on line {first}; remove one of them");
                        let hint = if self.open.len() == 1 { ", or put --- between two objects" } else { "" };
                        return Err(Fault::new(line, cause + hint));
                    }
                    self.repeated_keys.push((Location { file: self.file.clone(), line: Some(line) }, name));
                }
            }
            _ => parent.key = Some(node),
        }
        Ok(())
    }
}

pub(super) fn too_deep(line: usize) -> Fault {
    Fault::new(line, format!("lists and maps nest deeper than the limit of {MAX_DEPTH}"))
}

fn key_text(key: &Node) -> Result<String, Fault> {
    match &key.content {
        Content::Scalar(Value::String(text)) => Ok(text.clone()),
        Content::Scalar(Value::Null) => Err(Fault::new(key.line, "a key is empty or null; put it in quotes")),
        Content::Scalar(other) => Ok(other.to_string()),
        _ => Err(Fault::new(key.line, "a key must be text; if this is a {{ template }}, render the file first")),
    }
}

/// `<<: *a` or `<<: [*a, *b]`, where `a` wins over `b`.
fn merge(fields: &mut BTreeMap<String, Field>, from: &Arc<Node>, line: usize, dialect: Dialect) -> Result<(), Fault> {
    let sources = if let Content::List(items) = &from.content { items } else { std::slice::from_ref(from) };
    for source in sources.iter().rev() {
        let Content::Map(source) = &source.content else {
            return Err(Fault::new(line, "<< must be followed by a map, or a list of maps"));
        };
        for (key, field) in source {
            let written_above = fields.get(key).is_some_and(|field| !field.merged);
            // Against the standard, kubectl lets a merge overwrite the keys above it.
            if !written_above || dialect == Dialect::Kubectl {
                fields.insert(key.clone(), Field { merged: !written_above, ..field.clone() });
            }
        }
    }
    Ok(())
}
